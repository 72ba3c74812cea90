package sweep

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// nodeFreshness is how old a Node's state may be when a pod on it is deleted.
const nodeFreshness = time.Second

// Lister is what a pass needs to read of the API server.
type Lister interface {
	EachPod(context.Context, kube.PodQuery, func(*corev1.Pod)) (string, error)
	EachNode(ctx context.Context, name string, each func(*corev1.Node)) (string, error)
}

// listedView has no watch. A stale pod is caught by its delete's preconditions. Nothing would catch
// a node that has gone down, so the Node is read again as its pods come up.
type listedView struct {
	lister Lister
	// now is the server's clock, and wall this machine's.
	now, wall func() time.Time
	// dryRun spares those reads.
	dryRun bool
	// abort ends the pass, since a Node could not be read.
	abort func(error)

	mu    sync.Mutex // It is held while a Node is read.
	pods  map[string]*nodewatch.Pod
	nodes map[string]listedNode
}

type listedNode struct {
	*nodewatch.Node
	readAt time.Time
}

// list reads the pods that have ended. An empty name means every one.
func (v *listedView) list(ctx context.Context, node, namespace string) error {
	v.pods = map[string]*nodewatch.Pod{}
	v.nodes = map[string]listedNode{}
	if err := v.readNodes(ctx, node); err != nil {
		return err
	}
	_, err := v.lister.EachPod(ctx, kube.PodQuery{Node: node, Namespace: namespace, Ended: true}, func(in *corev1.Pod) {
		pod := v.shrink(in)
		// The server was asked for these only. That is checked again, since it is our whole scope.
		onTheNode := node == "" || pod.Node == node
		inTheNamespace := namespace == "" || pod.Namespace == namespace
		if onTheNode && inTheNamespace {
			v.pods[pod.UID] = pod
		}
	})
	if err != nil {
		return err
	}
	if node != "" && !v.node(node).Exists && len(v.pods) == 0 {
		return fmt.Errorf("%q: %w", node, kube.ErrNoSuchNode)
	}
	return nil
}

// shrink has a pod's age pass by this machine's clock too.
func (v *listedView) shrink(in *corev1.Pod) *nodewatch.Pod {
	pod := nodewatch.NewPod(in)
	now := v.now()
	pod.Seen = policy.Seen{Ended: now, Lead: now.Sub(v.wall())}
	return pod
}

func (v *listedView) Get(ctx context.Context, uid string) (*nodewatch.Pod, *nodewatch.Node, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	pod := v.pods[uid]
	if pod == nil {
		return nil, nil, true
	}
	stale := time.Since(v.nodes[pod.Node].readAt) >= nodeFreshness
	if stale && !v.dryRun {
		if err := v.readNodes(ctx, pod.Node); err != nil {
			v.abort(err)
			return nil, nil, false
		}
	}
	return pod, v.node(pod.Node), true
}

// node is not Ready if it is missing.
func (v *listedView) node(name string) *nodewatch.Node {
	if listed := v.nodes[name]; listed.Node != nil {
		return listed.Node
	}
	return &nodewatch.Node{}
}

// readNodes reads the named one, or all.
func (v *listedView) readNodes(ctx context.Context, name string) error {
	askedAt := time.Now()                       // The answer may be as old as that, however late its last page comes.
	v.nodes[name] = listedNode{readAt: askedAt} // It is missing, unless it is found.
	_, err := v.lister.EachNode(ctx, name, func(in *corev1.Node) {
		node := nodewatch.NewNode(in)
		// Off the node, a return to Ready cannot be told from a boot. So it shortens no pod's age.
		node.ReadySince = time.Time{}
		v.nodes[in.Name] = listedNode{Node: node, readAt: askedAt}
	})
	return err
}

// readPodAgain is false if the pod has gone. Another of the same name is not that pod.
func (v *listedView) readPodAgain(ctx context.Context, was *nodewatch.Pod) (stillThere bool, _ error) {
	var fresh *nodewatch.Pod
	_, err := v.lister.EachPod(ctx, kube.PodQuery{Namespace: was.Namespace, Name: was.Name}, func(in *corev1.Pod) {
		pod := v.shrink(in)
		if pod.UID == was.UID && pod.Node == was.Node {
			fresh = pod
		}
	})
	if err != nil {
		return false, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pods[was.UID] = fresh
	return fresh != nil, nil
}
