package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// oldBootsKept is the boot in which Since falls, and the one before it. No later period rests on an older one.
const oldBootsKept = 2

// Records takes whole journals, and holds only what the periods since some time rest on.
type Records struct {
	Since time.Time
	// Node, if set, is the only node whose periods are wanted. The spans of the others still count.
	Node string
	// Picks, if set, is true of the pods and workloads that are wanted. The others still count towards what is said of a reboot.
	Picks func(*nodewatch.Identity) bool

	nodes map[string]*node
}

type node struct {
	recent []record.Line
	// outlines stand for the recent records of the pods that are not picked.
	outlines []outline
	old      map[string]*oldBoot // by ID
	// gone are the boots that were let go.
	gone map[string]bool
	// settled are the pods whose final record was let go.
	settled []record.ID
	saved   []*Period

	spans   spans
	numbers numbers
	deletes deletes
}

// oldBoot is one boot's records from before Since.
type oldBoot struct {
	id    string
	first time.Time // of the lines that date it, and zero until there is one
	lines []record.Line
}

func (r *Records) node(name string) *node {
	if r.nodes == nil {
		r.nodes = map[string]*node{}
	}
	if r.nodes[name] == nil {
		r.nodes[name] = &node{
			old:     map[string]*oldBoot{},
			gone:    map[string]bool{},
			numbers: numbers{},
			spans:   newSpans(),
		}
	}
	return r.nodes[name]
}

func (r *Records) wants(node string) bool { return r.Node == "" || r.Node == node }

func (r *Records) picks(pod *nodewatch.Identity) bool { return r.Picks == nil || r.Picks(pod) }

// Add may keep the line, which must not change after that.
func (r *Records) Add(l record.Line) {
	h := l.Head()
	n := r.node(h.Node)
	n.numbers.add(l)
	if reboot, isOne := l.(*record.Reboot); isOne {
		n.spans.addReboot(reboot)
	}
	n.deletes.noteTime(h)
	pod, isPod := l.(*record.Pod)
	isPod = isPod && pod.UID != ""
	isPassedOver := isPod && pod.Count == 0 && !r.picks(&pod.Identity)
	if r.wants(h.Node) && !isPassedOver {
		n.deletes.add(l, r.deletesSince())
	}
	isRecent := !h.TS.Before(r.Since)
	switch {
	case record.IsOfSpans(l) || h.Msg == record.NodeAlive:
		n.spans.add(l)
	case !r.wants(h.Node):
		return
	case h.BootID == "" && !isPod:
		return // such as a delete's answer, or the log's lines about the agent itself
	case isRecent && isPassedOver:
		n.outlines = append(n.outlines, outlineOf(pod))
	case isRecent:
		n.recent = append(n.recent, l)
	case n.gone[h.BootID] || (isPod && !pod.OfAReboot()):
		n.letGo(l)
	default:
		n.addOld(l)
	}
}

// AddSaved takes a period that was grouped before. Its pods stay in it, unless they have an earlier record.
func (r *Records) AddSaved(p *Period) {
	n := r.node(p.Node)
	if !r.wants(p.Node) {
		return
	}
	n.saved = append(n.saved, p)
	for _, pod := range p.Pods {
		if d := record.DeleteIn(pod); d != nil {
			n.deletes.noteTime(&d.Header)
			n.deletes.add(d, time.Time{})
		}
	}
}

// deletesSince allows for a pod that was swept during the drain before a reboot.
func (r *Records) deletesSince() time.Time {
	const longestDrain = 24 * time.Hour
	return r.Since.Add(-longestDrain)
}

func (n *node) addOld(l record.Line) {
	h := l.Head()
	if n.old[h.BootID] == nil {
		n.old[h.BootID] = &oldBoot{id: h.BootID}
	}
	boot := n.old[h.BootID]
	boot.lines = append(boot.lines, l)
	if datesItsBoot(l) {
		boot.first = earliest(boot.first, h.TS)
		n.letTheOldestBootGo()
	}
}

func (n *node) letTheOldestBootGo() {
	isUndated := func(b *oldBoot) bool { return b.first.IsZero() }
	dated := slices.DeleteFunc(slices.Collect(maps.Values(n.old)), isUndated)
	if len(dated) <= oldBootsKept {
		return
	}
	oldest := slices.MinFunc(dated, func(a, b *oldBoot) int { return cmp.Or(a.first.Compare(b.first), cmp.Compare(a.id, b.id)) })
	n.letGo(oldest.lines...)
	delete(n.old, oldest.id)
	n.gone[oldest.id] = true
}

func (n *node) letGo(lines ...record.Line) {
	for _, l := range lines {
		if pod, isPod := l.(*record.Pod); isPod && pod.Terminated() {
			n.settled = append(n.settled, record.IDOf(pod.UID))
		}
	}
}

func (n *node) lines() []record.Line {
	lines := slices.Clone(n.recent)
	for _, boot := range n.old {
		lines = append(lines, boot.lines...)
	}
	for _, o := range n.outlines {
		lines = append(lines, o.record())
	}
	slices.Sort(n.settled)
	return slices.DeleteFunc(lines, n.isARepeat)
}

// isARepeat is true of the copy that a sweep makes of a record which was let go.
func (n *node) isARepeat(l record.Line) bool {
	pod, isPod := l.(*record.Pod)
	mayBeACopy := isPod && pod.Terminated() && !pod.Revised
	if !mayBeACopy || len(n.settled) == 0 {
		return false
	}
	_, isSettled := slices.BinarySearch(n.settled, record.IDOf(pod.UID))
	return isSettled
}

// Nodes are those of which anything was read, by name.
func (r *Records) Nodes() []string { return slices.Sorted(maps.Keys(r.nodes)) }

// HasSpans is true of a node whose journal keeps them.
func (r *Records) HasSpans(node string) bool {
	return r.nodes[node] != nil && !r.nodes[node].spans.latest.IsZero()
}

// Periods returns them all, oldest first, with no outages yet.
func (r *Records) Periods() []*Period { return r.periods(func(*node) {}) }

// TakePeriods is the last call of Periods. It lets go of each node's lines once it has that node's.
func (r *Records) TakePeriods() []*Period {
	return r.periods(func(n *node) { *n = node{spans: n.spans, numbers: n.numbers, deletes: n.deletes.onlyItsTimes()} })
}

func (r *Records) periods(afterEach func(*node)) (periods []*Period) {
	for _, name := range r.Nodes() {
		for _, p := range r.nodes[name].periods(name) {
			p.Pods = slices.DeleteFunc(p.Pods, func(pod *record.Pod) bool { return !r.picks(&pod.Identity) })
			periods = append(periods, p)
		}
		afterEach(r.nodes[name])
	}
	slices.SortStableFunc(periods, func(a, b *Period) int { return a.At.Compare(b.At) })
	return periods
}
