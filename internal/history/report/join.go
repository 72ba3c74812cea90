package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Join groups the records of saved files, and picks what is shown. It is called once, when all has been read.
func (s *Sources) Join() *History { return s.join(nil, time.Time{}) }

// join takes any spans that the live cluster adds, and its time.
func (s *Sources) join(spans []downtime.Span, now time.Time) *History {
	periods := s.records.Periods(append(spans, s.unseen...), now)

	h := &History{Filter: s.filter, latest: latestOf(periods), anyRecords: len(periods) > 0 || len(s.records.Nodes()) > 0}
	for _, p := range periods {
		h.Filter.narrow(p)
		if h.Filter.picksPeriod(p, p == h.latest[p.Node]) {
			h.Periods = append(h.Periods, p)
		}
		if p.Gap != "" && h.Filter.picksTime(p, p == h.latest[p.Node]) {
			h.incomplete++
		}
	}
	h.downNodes = s.downNodes()

	s.noteBeginnings()
	if fromFiles := len(s.nodes) == 0; fromFiles && !s.anySaved && h.HasOutage() {
		s.note("outages count only the pods on %s, so give the journal of every node", printable.FewAnd(s.records.Nodes()))
	}
	h.Notes = slices.Compact(slices.Sorted(slices.Values(s.notes)))
	h.NotRead = slices.SortedStableFunc(slices.Values(s.notRead), func(a, b NotRead) int { return cmp.Compare(a.Node, b.Node) })
	return h
}

func latestOf(periods []*group.Period) map[string]*group.Period {
	latest := map[string]*group.Period{}
	for _, p := range periods {
		if p.When == group.Reboot || p.When == group.Down {
			latest[p.Node] = p
		}
	}
	return latest
}
