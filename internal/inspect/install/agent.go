package install

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// State is a node's agent, or why it has none.
type State struct {
	Word, Detail string
	// Pod is the one that this was read from, if any.
	Pod *corev1.Pod
}

// The words that callers tell apart.
const (
	Ready       = "ready"
	NotSelected = "not selected"
	NodeDown    = "node down"
	Starting    = "starting"
	Unready     = "unready"
	Backoff     = "backoff"
)

func (s State) String() string { return strings.TrimSuffix(s.Word+": "+s.Detail, ": ") }

// Down is true where there should be a ready agent, and is none.
func (s State) Down() bool { return s.Word != Ready && s.Word != NotSelected }

// AgentState takes the node's agent pods, the newest first.
func (i *Install) AgentState(node *corev1.Node, pods []*corev1.Pod) State {
	switch ready := slices.IndexFunc(pods, isReady); {
	case len(pods) == 0 && !i.Selects(node):
		return State{Word: NotSelected}
	case !policy.NewNode(node).Ready:
		return State{Word: NodeDown} // Its pods' statuses are stale.
	case ready >= 0:
		return State{Word: Ready, Pod: pods[ready]}
	case len(pods) > 0:
		s := podState(pods[0])
		s.Pod = pods[0]
		return s
	}
	for _, taint := range node.Spec.Taints {
		if !i.tolerates(&taint) {
			return State{Word: "untolerated taint", Detail: taint.ToString() + "; add a toleration for it"}
		}
	}
	return State{Word: "no pod", Detail: fmt.Sprintf("Pod Security or a quota may refuse it; see why: kubectl describe -n %s daemonset/%s", i.Namespace, i.Name)}
}

func isReady(p *corev1.Pod) bool {
	return p.DeletionTimestamp == nil && p.Status.Phase == corev1.PodRunning &&
		slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// tolerates counts the tolerations that the DaemonSet controller adds to every pod.
func (i *Install) tolerates(taint *corev1.Taint) bool {
	added := []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure}
	if taint.Effect == corev1.TaintEffectNoExecute {
		added = []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}
	}
	return taint.Effect == corev1.TaintEffectPreferNoSchedule || slices.Contains(added, taint.Key) ||
		slices.ContainsFunc(i.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), taint, true) })
}

func podState(p *corev1.Pod) State {
	const full = "; make room, or give the agent a priorityClassName"
	switch {
	case p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodSucceeded:
		return State{Word: Starting, Detail: "the last agent is being replaced"}
	case strings.HasPrefix(p.Status.Reason, "OutOf"):
		return State{Word: "node full", Detail: p.Status.Reason + full}
	case p.Status.Phase == corev1.PodFailed:
		return State{Word: Backoff, Detail: fmt.Sprintf("the DaemonSet waits up to 15 minutes to replace a Failed pod; end the wait: kubectl delete -n %s pod/%s", p.Namespace, p.Name)}
	}
	for _, c := range p.Status.Conditions {
		if c.Type != corev1.PodScheduled || c.Status != corev1.ConditionFalse {
			continue
		}
		// The rest of the message is about the other nodes, which the pod's affinity rules out.
		for clause := range strings.FieldsFuncSeq(c.Message, func(r rune) bool { return strings.ContainsRune(":,.", r) }) {
			if strings.Contains(clause, "Insufficient") || strings.Contains(clause, "Too many pods") {
				return State{Word: "node full", Detail: strings.TrimLeft(clause, " 0123456789") + full}
			}
		}
		return State{Word: "not scheduled", Detail: c.Message}
	}
	running := false
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if s := containerState(&c); s.Word != "" {
			return s
		}
		running = running || c.Name == Container(&p.Spec).Name && c.State.Running != nil
	}
	if running {
		return State{Word: Unready, Detail: fmt.Sprintf("see why: kubectl logs -n %s %s", p.Namespace, p.Name)}
	}
	return State{Word: Starting}
}

// containerState is the zero value unless the container is in trouble.
func containerState(c *corev1.ContainerStatus) State {
	waiting, end := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}), c.State.Terminated
	if waiting.Reason == "CrashLoopBackOff" {
		end = c.LastTerminationState.Terminated
	}
	switch {
	case strings.Contains(waiting.Reason, "Image"):
		return State{Word: "cannot pull image", Detail: cmp.Or(waiting.Message, c.Image)}
	case end != nil && end.ExitCode == 255 && end.Reason == "Unknown":
		return State{Word: Starting, Detail: "the machine stopped under the last agent"}
	case end != nil && end.ExitCode != 0 && end.Reason != record.StatusUnknown:
		words, ours := strings.CutPrefix(strings.TrimSpace(end.Message), "nodesweep: ")
		if ours && end.ExitCode == 2 {
			return State{Word: "bad config", Detail: words}
		}
		return State{Word: "crashing", Detail: strings.TrimSuffix(fmt.Sprintf("%s, exit %d: %.300s", end.Reason, end.ExitCode, words), ": ")}
	case waiting.Reason != "" && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
		return State{Word: "cannot start", Detail: waiting.Reason + ": " + waiting.Message}
	}
	return State{}
}
