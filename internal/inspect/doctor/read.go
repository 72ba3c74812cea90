package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// confirmAfter gives a delete or a rollout under way the time to show itself.
const confirmAfter = 2 * time.Second

// resource is the path that a kind is read from.
type resource string

const (
	serverVersion    resource = "/version"
	pods             resource = "/api/v1/pods"
	nodes            resource = "/api/v1/nodes"
	replicaSets      resource = "/apis/apps/v1/replicasets"
	deployments      resource = "/apis/apps/v1/deployments"
	jobs             resource = "/apis/batch/v1/jobs"
	budgets          resource = "/apis/policy/v1/poddisruptionbudgets"
	apiServices      resource = "/apis/apiregistration.k8s.io/v1/apiservices"
	autoscalerStatus resource = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
)

// Reader is the part of the API client that cannot write.
type Reader interface {
	EachWholePod(context.Context, kube.PodQuery, func(*corev1.Pod)) (string, error)
	EachNode(ctx context.Context, name string, each func(*corev1.Node)) (string, error)
	EachJSON(ctx context.Context, path, labels string, each func(json.RawMessage) error) error
	GetJSON(ctx context.Context, path string, into any) error
}

// State is what was read, and what could not be.
type State struct {
	version             string
	pods                []*pod
	nodes               map[string]node
	first, second       ownership
	jobs                []workload
	budgets             []budget
	apiServices         []apiService
	hasAutoscalerStatus bool
	errs                map[resource]error
}

// ownership is one reading of the ReplicaSets and their possible owners.
type ownership struct{ replicaSets, deployments []workload }

// LacksNode is true if the nodes were read and this is not among them.
func (s *State) LacksNode(name string) bool {
	_, found := s.nodes[name]
	return !found && s.errs[nodes] == nil
}

// Read lists each kind once, in pages, and two of them again if a ReplicaSet looks orphaned.
func Read(ctx context.Context, r Reader) *State {
	s := &State{nodes: map[string]node{}, errs: map[resource]error{}}
	read := func(what resource, do func(path string) error) {
		// Waiting out the same timeout for every kind would look like a hang.
		if err := s.errs[serverVersion]; err != nil && kube.AsError(err).Failure == kube.Unreachable {
			s.errs[what] = err
		} else {
			s.errs[what] = do(string(what))
		}
	}
	// ReplicaSets come first: a Deployment made between the two lists is then not missed.
	readOwnership := func(into *ownership) {
		read(replicaSets, list(ctx, r, &into.replicaSets))
		read(deployments, list(ctx, r, &into.deployments))
	}

	read(serverVersion, func(path string) error {
		return r.GetJSON(ctx, path, &struct{ GitVersion *string }{&s.version})
	})
	readOwnership(&s.first)
	if s.errs[replicaSets] == nil && s.errs[deployments] == nil && len(s.first.orphans()) > 0 {
		time.Sleep(confirmAfter)
		readOwnership(&s.second)
	}
	read(pods, func(string) error {
		_, err := r.EachWholePod(ctx, kube.PodQuery{}, func(p *corev1.Pod) { s.pods = append(s.pods, newPod(p)) })
		return err
	})
	read(nodes, func(string) error {
		_, err := r.EachNode(ctx, "", func(n *corev1.Node) { s.nodes[n.Name] = newNode(n) })
		return err
	})
	read(jobs, list(ctx, r, &s.jobs))
	read(budgets, list(ctx, r, &s.budgets))
	read(apiServices, list(ctx, r, &s.apiServices))
	read(autoscalerStatus, func(path string) error {
		err := r.GetJSON(ctx, path, &struct{}{})
		if s.hasAutoscalerStatus = err == nil; err != nil && kube.AsError(err).Failure != kube.Gone {
			return err
		}
		return nil
	})
	return s
}

func list[T any](ctx context.Context, r Reader, into *[]T) func(path string) error {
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
