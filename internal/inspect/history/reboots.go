package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// period is the pods of one node's reboot, or those that ended after it.
type period struct {
	node   string
	seen   record.Seen
	backAt time.Time // zero where the return was not read
	lines  []*record.Line
}

// at is when it happened, as well as is known.
func (p *period) at() time.Time {
	if p.seen == record.NodeBack && !p.backAt.IsZero() {
		return p.backAt
	}
	return p.lines[0].TS
}

// periods returns them oldest first, each pod in one.
func (h *History) periods() (all []*period) {
	for _, name := range slices.Sorted(maps.Keys(h.nodes)) {
		all = append(all, h.nodes[name].periods(h.Filter.Since)...)
	}
	slices.SortStableFunc(all, func(a, b *period) int { return a.at().Compare(b.at()) })
	return all
}

func (n *node) periods(since time.Time) (periods []*period) {
	type key struct {
		order  int
		seen   record.Seen
		bootID string
	}
	byKey := map[key]*period{}
	for _, l := range n.lines() {
		k := key{n.boot(l.BootID), l.Seen, l.BootID}
		if l.Seen == record.NodeDown {
			if k.order = n.nextReturn(l); k.order >= 0 {
				k.seen, k.bootID = record.NodeBack, n.returns[k.order].BootID
			}
		}
		if k.seen == record.NodeUp && l.TS.Before(since) {
			continue
		}
		if byKey[k] == nil {
			byKey[k] = &period{node: n.name, seen: k.seen, backAt: n.backAt(k.order)}
			periods = append(periods, byKey[k])
		}
		byKey[k].lines = append(byKey[k].lines, l)
	}
	// A reboot is shown whole or not at all.
	return slices.DeleteFunc(periods, func(p *period) bool { return p.at().Before(since) })
}

// lines has each pod once, in the order of time.
func (n *node) lines() (lines []*record.Line) {
	folded := map[record.ID]bool{}
	// Copies of one journal, saved at different times, have the same flood with different counts.
	slices.SortStableFunc(n.floods, func(a, b *record.Line) int { return b.Count - a.Count })
	firsts := map[string]bool{}
	for _, l := range n.floods {
		if !firsts[l.UID] {
			firsts[l.UID], lines = true, append(lines, l)
		}
		for _, id := range l.Folded {
			folded[id] = true
		}
	}
	for _, l := range n.pods {
		if !firsts[l.UID] && (l.Outcome != record.NeverStarted || !folded[l.ID()]) {
			lines = append(lines, l)
		}
	}
	slices.SortFunc(lines, func(a, b *record.Line) int { return cmp.Or(a.TS.Compare(b.TS), cmp.Compare(a.UID, b.UID)) })
	return lines
}

// boot finds the return to Ready that began a boot, or -1.
func (n *node) boot(id string) int {
	return slices.IndexFunc(n.returns, func(r *record.Line) bool { return r.BootID == id })
}

// nextReturn finds the one that followed a pod's end, or -1. It goes by boot IDs where it can, and not by a clock.
func (n *node) nextReturn(l *record.Line) int {
	own := n.boot(l.BootID)
	if own < 0 {
		return slices.IndexFunc(n.returns, func(r *record.Line) bool { return !r.TS.Before(l.TS) })
	}
	for i := own; i < len(n.returns); i++ {
		// Under the same boot ID, the shutdown was cancelled, or the node was still on its way up.
		if r := n.returns[i]; r.BootID != l.BootID || !r.Since.Before(l.TS.Truncate(time.Second)) {
			return i
		}
	}
	return -1
}

// backAt falls back on when the agent saw the return, where the node's own time for it cannot be
// right: its clock was behind, or after a crash and a quick boot Ready kept its old time.
func (n *node) backAt(i int) time.Time {
	switch {
	case i < 0:
		return time.Time{}
	case i > 0 && !n.returns[i].Since.After(n.returns[i-1].Since):
		return n.returns[i].TS
	}
	return n.returns[i].Since
}
