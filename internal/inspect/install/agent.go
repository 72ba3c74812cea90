package install

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// State is a node's agent, or why it has none.
type State struct {
	Word, Detail string
	// Command, if any, is what the detail ends by suggesting.
	Command string
	// Pod is the agent's pod that this state was read from, if any.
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
	Refused     = "refused"
	NoPod       = "no pod"
)

// listTime is how long an agent that has started may take to become ready, before that is worth a word.
const listTime = time.Minute

func (s State) String() string { return joined(s.Word, s.Detail, s.Command) }

// Words are all of it but its command.
func (s State) Words() string { return joined(s.Word, s.Detail) }

func joined(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Down is true where there should be a ready agent, and is none.
func (s State) Down() bool { return s.Word != Ready && s.Word != NotSelected }

// RunsUnready is true of an agent whose own log may say why it is not ready.
func (s State) RunsUnready() bool {
	hasLivePod := s.Pod != nil && s.Pod.DeletionTimestamp == nil
	noOtherCause := s.Word == Starting || s.Word == Unready
	return hasLivePod && noOtherCause && isRunning(s.Pod)
}

// AgentState takes the node's agent pods, the newest first, and what Failure returns.
func (i *Install) AgentState(node *corev1.Node, pods []*corev1.Pod, failure string, now time.Time) State {
	if len(pods) == 0 && !i.Selects(node) {
		return State{Word: NotSelected}
	}
	if !policy.NewNode(node).Ready {
		return State{Word: NodeDown} // Its pods' statuses are stale.
	}
	for _, pod := range pods {
		if nodewatch.NewPod(pod).State.IsReady() {
			return State{Word: Ready, Pod: pod}
		}
	}
	if len(pods) > 0 {
		state := podState(pods[0], node, now)
		state.Pod = pods[0]
		return state
	}
	for _, taint := range node.Spec.Taints {
		switch {
		case i.tolerates(&taint):
			continue
		case IsTaintOfAbsence(taint):
			return State{Word: Starting, Detail: "the node is Ready, and its taint " + taint.Key + " has yet to go"}
		default:
			return State{Word: "untolerated taint", Detail: taint.ToString() + "; add a toleration for it"}
		}
	}
	if failure != "" {
		return State{Word: NoPod, Detail: fmt.Sprintf("its controller says %.500q", failure)}
	}
	return State{Word: Starting, Detail: "the DaemonSet has yet to make its pod"}
}

// IsTaintOfAbsence is true of those that Kubernetes gives a node while it is away, and takes off soon after its return.
func IsTaintOfAbsence(t corev1.Taint) bool {
	return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
}

// condition is the zero value if the pod has none of that type.
func condition(p *corev1.Pod, of corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == of {
			return c
		}
	}
	return corev1.PodCondition{}
}

func (i *Install) tolerates(taint *corev1.Taint) bool {
	if taint.Effect == corev1.TaintEffectPreferNoSchedule || everyDaemonSetTolerates(taint) {
		return true
	}
	return slices.ContainsFunc(i.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), taint, true) })
}

// everyDaemonSetTolerates knows the tolerations that the DaemonSet controller adds to each pod.
func everyDaemonSetTolerates(taint *corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable:
		return taint.Effect == corev1.TaintEffectNoExecute
	case corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure:
		return taint.Effect == corev1.TaintEffectNoSchedule
	}
	return false
}

// podState is for an agent that is not ready.
func podState(p *corev1.Pod, node *corev1.Node, now time.Time) State {
	scheduled := condition(p, corev1.PodScheduled)
	switch {
	case p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodSucceeded:
		return State{Word: Starting, Detail: "the previous agent is being replaced"}
	case strings.HasPrefix(p.Status.Reason, "OutOf"):
		return nodeFull(p.Status.Reason)
	case p.Status.Phase == corev1.PodFailed && stillRefuses(node, p):
		detail := fmt.Sprintf("the kubelet says %s; until that is mended, sweep it from here", Refusal(p))
		return State{Word: Refused, Detail: detail, Command: printable.Command("nodesweep", "sweep", "--node", node.Name)}
	case p.Status.Phase == corev1.PodFailed:
		return State{Word: Backoff, Detail: "the DaemonSet waits up to 15 minutes to replace a Failed pod; end the wait", Command: EndBackoff(p.Namespace, p.Name)}
	case scheduled.Status == corev1.ConditionFalse:
		return unscheduled(scheduled.Message)
	}
	containers := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	for _, c := range containers {
		if state, inTrouble := containerState(&c); inTrouble {
			return state
		}
	}
	if isRunning(p) && now.Sub(StartedAt(p)) > listTime {
		return State{Word: Unready, Detail: "see why", Command: printable.Command("kubectl", "logs", "-n", p.Namespace, p.Name)}
	}
	for _, c := range containers {
		if restartsAfterACrash(&c, node) {
			return exitState(c.LastTerminationState.Terminated)
		}
	}
	return State{Word: Starting}
}

// restartsAfterACrash is true of a container in a crash loop, in the moments for which it runs. An end before the node was Ready may be a reboot's doing.
func restartsAfterACrash(c *corev1.ContainerStatus, node *corev1.Node) bool {
	last := c.LastTerminationState.Terminated
	if c.Ready || !exitedWithError(last) {
		return false
	}
	return last.FinishedAt.After(policy.NewNode(node).ReadySince)
}

// exitedWithError takes nil for no end.
func exitedWithError(end *corev1.ContainerStateTerminated) bool {
	return end != nil && end.ExitCode != 0 && end.Reason != nodewatch.StatusUnknown
}

// EndBackoff is the command for a DaemonSet's pod that has Failed.
func EndBackoff(namespace, pod string) string {
	return printable.Command("kubectl", "delete", "-n", namespace, "pod/"+pod)
}

// Refusal quotes the kubelet on an agent that it did not let run.
func Refusal(agent *corev1.Pod) string {
	return fmt.Sprintf("%.500q", strings.TrimSpace(cmp.Or(agent.Status.Message, agent.Status.Reason)))
}

// stillRefuses is true if the kubelet would treat a new agent as it did this Failed one. The node is Ready, so any shutdown is over.
func stillRefuses(node *corev1.Node, agent *corev1.Pod) bool {
	switch agent.Status.Reason {
	case "NodeShutdown":
		return false
	case "Evicted":
		return !freeOfPressure(node)
	}
	return policy.NewPod(agent).Refused()
}

// freeOfPressure needs the node's own word for that.
func freeOfPressure(node *corev1.Node) (free bool) {
	for _, c := range node.Status.Conditions {
		if !strings.HasSuffix(string(c.Type), "Pressure") {
			continue
		}
		if c.Status != corev1.ConditionFalse {
			return false
		}
		free = true
	}
	return free
}

func isRunning(pod *corev1.Pod) bool { return ownStatus(pod).State.Running != nil }

func nodeFull(lacking string) State {
	return State{Word: "node full", Detail: lacking + "; make room, or give the agent a priorityClassName"}
}

// unscheduled picks out what the node lacks. The rest of the scheduler's message is about the other nodes, which the pod's affinity rules out.
func unscheduled(message string) State {
	endsAClause := func(r rune) bool { return strings.ContainsRune(":,.", r) }
	for clause := range strings.FieldsFuncSeq(message, endsAClause) {
		if strings.Contains(clause, "Insufficient") || strings.Contains(clause, "Too many pods") {
			return nodeFull(strings.TrimLeft(clause, " 0123456789"))
		}
	}
	return State{Word: "not scheduled", Detail: message}
}

func containerState(c *corev1.ContainerStatus) (_ State, inTrouble bool) {
	waiting := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
	end := c.State.Terminated
	if waiting.Reason == "CrashLoopBackOff" {
		end = c.LastTerminationState.Terminated
	}
	switch {
	case strings.Contains(waiting.Reason, "Image"):
		return State{Word: "cannot pull image", Detail: cmp.Or(waiting.Message, c.Image)}, true
	case exitedWithError(end):
		return exitState(end), true
	case nodewatch.CannotStart(waiting.Reason):
		return State{Word: "cannot start", Detail: waiting.Reason + ": " + waiting.Message}, true
	}
	return State{}, false
}

// ErrorPrefix begins the message that the binary leaves when it exits with an error. Go's own panics lack it, and exit 2 as well.
const ErrorPrefix = "nodesweep: "

func exitState(end *corev1.ContainerStateTerminated) State {
	words, ours := strings.CutPrefix(strings.TrimSpace(end.Message), ErrorPrefix)
	switch {
	case end.ExitCode == 255 && end.Reason == "Unknown":
		return State{Word: Starting, Detail: "the machine stopped under the last agent"}
	case end.ExitCode == 2 && ours:
		return State{Word: "bad config", Detail: words}
	}
	detail := fmt.Sprintf("%s, exit %d: %.300s", end.Reason, end.ExitCode, words)
	return State{Word: "crashing", Detail: strings.TrimSuffix(detail, ": ")}
}

// ownStatus is the status of nodesweep's container, or the zero value.
func ownStatus(pod *corev1.Pod) corev1.ContainerStatus {
	name := Container(&pod.Spec).Name
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == name {
			return c
		}
	}
	return corev1.ContainerStatus{}
}

// StartedAt is when the agent in a pod started, by its node's clock, or zero if it is not running.
func StartedAt(pod *corev1.Pod) time.Time {
	running := ownStatus(pod).State.Running
	if running == nil {
		return time.Time{}
	}
	return running.StartedAt.Time
}
