package group

import (
	"cmp"
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// oldBootsKept is the boot in which Since falls, and the one before it. No later period rests on an older one.
const oldBootsKept = 2

// Records takes whole journals, and holds only what the periods since some time rest on.
type Records struct {
	Since time.Time
	// Node, if set, is the only one whose periods are wanted. The spans of the others still count.
	Node string

	nodes map[string]*node
}

type node struct {
	recent []record.Line
	old    map[string]*oldBoot // by ID
	// settled are the pods whose final record was let go.
	settled map[record.ID]bool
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
			settled: map[record.ID]bool{},
			numbers: numbers{},
			spans:   newSpans(),
		}
	}
	return r.nodes[name]
}

func (r *Records) wants(node string) bool { return r.Node == "" || r.Node == node }

// Add may keep the line, which must not change after that.
func (r *Records) Add(l record.Line) {
	h := l.Head()
	n := r.node(h.Node)
	n.numbers.add(l)
	if reboot, isOne := l.(*record.Reboot); isOne {
		n.spans.addReboot(reboot)
	}
	n.deletes.noteTime(h)
	if r.wants(h.Node) {
		n.deletes.add(l, r.deletesSince())
	}
	pod, isPod := l.(*record.Pod)
	isPod = isPod && pod.UID != ""
	switch {
	case record.IsOfSpans(l) || h.Msg == record.NodeAlive:
		n.spans.add(l)
	case !r.wants(h.Node):
		return
	case h.BootID == "" && !isPod:
		return // such as a delete's answer, or the log's lines about the agent itself
	case n.isARepeat(l):
		return
	case !h.TS.Before(r.Since):
		shareNames(l)
		n.recent = append(n.recent, l)
	case isPod && !pod.OfAReboot():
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
}

func (n *node) letGo(lines ...record.Line) {
	for _, l := range lines {
		if pod, isPod := l.(*record.Pod); isPod && pod.Terminated() {
			n.settled[record.IDOf(pod.UID)] = true
		}
	}
}

func (n *node) lines() []record.Line {
	lines := slices.Clone(n.recent)
	for _, boot := range n.old {
		lines = append(lines, boot.lines...)
	}
	return slices.DeleteFunc(lines, n.isARepeat)
}

// isARepeat is true of the copy that a sweep makes of a record which was let go.
func (n *node) isARepeat(l record.Line) bool {
	pod, isPod := l.(*record.Pod)
	mayBeACopy := isPod && pod.Terminated() && !pod.Revised
	return mayBeACopy && len(n.settled) > 0 && n.settled[record.IDOf(pod.UID)]
}

// Nodes are those of which anything was read, by name.
func (r *Records) Nodes() []string { return slices.Sorted(maps.Keys(r.nodes)) }

// HasSpans is true of a node whose journal keeps them.
func (r *Records) HasSpans(node string) bool {
	return r.nodes[node] != nil && !r.nodes[node].spans.latest.IsZero()
}

// Periods returns them all, oldest first, with no outages yet.
func (r *Records) Periods() (periods []*Period) {
	for _, name := range r.Nodes() {
		periods = append(periods, r.nodes[name].periods(name)...)
	}
	slices.SortStableFunc(periods, func(a, b *Period) int { return a.At.Compare(b.At) })
	return periods
}

// Measure gives reboots their outages, where the spans reach back to them. It takes the present time, which for saved journals is zero.
func (r *Records) Measure(periods []*Period, c downtime.Cluster, now time.Time) {
	var spans [][]downtime.Span
	since := SpansAreNeededSince(periods)
	if since.IsZero() {
		return
	}
	for name, n := range r.nodes {
		spans = append(spans, n.spans.since(since, name, n.numbers.lost(record.SpansFile)))
		now = policy.Later(now, n.spans.latest)
	}
	readiness := downtime.NewReadiness(spans...)
	for _, p := range periods {
		if p.When == Reboot && r.nodes[p.Node].spans.reachBackTo(p.Began) {
			p.Measured = true
			p.Outages = readiness.Outages(p.window(now.Truncate(time.Second)), c)
		}
	}
}

// SpansAreNeededSince is for the outages of some periods. It is zero if none of them can have any.
func SpansAreNeededSince(periods []*Period) (since time.Time) {
	for _, p := range periods {
		if p.When == Reboot && !p.Began.IsZero() {
			since = earliest(since, p.window(time.Time{}).Earliest())
		}
	}
	return since
}

// shareNames has the lines that are kept hold one copy of each name that many of them have.
func shareNames(l record.Line) {
	h := l.Head()
	names := []*string{&h.Msg, &h.Node, &h.BootID, &h.File}
	if pod, isPod := l.(*record.Pod); isPod {
		names = append(names, &pod.Namespace, &pod.Workload, &pod.OwnerKind, &pod.OwnerName, &pod.OwnerUID, &pod.OwnerAPIVersion)
	}
	for _, name := range names {
		*name = unique.Make(*name).Value()
	}
}
