package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// confirmAfter gives a delete or a rollout under way the time to show itself.
const confirmAfter = 2 * time.Second

// resource is something that a check needs. For a kind, it is the path that it is read from.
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
	leases           resource = "the Leases"
	apiServices      resource = "/apis/apiregistration.k8s.io/v1/apiservices"
	autoscalerStatus resource = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
)

// workloadKinds are those with a pod template.
func workloadKinds() []resource {
	return []resource{replicaSets, deployments, statefulSets, daemonSets, jobs, cronJobs, controllers}
}

// State is what was read, and what could not be.
type State struct {
	version             string
	install             *install.Install // nil for none
	agents              map[string][]*corev1.Pod
	agentFailure        string // why its controller cannot make a pod
	policy              policy.Policy
	pods                []*workload.Pod
	nodes               map[string]node
	kinds               map[resource][]*object
	earlierOrphans      map[string]*object // the ReplicaSets that looked so at a first reading
	budgets             []*workload.Budget
	apiServices         []*apiService
	unserved            map[policy.Owner]bool
	hasAutoscalerStatus bool
	errs                map[resource]error
}

func newState() *State {
	return &State{nodes: map[string]node{}, kinds: map[resource][]*object{}, unserved: map[policy.Owner]bool{}, errs: map[resource]error{}}
}

func (s *State) workloads() (all []*object) {
	for _, kind := range workloadKinds() {
		all = append(all, s.kinds[kind]...)
	}
	return all
}

// LacksNode is true if the nodes were read and this is not among them.
func (s *State) LacksNode(name string) bool {
	_, found := s.nodes[name]
	return !found && s.errs[nodes] == nil && !s.unreachable()
}

// unreachable is true if the first request got no answer. Waiting out the same timeout for every kind would look like a hang.
func (s *State) unreachable() bool { return kube.Is(s.errs[serverVersion], kube.Unreachable) }

// reader fills a State.
type reader struct {
	*State
	client *kube.Reader
}

// Read lists each kind once, in pages, and two of them again if a ReplicaSet looks orphaned.
// It takes the installed config unless it is given one. If the server cannot be reached, it reads nothing more.
func Read(ctx context.Context, client *kube.Reader, given *config.Config, flags *config.Flags) *State {
	r := reader{newState(), client}
	r.version, r.errs[serverVersion] = install.ServerVersion(ctx, client)
	if r.unreachable() {
		return r.State
	}
	r.errs[theInstall] = r.readInstall(ctx)
	r.choosePolicy(ctx, given, flags)

	r.readReplicaSets(ctx)
	r.earlierOrphans = orphans(r.kinds)
	if len(r.earlierOrphans) > 0 && r.errs[deployments] == nil {
		kube.Sleep(ctx, confirmAfter)
		r.readReplicaSets(ctx)
	}
	readKind(ctx, r, statefulSets, ofStatefulSet)
	readKind(ctx, r, daemonSets, ofDaemonSet)
	readKind(ctx, r, jobs, ofJob)
	readKind(ctx, r, cronJobs, ofCronJob)
	readKind(ctx, r, controllers, ofReplicationController)
	readKind(ctx, r, namespaces, ofNamespace)

	_, r.errs[pods] = client.EachPod(ctx, kube.PodQuery{}, r.addPod)
	if slices.ContainsFunc(r.pods, func(p *workload.Pod) bool { return p.Terminated() && len(p.Claims) > 0 }) {
		readKind(ctx, r, claims, ofClaim)
	}
	_, r.errs[nodes] = client.EachNode(ctx, "", func(n *corev1.Node) { r.addNode(n, client.Now()) })
	listed, err := workload.ReadBudgets(ctx, client, "")
	r.budgets = workload.WithPods(listed, r.pods)
	r.errs[budgets] = err
	r.errs[apiServices] = kube.Each(ctx, client, string(apiServices), "", func(a *apiService) { r.apiServices = append(r.apiServices, a) })
	r.errs[autoscalerStatus] = r.readAutoscalerStatus(ctx)
	r.errs[discovery] = r.readServedOwners(ctx)
	return r.State
}

func readKind[T any](ctx context.Context, r reader, kind resource, shrink func(*T) *object) {
	r.kinds[kind] = nil
	r.errs[kind] = kube.Each(ctx, r.client, string(kind), "", func(item *T) {
		r.kinds[kind] = append(r.kinds[kind], shrink(item))
	})
}

// readReplicaSets reads their Deployments second, so that a Deployment which is made between the two lists is not missed.
func (r reader) readReplicaSets(ctx context.Context) {
	readKind(ctx, r, replicaSets, ofReplicaSet)
	readKind(ctx, r, deployments, ofDeployment)
}

func (s *State) addPod(in *corev1.Pod) { s.pods = append(s.pods, workload.NewPod(in)) }

func (s *State) addNode(in *corev1.Node, now time.Time) {
	n := newNode(in)
	if s.install != nil {
		n.agent = s.install.AgentState(in, s.agents[in.Name], s.agentFailure, now)
	}
	s.nodes[in.Name] = n
}

func (r reader) readInstall(ctx context.Context) (err error) {
	r.install, err = install.Find(ctx, r.client)
	if errors.Is(err, install.ErrNone) {
		return nil
	}
	if err != nil {
		return err
	}
	r.agents, err = r.install.Agents(ctx, r.client)
	r.agentFailure = r.install.ReadFailure(ctx, r.client, r.agents)
	return err
}

// choosePolicy falls back on the defaults only where nothing is installed.
func (r reader) choosePolicy(ctx context.Context, given *config.Config, flags *config.Flags) {
	c := config.Default()
	if r.install != nil {
		c, r.errs[installedConfig] = r.install.Config(ctx, r.client, r.agents)
	}
	if given != nil {
		c = *given
	} else {
		r.errs[chosenPolicy] = cmp.Or(r.errs[theInstall], r.errs[installedConfig])
	}
	r.policy = flags.Apply(c).Policy
}

func (r reader) readAutoscalerStatus(ctx context.Context) error {
	err := r.client.GetJSON(ctx, string(autoscalerStatus), &corev1.ConfigMap{})
	r.hasAutoscalerStatus = err == nil
	return unlessGone(err)
}

func (r reader) readServedOwners(ctx context.Context) error {
	kinds := kube.NewDiscovery(r.client)
	for _, owner := range customOwners(r.policy) {
		served, err := kinds.Serves(ctx, owner.Group, owner.Kind)
		if err != nil {
			return err
		}
		r.unserved[owner] = !served
	}
	return nil
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
