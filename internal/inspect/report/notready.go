package report

import (
	"context"
	"maps"
	"slices"

	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// NotReady is a workload that has fewer Ready pods than it wants, since a node's latest reboot or since a node went down.
type NotReady struct {
	Node      string `json:"node"`
	Namespace string `json:"namespace"`
	Workload  string `json:"workload"`
	Ready     int    `json:"ready"`
	Wants     int    `json:"wants"`
	Why       string `json:"why"`
}

// suspect is a workload that may be short, and the nodes that it would be listed under.
type suspect struct {
	pod   nodewatch.Identity
	nodes []string

	// What its controller answered. short is nil if it has what it wants.
	short *NotReady
	err   error
}

// addLive finds the workloads that are short now. It asks each one's controller.
func (h *History) addLive(ctx context.Context, l *live) error {
	h.harmless = map[workload.Key][]int32{}
	for key, w := range l.workloads {
		h.harmless[key] = w.harmless
	}
	suspects := h.ofLatestReboots()
	// What a node that is down accounts for is not blamed on another's reboot, even where that node is not shown.
	maps.Copy(suspects, l.ofDownNodes())

	var shown []*suspect
	for _, key := range slices.SortedFunc(maps.Keys(suspects), workload.Key.Compare) {
		s := suspects[key]
		s.nodes = slices.DeleteFunc(s.nodes, func(node string) bool { return !h.Filter.picksNode(node) })
		if len(s.nodes) > 0 && h.Filter.picksIdentity(&s.pod) {
			shown = append(shown, &s)
		}
	}
	kube.InParallel(shown, func(s *suspect) { s.short, s.err = l.shortage(ctx, s.pod) })

	for _, s := range shown {
		if s.err != nil {
			return s.err
		}
		if s.short == nil {
			continue
		}
		for _, node := range s.nodes {
			s.short.Node = node
			h.notReady = append(h.notReady, *s.short)
		}
	}
	h.notReady = append(h.notReady, h.staticPodsNotBack(l)...)
	return nil
}

// staticPodsNotBack are those of the nodes whose latest reboots are in the chosen time. They have no controller to ask.
func (h *History) staticPodsNotBack(l *live) (notBack []NotReady) {
	for _, p := range l.static {
		isDown := !p.Ready() && !p.State.RunsOnce && !l.isDown(p.Node)
		latest := h.latest[p.Node]
		followsAReboot := latest != nil && h.Filter.picksTime(latest, latest)
		if isDown && followsAReboot && h.Filter.picksIdentity(&p.State.Identity) {
			notBack = append(notBack, NotReady{Node: p.Node, Namespace: p.Namespace, Workload: p.State.Subject(), Wants: 1, Why: workload.Trouble([]*workload.Pod{p}, "")})
		}
	}
	return notBack
}

func (h *History) ofLatestReboots() map[workload.Key]suspect {
	suspects := map[workload.Key]suspect{}
	for _, p := range h.Periods {
		if !h.isLatestReboot(p) {
			continue
		}
		for _, l := range p.Pods {
			addSuspect(suspects, l.Identity, p.Node)
		}
	}
	return suspects
}

func addSuspect(suspects map[workload.Key]suspect, pod nodewatch.Identity, node string) {
	key := workload.KeyOf(&pod)
	nodes := suspects[key].nodes
	if workload.IsKeptRunning(&pod) && !slices.Contains(nodes, node) {
		suspects[key] = suspect{pod: pod, nodes: append(nodes, node)}
	}
}

// ofDownNodes are the workloads with a pod on a node that is down, or with a pod that has had nowhere to go since that node went down.
func (l *live) ofDownNodes() map[workload.Key]suspect {
	suspects := map[workload.Key]suspect{}
	for _, w := range l.workloads {
		for _, node := range slices.Sorted(slices.Values(w.onDownNodes)) {
			addSuspect(suspects, w.sample, node)
		}
	}
	return suspects
}

// shortage is nil for a workload that has what it wants.
func (l *live) shortage(ctx context.Context, pod nodewatch.Identity) (*NotReady, error) {
	key := workload.KeyOf(&pod)
	w := l.of(key)
	controller := l.owners.Controller(ctx, &pod)
	if err := controller.Unread; err != nil && !kube.Is(err, kube.Forbidden) {
		return nil, err
	}
	wants := controller.Wants
	if wants == workload.Unknown {
		wants = w.alive
	}
	if w.ready+w.wentWithItsNode >= wants {
		return nil, nil
	}
	why := workload.Trouble(w.notReady, controller.Failure)
	return &NotReady{Namespace: key.Namespace, Workload: key.Workload, Ready: w.ready, Wants: wants, Why: why}, nil
}

func (h *History) isLatestReboot(p *group.Period) bool {
	return p.When == group.Reboot && h.latest[p.Node] == p
}
