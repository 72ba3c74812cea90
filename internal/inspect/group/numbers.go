package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// numbers are those of one node's lines, by the journal's file.
type numbers map[string][]run

// run is lines with no number missing between them.
type run struct {
	first, last int64
	from, to    time.Time
}

// loss is a time in which lines were written that are not there.
type loss struct{ from, to time.Time }

func (n numbers) add(l record.Line) {
	h := l.Head()
	if heartbeat, isOne := l.(*record.Heartbeat); isOne {
		// It stands where the next line would, with no number of its own.
		for file, last := range heartbeat.Last {
			n[file] = append(n[file], run{first: last + 1, last: last, from: h.TS, to: h.TS})
		}
	}
	if h.Number == 0 {
		return
	}
	runs := n[h.File]
	if last := len(runs) - 1; last >= 0 && runs[last].last+1 == h.Number {
		runs[last].last = h.Number
		runs[last].to = h.TS
		return
	}
	n[h.File] = append(runs, run{first: h.Number, last: h.Number, from: h.TS, to: h.TS})
}

// lost leaves out the lines before the first that is there, since the oldest go to make room.
func (n numbers) lost(file string) (losses []loss) {
	runs := slices.SortedFunc(slices.Values(n[file]), func(a, b run) int {
		return cmp.Or(cmp.Compare(a.first, b.first), a.from.Compare(b.from))
	})
	var before *run
	for _, r := range runs {
		if before != nil && r.first > before.last+1 && !r.from.Before(before.to) {
			losses = append(losses, loss{before.to, r.from})
		}
		if before == nil || cmp.Or(cmp.Compare(r.last, before.last), r.to.Compare(before.to)) > 0 {
			before = &r
		}
	}
	return losses
}

// pushedOutUntil is the time of a file's first line, unless that is the first that it ever had.
func (n numbers) pushedOutUntil(file string) time.Time {
	if len(n[file]) == 0 {
		return time.Time{}
	}
	oldest := slices.MinFunc(n[file], func(a, b run) int { return cmp.Compare(a.first, b.first) })
	if oldest.first == 1 {
		return time.Time{}
	}
	return oldest.from
}

// allowFor takes away the claim of a reboot to be complete, if any of the lines that are lost may be its own.
func (p *Period) allowFor(losses []loss) {
	mayBeItsOwn := func(l loss) bool {
		return !l.to.Before(cmp.Or(p.Began, p.At)) && !l.from.After(p.At.Add(record.LateNews))
	}
	if p.When == Reboot && p.Gap == "" && slices.ContainsFunc(losses, mayBeItsOwn) {
		p.Gap = record.Dropped
	}
}
