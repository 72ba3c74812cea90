package status

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// grace is how long an agent gets to delete a pod that has fallen due.
	grace = 30 * time.Second

	notInstalled = "not installed"
)

// Node is one row.
type Node struct {
	Name     string `json:"name"`
	Ready    bool   `json:"ready"`
	Agent    string `json:"agent"` // "ready", or why not
	Due      int    `json:"due"`
	Waiting  int    `json:"waiting"`
	Kept     int    `json:"kept"`
	Overdue  int    `json:"overdue"` // of those that are due
	Paused   bool   `json:"paused"`
	DryRun   bool   `json:"dryRun"`
	Cordoned bool   `json:"cordoned"`
	// Image is its agent's image, or empty if it has no agent pod.
	Image string `json:"image"`

	agent    install.State
	noRoute  *policy.Pod // the pod without which the agent may have no route to the API server
	settling int         // of those that wait
}

// row takes the node's agent pods, and its pods that have ended.
func (s *setup) row(node *corev1.Node, agents []*corev1.Pod, pods []*policy.Pod, now time.Time) Node {
	state := policy.NewNode(node)
	n := Node{Name: node.Name, Ready: state.Ready, Paused: state.Paused, DryRun: s.config.DryRun, Cordoned: node.Spec.Unschedulable}
	n.agent = s.agentState(node, agents, now)
	if n.agent.RunsUnready() {
		n.noRoute = failedSystemDaemon(pods)
	}
	if n.noRoute != nil {
		n.agent.Detail, n.agent.Command = adviceOnNoRoute(n.noRoute)
	}
	if len(agents) > 0 {
		n.Image = install.Container(&cmp.Or(n.agent.Pod, agents[0]).Spec).Image
	}
	n.Agent = n.agent.String()

	agent := newAgentsKnowledge(n.agent.Pod)
	for _, pod := range pods {
		s.count(&n, agent.ofPod(*pod), agent.ofNode(state), now)
	}
	return n
}

func (s *setup) agentState(node *corev1.Node, agents []*corev1.Pod, now time.Time) install.State {
	if s.install == nil {
		return install.State{Word: notInstalled}
	}
	if !s.install.HasAgents() {
		return install.State{Word: "CronJob"}
	}
	state := s.install.AgentState(node, agents, s.failure, now)
	if state.Word == install.Ready && s.rejected != nil {
		state.Word = "config rejected"
		state.Detail = s.rejected.Error() + "; it runs on the last good one, which a restart forgets"
	}
	return state
}

// failedSystemDaemon looks for kube-proxy or the like. It tolerates every taint, so a few reboots in a row can leave it in its DaemonSet's backoff.
func failedSystemDaemon(pods []*policy.Pod) *policy.Pod {
	for _, pod := range pods {
		systemDaemon := pod.Namespace == metav1.NamespaceSystem && pod.Owner.Kind == "DaemonSet"
		inBackoff := pod.Phase == string(corev1.PodFailed) && !pod.Deleting
		if systemDaemon && inBackoff {
			return pod
		}
	}
	return nil
}

func adviceOnNoRoute(pod *policy.Pod) (words, command string) {
	words = fmt.Sprintf("the node's network may need kube-system/%s, which has Failed and waits to be replaced; end the wait", pod.Name)
	return words, install.EndBackoff(pod.Namespace, pod.Name)
}

func (s *setup) count(n *Node, pod *policy.Pod, node *policy.Node, now time.Time) {
	verdict := policy.Decide(pod, node, s.config.Policy, now)
	switch {
	case verdict.Action == policy.Delete:
		n.Due++
		longDue := policy.Decide(pod, node, s.config.Policy, now.Add(-grace)).Action == policy.Delete
		if longDue && s.agentsDelete() {
			n.Overdue++
		}
	case verdict.Reason == policy.NodeSettling:
		n.Waiting++
		n.settling++
	case verdict.Action == policy.Wait:
		n.Waiting++
	case pod.Terminated():
		n.Kept++
	}
}

func (s *setup) agentsDelete() bool {
	return s.install.HasAgents() && !s.config.DryRun && s.rejected == nil
}

// agentsKnowledge is what a running agent has seen for itself. It keeps pods for that, which must not count as overdue.
type agentsKnowledge struct{ since time.Time } // zero with no running agent

func newAgentsKnowledge(agent *corev1.Pod) agentsKnowledge {
	if agent == nil {
		return agentsKnowledge{}
	}
	return agentsKnowledge{install.StartedAt(agent)}
}

// ofNode allows for an agent that was there for the return to Ready, and so knows that it was no boot.
func (k agentsKnowledge) ofNode(node policy.Node) *policy.Node {
	if !k.since.IsZero() && !k.since.After(node.ReadySince) {
		node.ReadySince = time.Time{}
	}
	return &node
}

// ofPod allows for an agent that saw the pod running, and dates its end from then.
func (k agentsKnowledge) ofPod(pod policy.Pod) *policy.Pod {
	if !k.since.IsZero() && pod.LastWrite().After(k.since) {
		pod.Seen.Running = pod.LastWrite()
	}
	return &pod
}
