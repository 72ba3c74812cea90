package report

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// drainTime is how long before its node went down a pod may have been made, and still be waiting for that node.
const drainTime = 10 * time.Minute

// live is the cluster's pods now.
type live struct {
	client    *kube.Reader
	now       time.Time
	pods      map[workload.Key][]*workload.Pod
	static    []*workload.Pod
	nodes     []Node
	downSince map[string]time.Time // by the name of each node that is not Ready
	records   notes.Config
}

// NotReady is a workload that has fewer Ready pods than it wants, since a node's latest reboot or since a node went down.
type NotReady struct {
	Node      string `json:"node"`
	Namespace string `json:"namespace"`
	Workload  string `json:"workload"`
	Ready     int    `json:"ready"`
	Wants     int    `json:"wants"`
	Why       string `json:"why"`
}

// DownNode is one that is not Ready now.
type DownNode struct {
	Node  string    `json:"node"`
	Since time.Time `json:"since"`
}

// JoinLive is Join with what the cluster shows now. With an error, the history lacks only that.
func (s *Sources) JoinLive(ctx context.Context, r *kube.Reader, c *Cluster) (*History, error) {
	l, err := c.readLive(ctx, r, s.filter.Namespace)
	h := s.join(l.spansWhereNoJournal(&s.records), l.now)
	if err != nil {
		return h, err
	}
	return h, h.addLive(ctx, l)
}

// readLive lists the pods of one namespace, or with no name of all. With an error it returns a live that has none.
func (c *Cluster) readLive(ctx context.Context, r *kube.Reader, namespace string) (*live, error) {
	l := &live{client: r, now: r.Now(), nodes: c.Nodes, pods: map[workload.Key][]*workload.Pod{}}
	l.downSince = map[string]time.Time{}
	for _, n := range c.Nodes {
		if !n.ready {
			l.downSince[n.Name] = n.since
		}
	}
	_, err := r.EachPod(ctx, kube.PodQuery{Namespace: namespace}, func(in *corev1.Pod) {
		p := workload.NewPod(in)
		p.Labels = nil
		key := workload.KeyOf(&p.State.Identity)
		l.pods[key] = append(l.pods[key], p)
		if p.Mirror {
			l.static = append(l.static, p)
		}
	})
	if err != nil {
		clear(l.pods)
		return l, err
	}
	// Without the config, the advice may only name a code that it lists already.
	if installed, unread := c.install.Config(ctx, r, c.agents); unread == nil {
		l.records = installed.ForNotes()
	}
	return l, nil
}

// spansWhereNoJournal has one for each pod on such a node that is Ready, or was until the node went down.
// What its workload had there before is not known.
func (l *live) spansWhereNoJournal(records *group.Records) (spans []downtime.Span) {
	hasSpans := map[string]bool{}
	for _, name := range records.Nodes() {
		hasSpans[name] = records.HasSpans(name)
	}
	for key, pods := range l.pods {
		for _, p := range pods {
			if !p.State.CanBeDown() || hasSpans[p.Node] {
				continue
			}
			from, to, wasReady := l.lastReady(p)
			if !wasReady {
				continue
			}
			always := record.Stretch{Namespace: key.Namespace, Workload: key.Workload}
			last := record.Stretch{Namespace: key.Namespace, Workload: key.Workload, Pod: record.IDOf(p.UID), From: from, To: to}
			spans = append(spans, downtime.Span{Node: p.Node, Stretch: last}, downtime.Span{Node: p.Node, Stretch: always, NotWatched: true})
		}
	}
	return spans
}

// lastReady has no end for a pod that is Ready now. One that went down with its node counts from its start.
func (l *live) lastReady(p *workload.Pod) (from, to time.Time, wasReady bool) {
	downSince, nodeIsDown := l.downSince[p.Node]
	if !nodeIsDown {
		return record.Time(p.State.ReadyFrom()), time.Time{}, p.Ready()
	}
	readyToTheEnd := p.Ready() || p.State.ReadySince >= downSince.Unix()
	startedAt := p.State.LastStart()
	return time.Unix(startedAt, 0).UTC(), downSince.UTC(), readyToTheEnd && startedAt != 0
}

func (l *live) isDown(node string) bool {
	_, isDown := l.downSince[node]
	return isDown
}

func (s *Sources) downNodes() (down []DownNode) {
	for _, n := range s.nodes {
		if !n.ready && s.filter.picksNode(n.Name) {
			down = append(down, DownNode{n.Name, n.since.UTC()})
		}
	}
	return down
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
	h.harmless = l.harmlessExits()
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
	owners := workload.NewOwners(l.client)
	kube.InParallel(shown, func(s *suspect) { s.short, s.err = l.shortage(ctx, owners, s.pod) })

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
		followsAReboot := latest != nil && h.Filter.picksTime(latest, true)
		if isDown && followsAReboot && h.Filter.picksIdentity(&p.State.Identity) {
			notBack = append(notBack, NotReady{Node: p.Node, Namespace: p.Namespace, Workload: "Pod/" + p.Name, Wants: 1, Why: workload.Trouble([]*workload.Pod{p}, "")})
		}
	}
	return notBack
}

func (l *live) harmlessExits() map[workload.Key][]int32 {
	harmless := map[workload.Key][]int32{}
	for key, pods := range l.pods {
		harmless[key] = l.records.HarmlessExits(pods[0].Pod)
	}
	return harmless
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

// ofDownNodes are the workloads with a pod on such a node, or with one that has had nowhere to go since it went down.
func (l *live) ofDownNodes() map[workload.Key]suspect {
	suspects := map[workload.Key]suspect{}
	for _, n := range l.nodes {
		if n.ready {
			continue
		}
		for _, pods := range l.pods {
			for _, p := range pods {
				homeless := p.Node == "" && p.Live() && p.State.CreatedAt >= n.since.Add(-drainTime).Unix()
				// A DaemonSet's pod goes down with its node by design.
				if (p.Node == n.Name || homeless) && !p.OfNode() {
					addSuspect(suspects, p.State.Identity, n.Name)
				}
			}
		}
	}
	return suspects
}

// shortage is nil for a workload that has what it wants.
func (l *live) shortage(ctx context.Context, owners *workload.Owners, pod nodewatch.Identity) (*NotReady, error) {
	key := workload.KeyOf(&pod)
	pods := l.pods[key]
	// A DaemonSet still wants a pod on a node that is down, and that is no other node's fault.
	wentWithItsNode := workload.Count(pods, func(p *workload.Pod) bool { return p.OfNode() && l.isDown(p.Node) })
	alive := workload.Count(pods, (*workload.Pod).Live)
	ready := workload.Count(pods, l.isReady)
	desired, err := owners.Desired(ctx, pod)
	if err != nil && !kube.Is(err, kube.Forbidden) {
		return nil, err
	}
	wants := desired.Pods
	if wants == workload.Unknown {
		wants = alive
	}
	if ready+wentWithItsNode >= wants {
		return nil, nil
	}
	short := &NotReady{Namespace: key.Namespace, Workload: key.Workload, Ready: ready, Wants: wants, Why: workload.Trouble(pods, desired.Failure)}
	if slices.ContainsFunc(pods, func(p *workload.Pod) bool { return !p.Terminated() && l.isDown(p.Node) }) {
		short.Why = "its pod's node is down"
	}
	return short, nil
}

// isReady is false on a node that is down, whatever the pod's condition still says.
func (l *live) isReady(p *workload.Pod) bool { return p.Ready() && !l.isDown(p.Node) }

func (h *History) isLatestReboot(p *group.Period) bool {
	return p.When == group.Reboot && h.latest[p.Node] == p
}
