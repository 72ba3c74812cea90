package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Watch keeps copies of all that one node's row is made of, or every node's. One goroutine may look at them.
type Watch struct {
	options Options
	install *install.Install // nil for none
	now     func() time.Time

	// Those that the install has no use for are nil.
	nodes   *kube.Copy[*corev1.Node]
	agents  *kube.Copy[*corev1.Pod]
	pods    *kube.Copy[*policy.Pod]
	configs *kube.Copy[*corev1.ConfigMap]
	// failures only add to a message, so nothing waits for them.
	failures *kube.Copy[*corev1.Event]

	nodeSeen bool
	// oldAgents are the agent's containers of the old boot. After a crash they read as ready until the kubelet says otherwise.
	oldAgents map[string]bool
}

// NewWatch watches until ctx ends. With a nil install, it waits for the node alone.
func NewWatch(ctx context.Context, r *kube.Reader, in *install.Install, o Options, changed kube.Signal) (*Watch, error) {
	w := &Watch{options: o, install: in, now: r.Now, oldAgents: map[string]bool{}}
	w.nodes = kube.NewCopy(ctx, r, kube.NodeQuery(o.Node), kube.Whole[*corev1.Node], changed)
	if in == nil {
		return w, nil
	}
	configMap, err := in.ConfigMap()
	if err != nil && o.Config == nil {
		return nil, err
	}
	w.agents = kube.NewCopy(ctx, r, kube.PodQuery{Namespace: in.Namespace, Labels: install.Label}.Query(), kube.Whole[*corev1.Pod], changed)
	w.pods = kube.NewCopy(ctx, r, kube.PodQuery{Node: o.Node, Ended: true}.Query(), policy.NewPod, changed)
	w.failures = kube.NewCopy(ctx, r, in.FailuresQuery(), kube.Whole[*corev1.Event], changed)
	if configMap != "" {
		query := kube.Query{Resource: "configmaps", Namespace: in.Namespace, Fields: "metadata.name=" + configMap}
		w.configs = kube.NewCopy(ctx, r, query, kube.Whole[*corev1.ConfigMap], changed)
	}
	return w, nil
}

// Current is true while all of its watches are open.
func (w *Watch) Current() bool {
	return allTrue(w.nodes.Current(), w.agents.Current(), w.pods.Current(), w.configs.Current())
}

func allTrue(each ...bool) bool { return !slices.Contains(each, false) }

// Trouble is why a watch is not open, or nil.
func (w *Watch) Trouble() error {
	return cmp.Or(w.nodes.Trouble(), w.agents.Trouble(), w.pods.Trouble(), w.configs.Trouble())
}

// Look says what is still waited for. Once that is nothing, the report has each node's row.
func (w *Watch) Look(afterBoot string) (_ *Report, awaited string, _ error) {
	name := w.options.Node
	nodes, nodesCurrent := w.nodes.All()
	agents, agentsCurrent := w.agents.All()
	pods, podsCurrent := w.pods.All()
	configs, configsCurrent := w.configs.All()
	if !allTrue(nodesCurrent, agentsCurrent, podsCurrent, configsCurrent) {
		return nil, kube.TheServer(w.Trouble()), nil
	}
	if len(nodes) == 0 && name != "" && !w.nodeSeen {
		return nil, "", fmt.Errorf("%q: %w", name, kube.ErrNoSuchNode)
	}
	if len(nodes) == 0 {
		return nil, cmp.Or(name, "a node") + " to register again", nil
	}
	w.nodeSeen = true

	podsOf := map[string][]*policy.Pod{}
	for _, pod := range pods {
		podsOf[pod.Node] = append(podsOf[pod.Node], pod)
	}
	agentsOf, failure := w.agentsAndFailure(agents)
	report := &Report{}
	var waits []string
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		s, err := w.setup(node.Name, agentsOf[node.Name], configs)
		if err != nil { // The agent's next start may mend it.
			return nil, fmt.Sprintf("the agent on %s (%v)", node.Name, err), nil
		}
		s.failure = failure
		row := s.row(node, agentsOf[node.Name], podsOf[node.Name], w.now())
		if afterBoot != "" && node.Status.NodeInfo.BootID == afterBoot {
			w.noteOldAgent(&row)
			return nil, name + " to reboot", nil
		}
		report.setup = s
		report.Nodes = append(report.Nodes, row)
		if wait := w.awaited(&row); wait != "" {
			waits = append(waits, wait)
		}
	}
	return report, firstOf(waits), nil
}

func firstOf(waits []string) string {
	switch len(waits) {
	case 0:
		return ""
	case 1:
		return waits[0]
	}
	return fmt.Sprintf("%s, and for %s", waits[0], printable.Count(len(waits)-1, "more node"))
}

func (w *Watch) agentsAndFailure(agents []*corev1.Pod) (byNode map[string][]*corev1.Pod, failure string) {
	if w.install == nil {
		return nil, ""
	}
	byNode = w.install.ByNode(agents)
	events, _ := w.failures.All()
	return byNode, w.install.Failure(events, byNode)
}

func (w *Watch) setup(node string, agents []*corev1.Pod, configs []*corev1.ConfigMap) (setup, error) {
	if w.install == nil {
		return newSetup(nil, config.Default(), nil, w.options)
	}
	found := &corev1.ConfigMap{}
	if len(configs) > 0 {
		found = configs[0]
	}
	installed, unread := w.install.ConfigFrom(found, map[string][]*corev1.Pod{node: agents})
	return newSetup(w.install, installed, unread, w.options)
}

func (w *Watch) noteOldAgent(row *Node) {
	if id := row.agentContainer(); id != "" && row.Ready {
		w.oldAgents[id] = true
	}
}

func (n *Node) agentContainer() string {
	pod := n.agent.Pod
	if pod == nil || len(pod.Status.ContainerStatuses) == 0 {
		return ""
	}
	return pod.Status.ContainerStatuses[0].ContainerID
}

// awaited is for a node that has booted.
func (w *Watch) awaited(row *Node) string {
	nothingSweeps := row.mode() != "" || row.agent.Word == install.NotSelected
	outsideTheInstall := w.options.Node == "" && row.agent.Word == install.NotSelected
	switch {
	case outsideTheInstall:
		return ""
	case !row.Ready:
		return row.Name + " to be Ready"
	case w.install == nil:
		return ""
	case row.agent.Down():
		return fmt.Sprintf("the agent on %s (%s)", row.Name, row.Agent)
	case w.oldAgents[row.agentContainer()]:
		return fmt.Sprintf("the agent on %s to start again", row.Name)
	case nothingSweeps:
		return ""
	case row.settling > 0:
		return fmt.Sprintf("%s on %s to wait out the settle time", printable.Count(row.settling, "pod"), row.Name)
	case row.Due > 0:
		return row.Name + " to be swept" // With a count, a log would get a line for every few pods.
	}
	return ""
}

// HasAgent is true if the node has a ready agent.
func (n *Node) HasAgent() bool { return n.agent.Word == install.Ready }

// Ending says how a wait for the whole install ended.
func (report *Report) Ending() string {
	var agents int
	var notSwept []string
	for _, n := range report.Nodes {
		if n.HasAgent() {
			agents++
		}
		if n.HasAgent() && n.mode() != "" {
			notSwept = append(notSwept, fmt.Sprintf("%s (%s)", n.Name, n.mode()))
		}
	}
	text := fmt.Sprintf("%s is rolled out, with a ready agent on %s.", report.install, printable.Count(agents, "node"))
	if len(notSwept) > 0 {
		return text + " Leftovers stay on " + printable.Few(notSwept) + "."
	}
	return text + " No pod is due."
}

// Ending says how a wait for the node ended.
func (n *Node) Ending() string {
	text := n.Name + " is back and swept."
	switch {
	case n.agent.Word == notInstalled:
		text = n.Name + " is back."
	case n.agent.Word == install.NotSelected:
		text = n.Name + " is Ready. The DaemonSet does not select it, so nothing sweeps it."
	case n.Paused:
		text = n.Name + " is Ready, but paused by nodesweep/keep, so its leftovers stay."
	case n.DryRun:
		text = n.Name + " is Ready, but its agent is in a dry run, so its leftovers stay."
	}
	if n.Cordoned {
		text += " It is cordoned, so it takes no new pods."
	}
	return text
}
