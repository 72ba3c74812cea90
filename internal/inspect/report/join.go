package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
)

// Join groups the records of saved files, and picks what is shown. It is called once, when all has been read.
func (s *Sources) Join() *History {
	h := s.JoinAt(time.Time{}, downtime.Cluster{})
	h.fromJournalsOf = slices.Compact(slices.Sorted(slices.Values(s.savedFrom)))
	if !s.anySaved {
		h.fromJournalsOf = s.records.Nodes()
	}
	return h
}

// JoinAt is Join with the present time, and what the controllers say then.
func (s *Sources) JoinAt(now time.Time, cluster downtime.Cluster) *History {
	h := s.pick(s.records.TakePeriods())
	cluster.SomeUnread = len(s.notRead) > 0 || len(s.unread) > 0
	s.records.Measure(h.Periods, cluster, now)
	return s.narrow(h)
}

// pick goes by when and where each period was.
func (s *Sources) pick(periods []*group.Period) *History {
	h := &History{Filter: s.filter, latest: latestOf(periods), anyRecords: len(periods) > 0 || len(s.records.Nodes()) > 0}
	for _, p := range periods {
		h.Filter.dropOldPods(p)
		if h.Filter.picksTime(p, h.latest[p.Node]) {
			h.Periods = append(h.Periods, p)
		}
	}
	slices.SortStableFunc(h.Periods, func(a, b *group.Period) int { return a.At.Compare(b.At) })
	return h
}

// narrow goes by their pods, once they have been measured.
func (s *Sources) narrow(h *History) *History {
	for _, p := range h.Periods {
		h.lacks.add(p)
		h.Filter.narrow(p)
	}
	h.Periods = slices.DeleteFunc(h.Periods, func(p *group.Period) bool { return len(p.Pods)+len(p.Outages) == 0 && h.Filter.needsAPod(p) })
	h.downNodes = s.downNodes()
	h.lacks.noJournal = s.nodesWithNoJournal()

	h.lacks.unknownNamespace = h.Filter.Namespace != "" && !s.namespaces[h.Filter.Namespace]
	h.lacks.unknownNode = h.Filter.Node != "" && !slices.Contains(s.records.Nodes(), h.Filter.Node)
	h.unrecorded = s.unrecordedDeletes()
	s.noteBeginnings()
	h.Notes = slices.Compact(slices.Sorted(slices.Values(s.notes)))
	h.NotRead = slices.SortedStableFunc(slices.Values(s.notRead), func(a, b NotRead) int { return cmp.Compare(a.Node, b.Node) })
	return h
}

// nodesWithNoJournal are those that the filter picks, and of which only a log was read.
func (s *Sources) nodesWithNoJournal() (names []string) {
	for name := range s.logsFrom {
		if !s.records.HasSpans(name) {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(names))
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
