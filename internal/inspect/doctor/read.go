package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// confirmAfter gives a delete or a rollout under way the time to show itself.
const confirmAfter = 2 * time.Second

// resource is the path that a kind is read from.
type resource string

const (
	serverVersion    resource = "/version"
	pods             resource = "/api/v1/pods"
	nodes            resource = "/api/v1/nodes"
	namespaces       resource = "/api/v1/namespaces"
	claims           resource = "/api/v1/persistentvolumeclaims"
	controllers      resource = "/api/v1/replicationcontrollers"
	theInstall       resource = "the install"
	installedConfig  resource = "its config"
	chosenPolicy     resource = "the policy that the checks use"
	discovery        resource = "/apis"
	replicaSets      resource = "/apis/apps/v1/replicasets"
	deployments      resource = "/apis/apps/v1/deployments"
	statefulSets     resource = "/apis/apps/v1/statefulsets"
	daemonSets       resource = "/apis/apps/v1/daemonsets"
	jobs             resource = "/apis/batch/v1/jobs"
	cronJobs         resource = "/apis/batch/v1/cronjobs"
	budgets          resource = "/apis/policy/v1/poddisruptionbudgets"
	apiServices      resource = "/apis/apiregistration.k8s.io/v1/apiservices"
	autoscalerStatus resource = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
)

// workloadKinds are those with a pod template.
func workloadKinds() []resource {
	return []resource{replicaSets, deployments, statefulSets, daemonSets, jobs, cronJobs, controllers}
}

func (r resource) kind() string {
	return map[resource]string{
		namespaces: "Namespace", controllers: "ReplicationController", replicaSets: "ReplicaSet", deployments: "Deployment",
		statefulSets: "StatefulSet", daemonSets: "DaemonSet", jobs: "Job", cronJobs: "CronJob",
	}[r]
}

// State is what was read, and what could not be.
type State struct {
	version             string
	install             *install.Install // nil for none
	policy              policy.Policy
	installed           bool // the policy is the install's
	pods                []*pod
	nodes               map[string]node
	kinds               map[resource][]*workload
	earlierOrphans      map[string]*workload // the ReplicaSets that looked so at a first reading
	budgets             []budget
	apiServices         []apiService
	unserved            map[policy.Owner]bool
	hasAutoscalerStatus bool
	errs                map[resource]error
}

func (s *State) workloads() (all []*workload) {
	for _, kind := range workloadKinds() {
		all = append(all, s.kinds[kind]...)
	}
	return all
}

// LacksNode is true if the nodes were read and this is not among them.
func (s *State) LacksNode(name string) bool {
	_, found := s.nodes[name]
	return !found && s.errs[nodes] == nil
}

// Read lists each kind once, in pages, and two of them again if a ReplicaSet looks orphaned.
// It takes the installed config unless it is given one.
func Read(ctx context.Context, r *kube.Reader, given *config.Config, flags *config.Flags) *State {
	s := &State{nodes: map[string]node{}, kinds: map[resource][]*workload{}, unserved: map[policy.Owner]bool{}, errs: map[resource]error{}}
	read := func(what resource, do func(path string) error) {
		// Waiting out the same timeout for every kind would look like a hang.
		if err := s.errs[serverVersion]; err != nil && kube.AsError(err).Failure == kube.Unreachable {
			s.errs[what] = err
		} else {
			s.errs[what] = do(string(what))
		}
	}
	readKinds := func(kinds ...resource) {
		for _, kind := range kinds {
			var items []*workload
			read(kind, list(ctx, r, &items))
			name := kind.kind()
			for _, w := range items {
				w.kind = name
			}
			s.kinds[kind] = items
		}
	}

	read(serverVersion, func(string) (err error) { s.version, err = install.ServerVersion(ctx, r); return err })
	var agents map[string][]*corev1.Pod
	read(theInstall, func(string) (err error) {
		if s.install, err = install.Find(ctx, r); errors.Is(err, install.ErrNone) {
			return nil
		} else if err == nil {
			agents, err = s.install.Agents(ctx, r)
		}
		return err
	})
	s.choosePolicy(ctx, r, agents, given, flags)
	// ReplicaSets come first: a Deployment made between the two lists is then not missed.
	readKinds(append(workloadKinds(), namespaces)...)
	if s.earlierOrphans = orphans(s.kinds); s.errs[replicaSets] == nil && s.errs[deployments] == nil && len(s.earlierOrphans) > 0 {
		time.Sleep(confirmAfter)
		readKinds(replicaSets, deployments)
	}
	read(pods, func(string) error {
		_, err := r.EachWholePod(ctx, kube.PodQuery{}, func(p *corev1.Pod) { s.pods = append(s.pods, newPod(p)) })
		return err
	})
	if slices.ContainsFunc(s.pods, func(p *pod) bool { return p.Terminated() && len(p.claims) > 0 }) {
		readKinds(claims)
	}
	read(nodes, func(string) error {
		_, err := r.EachNode(ctx, "", func(n *corev1.Node) {
			small := newNode(n)
			if s.install != nil {
				small.agent = s.install.AgentState(n, agents[n.Name])
			}
			s.nodes[n.Name] = small
		})
		return err
	})
	read(budgets, list(ctx, r, &s.budgets))
	read(apiServices, list(ctx, r, &s.apiServices))
	read(autoscalerStatus, func(path string) error {
		err := r.GetJSON(ctx, path, &struct{}{})
		s.hasAutoscalerStatus = err == nil
		return unlessGone(err)
	})
	read(discovery, func(string) error {
		for _, owner := range customOwners(s.policy) {
			served, err := serves(ctx, r, owner)
			if s.unserved[owner] = !served; err != nil {
				return err
			}
		}
		return nil
	})
	return s
}

// choosePolicy falls back on the defaults only where nothing is installed.
func (s *State) choosePolicy(ctx context.Context, r *kube.Reader, agents map[string][]*corev1.Pod, given *config.Config, flags *config.Flags) {
	c := config.Default()
	if s.install != nil {
		c, s.errs[installedConfig] = s.install.Config(ctx, r, agents)
	}
	if given != nil {
		c = *given
	} else {
		s.errs[chosenPolicy], s.installed = cmp.Or(s.errs[theInstall], s.errs[installedConfig]), s.install != nil
	}
	s.policy = flags.Apply(c).Policy
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func serves(ctx context.Context, r *kube.Reader, owner policy.Owner) (bool, error) {
	var group metav1.APIGroup
	if err := r.GetJSON(ctx, "/apis/"+owner.Group, &group); err != nil {
		return false, unlessGone(err)
	}
	for _, version := range group.Versions {
		var served metav1.APIResourceList
		if err := r.GetJSON(ctx, "/apis/"+version.GroupVersion, &served); err != nil {
			return false, err
		}
		if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == owner.Kind }) {
			return true, nil
		}
	}
	return false, nil
}

func list[T any](ctx context.Context, r *kube.Reader, into *[]T) func(path string) error {
	return func(path string) error {
		return r.EachJSON(ctx, path, "", func(raw json.RawMessage) error {
			var item T
			if err := json.Unmarshal(raw, &item); err != nil {
				return fmt.Errorf("decoding an item: %w", err)
			}
			*into = append(*into, item)
			return nil
		})
	}
}
