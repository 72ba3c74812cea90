package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Pod is one of the cluster's. It never changes. A command holds them all at once, so it stays small.
type Pod struct {
	*nodewatch.Pod
	Spec
	Labels labels.Labels
	// Trouble is why it is not Ready, if anything says.
	Trouble string
	// Containers changes when one of them starts again.
	Containers string
	Restarted  bool
	nodeIsDown bool
}

// NewPod keeps only what the commands read of a pod.
func NewPod(in *corev1.Pod) *Pod {
	p := &Pod{Pod: nodewatch.NewPod(in), Spec: specOf(in)}
	p.Labels = labels.Set(in.Labels)
	if small, whole := p.Pod.Labels(); whole {
		p.Labels = small
	}
	for _, c := range slices.Concat(in.Status.InitContainerStatuses, in.Status.ContainerStatuses) {
		p.Containers += c.ContainerID
		p.Restarted = p.Restarted || c.RestartCount > 0
		p.Trouble = cmp.Or(p.Trouble, troubleOf(&c))
	}
	for _, c := range in.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			message, _, _ := strings.Cut(c.Message, ". ") // The rest is about preemption.
			p.Trouble = strings.TrimSuffix(cmp.Or(c.Reason, "Unschedulable")+": "+message, ": ")
		}
	}
	p.Trouble = cmp.Or(p.Trouble, closedGates(in))
	return p
}

// WithItsNodeDown is a copy that is not Ready. The pod's own condition says otherwise until Kubernetes has given its node up.
func (p *Pod) WithItsNodeDown() *Pod {
	down := *p
	down.nodeIsDown = true
	return &down
}

// closedGates names the readiness gates that hold a pod back, if its containers are ready and nothing else does.
func closedGates(in *corev1.Pod) string {
	isTrue := func(kind corev1.PodConditionType) bool {
		return slices.ContainsFunc(in.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
	}
	var closed []string
	for _, gate := range in.Spec.ReadinessGates {
		if !isTrue(gate.ConditionType) {
			closed = append(closed, string(gate.ConditionType))
		}
	}
	if len(closed) == 0 || !isTrue(corev1.ContainersReady) {
		return ""
	}
	return "held back by the readiness gate " + printable.FewAnd(closed)
}

func troubleOf(c *corev1.ContainerStatus) string {
	switch {
	case c.State.Waiting != nil && c.State.Waiting.Reason != "PodInitializing":
		return c.State.Waiting.Reason
	case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
		return fmt.Sprintf("%s exited %d", c.Name, c.State.Terminated.ExitCode)
	}
	return ""
}

// Live is true of a pod that has neither terminated nor been deleted.
func (p *Pod) Live() bool { return !p.Terminated() && !p.Deleting }

// Ready is false once a process of it has ended or its node is down, whatever its condition says.
func (p *Pod) Ready() bool { return p.State.IsReady() && !p.nodeIsDown }

// OfNode is true of a DaemonSet's pod and of a static pod.
func (p *Pod) OfNode() bool { return p.State.OfNode() }

// OfJob is true of a Job's pod.
func (p *Pod) OfJob() bool { return p.State.OfJob() }

// Bare is true of a pod that nothing would start again.
func (p *Pod) Bare() bool { return p.Owner == policy.Owner{} && !p.Mirror }

// Started is true of a live pod that is no longer Pending.
func (p *Pod) Started() bool { return p.Live() && p.State.Phase != corev1.PodPending }

// isMeantToRun is false of a Job's pod and of a bare pod. A static pod has no replacement, so it counts though it has ended.
func (p *Pod) isMeantToRun() bool {
	if p.Mirror {
		return p.Live() || !p.State.RunsOnce
	}
	return p.Live() && !p.Bare() && !p.OfJob()
}

// Trouble is why a workload with these pods is short of Ready ones. It takes its controller's Failure.
func Trouble(pods []*Pod, failure string) string {
	var reasons []string
	if failure != "" {
		reasons = append(reasons, fmt.Sprintf("its controller says %.300q", failure))
	}
	for _, p := range pods {
		switch {
		case p.nodeIsDown && !p.Terminated(): // It may be Terminating, and wait for that node's kubelet.
			reasons = append(reasons, "its pod's node is down")
		case p.Live() && !p.Ready():
			reasons = append(reasons, cmp.Or(p.Trouble, "running, and not ready"))
		case p.Mirror && p.Terminated():
			reasons = append(reasons, "it has not been started again")
		}
	}
	slices.Sort(reasons)
	return cmp.Or(strings.Join(slices.Compact(reasons), "; "), "no pod has been made")
}

// Count is how many of the pods something is true of.
func Count(pods []*Pod, is func(*Pod) bool) (n int) {
	for _, p := range pods {
		if is(p) {
			n++
		}
	}
	return n
}

// Those are the pods that something is true of.
func Those(pods []*Pod, is func(*Pod) bool) (those []*Pod) {
	for _, p := range pods {
		if is(p) {
			those = append(those, p)
		}
	}
	return those
}

// ReadyNodes are the nodes on which any of the pods is Ready, sorted by name.
func ReadyNodes(pods []*Pod) (nodes []string) {
	for _, p := range pods {
		if p.Ready() {
			nodes = append(nodes, p.Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
