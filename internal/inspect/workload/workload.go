// Package workload says how many Ready pods a workload has and wants, whatever its controller, and when a reboot would make things worse.
package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Key names a workload, as in shop and Deployment/web.
type Key struct{ Namespace, Workload string }

func (k Key) String() string { return k.Namespace + "/" + k.Workload }

// Compare orders keys.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Workload, other.Workload))
}

// KeyOf is that of a pod's workload, or of the pod itself if it has none.
func KeyOf(pod *nodewatch.Identity) Key { return Key{pod.Namespace, pod.Subject()} }

// IsKeptRunning is false of a Job's pod, a static one and a bare one.
func IsKeptRunning(pod *nodewatch.Identity) bool {
	ofJob := pod.OwnerKind == "Job" && (pod.OwnerAPIVersion == "" || strings.HasPrefix(pod.OwnerAPIVersion, "batch/"))
	return pod.Workload != "" && pod.OwnerKind != "Node" && !ofJob
}

// Pod is one of the cluster's. It never changes.
type Pod struct {
	*nodewatch.Pod
	Labels      map[string]string
	tolerations []corev1.Toleration
	// Trouble is why it is not Ready, if anything says.
	Trouble string
	// Containers changes when one of them starts again.
	Containers string
	Restarted  bool
}

// NewPod shrinks one.
func NewPod(in *corev1.Pod) *Pod {
	p := &Pod{Pod: nodewatch.NewPod(in), Labels: in.Labels, tolerations: in.Spec.Tolerations}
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

// Live is true of one that has neither terminated nor been deleted.
func (p *Pod) Live() bool { return !p.Terminated() && !p.Deleting }

// Ready is false once a process of it has ended, whatever its condition says.
func (p *Pod) Ready() bool { return p.State.IsReady() }

// OfNode is true of a DaemonSet's pod and of a static one, which no other node's can stand in for.
func (p *Pod) OfNode() bool { return p.Mirror || p.Owner.Kind == "DaemonSet" }

func (p *Pod) ofJob() bool { return p.Owner == policy.Job() }

// isMeantToRun is false of a Job's pod and of a bare one. A static pod has no replacement, so it counts though it has ended.
func (p *Pod) isMeantToRun() bool {
	if p.Mirror {
		return p.Live() || !p.State.RunsOnce
	}
	return p.Live() && p.Owner != policy.Owner{} && !p.ofJob()
}

// Trouble is why a workload with these pods is short of Ready ones. It takes its controller's Desired.Failure.
func Trouble(pods []*Pod, failure string) string {
	var reasons []string
	if failure != "" {
		reasons = append(reasons, fmt.Sprintf("its controller says %.300q", failure))
	}
	for _, p := range pods {
		switch {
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

// IsKind is true if kubectl would take the word for that kind.
func IsKind(word, kind string) bool {
	short := map[string]string{
		"Pod": "po", "Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs", "ReplicationController": "rc",
		"CronJob": "cj", "PodDisruptionBudget": "pdb", "Node": "no",
	}
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	kindAsWord := strings.ToLower(kind)
	return word != "" && slices.Contains([]string{short[kind], kindAsWord, kindAsWord + "s"}, word)
}
