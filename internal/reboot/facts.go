package reboot

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// oldBootsKept is the boot in which Since falls, and the one before it. No later reboot rests on an older one.
const oldBootsKept = 2

// Facts takes whole journals, in any order, and holds only what the reboots since some time rest on.
// Those are judged as they would be from every fact.
type Facts struct {
	Since time.Time
	// Node, if set, is the only one whose reboots are wanted. The spans of the others still count.
	Node string

	nodes map[string]*nodeFacts
}

type nodeFacts struct {
	recent []*record.Line
	old    []*oldBoot // the latest first
	// terminated are the pods whose final record was let go.
	terminated []record.ID
	spans      nodeSpans
}

// oldBoot is one boot's facts from before Since.
type oldBoot struct {
	id    string
	last  time.Time
	lines []*record.Line
}

// Add may keep the line, which must not change after that.
func (f *Facts) Add(l *record.Line) {
	if f.nodes == nil {
		f.nodes = map[string]*nodeFacts{}
	}
	n := f.nodes[l.Node]
	if n == nil {
		n = &nodeFacts{}
		f.nodes[l.Node] = n
	}
	switch {
	case l.Span != nil || l.Msg == record.NodeAlive:
		n.spans.add(l, f.spansSince())
	case f.Node != "" && l.Node != f.Node:
		return
	case l.BootID == "" && l.Pods() == 0:
		return // such as the log's lines about the agent itself
	case !l.TS.Before(f.Since):
		n.recent = append(n.recent, l)
	case l.Pods() > 0 && !l.OfAReboot():
		n.letGo(l)
	default:
		n.addOld(l)
	}
}

// spansSince allows for a drain and an absence that began well before the node was back.
func (f *Facts) spansSince() time.Time {
	if f.Since.IsZero() {
		return f.Since
	}
	return f.Since.Add(-longestOutage)
}

func (n *nodeFacts) addOld(l *record.Line) {
	at := slices.IndexFunc(n.old, func(b *oldBoot) bool { return b.id == l.BootID })
	if at < 0 {
		at = len(n.old)
		n.old = append(n.old, &oldBoot{id: l.BootID})
	}
	boot := n.old[at]
	boot.lines = append(boot.lines, l)
	boot.last = later(boot.last, l.TS)

	slices.SortFunc(n.old, func(a, b *oldBoot) int { return cmp.Or(b.last.Compare(a.last), cmp.Compare(a.id, b.id)) })
	if len(n.old) > oldBootsKept {
		n.letGo(n.old[oldBootsKept].lines...)
		n.old = slices.Delete(n.old, oldBootsKept, len(n.old))
	}
}

func (n *nodeFacts) letGo(lines ...*record.Line) {
	for _, l := range lines {
		if l.Pods() > 0 && l.Terminated() {
			n.terminated = append(n.terminated, record.IDOf(l.UID))
		}
	}
}

// kept returns the facts, and the pods that ended before any of them says.
func (n *nodeFacts) kept() (lines []*record.Line, settled podSet) {
	settled = podSet{}
	for _, id := range n.terminated {
		settled[id] = true
	}
	for _, boot := range n.old {
		lines = append(lines, boot.lines...)
	}
	for _, l := range lines {
		// What was let go may be only the copy from before its delete.
		if l.Pods() > 0 && l.Terminated() && l.Seen != record.NodeBack {
			delete(settled, record.IDOf(l.UID))
		}
	}
	return append(lines, n.recent...), settled
}

// Nodes names those of which there is any fact.
func (f *Facts) Nodes() []string { return slices.Sorted(maps.Keys(f.nodes)) }

// HasSpans is true if the node's journal says which of its pods are Ready.
func (f *Facts) HasSpans(node string) bool {
	return f.nodes[node] != nil && f.nodes[node].spans.signOfLife() != nil
}

// Periods returns them oldest first, each reboot with its outages. Some may be from before Since, and those may lack pods.
// It takes any further spans that are known, and the present time. For saved journals that is zero.
func (f *Facts) Periods(more []Span, now time.Time) (periods []*Period) {
	spans := slices.Clone(more)
	for name, n := range f.nodes {
		spans = append(spans, n.spans.all(name, f.spansSince())...)
		now = later(now, n.spans.latest)
	}
	readiness := NewReadiness(spans)
	for _, name := range f.Nodes() {
		n := f.nodes[name]
		lines, settled := n.kept()
		for _, p := range ofNode(name, lines, settled) {
			p.Measured = p.When == Reboot && n.spans.reachBackTo(p.began)
			if p.Measured {
				p.Outages = readiness.Outages(p.window(now))
			}
			periods = append(periods, p)
		}
	}
	return oldestFirst(periods)
}

func (p *Period) window(now time.Time) Window {
	uncertain := p.Gap != "" || p.DownAtUncertain
	return Window{Node: p.Node, BootID: p.PreviousBootID, Began: p.began, BackAt: p.At, Until: now, Uncertain: uncertain}
}
