package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Join has the facts of saved files judged, and picks what is shown. It is called once, when all has been read.
func (s *Sources) Join() *History { return s.join(nil, time.Time{}) }

// join takes any spans that the live cluster adds, and its time.
func (s *Sources) join(spans []reboot.Span, now time.Time) *History {
	periods := withSaved(s.facts.Periods(append(spans, s.unseen...), now), s.saved)

	h := &History{Filter: s.filter, latest: latestOf(periods), anyFacts: len(periods) > 0 || len(s.facts.Nodes()) > 0}
	for _, p := range periods {
		h.Filter.narrow(p)
		if h.Filter.picksPeriod(p, p == h.latest[p.Node]) {
			h.Periods = append(h.Periods, p)
		}
		if p.Gap != "" && h.Filter.picksTime(p, p == h.latest[p.Node]) {
			h.incomplete++
		}
	}
	oldestFirst(h.Periods)
	h.downNodes = s.downNodes()

	s.noteBeginnings()
	if fromFiles := len(s.nodes) == 0; fromFiles && len(s.saved) == 0 && h.HasOutage() {
		s.note("outages count only the pods on %s, so give the journal of every node", printable.FewAnd(s.facts.Nodes()))
	}
	h.Notes = slices.Compact(slices.Sorted(slices.Values(s.notes)))
	h.NotRead = slices.SortedStableFunc(slices.Values(s.notRead), func(a, b NotRead) int { return cmp.Compare(a.Node, b.Node) })
	return h
}

func oldestFirst(periods []*reboot.Period) {
	slices.SortStableFunc(periods, func(a, b *reboot.Period) int { return a.At.Compare(b.At) })
}

func latestOf(periods []*reboot.Period) map[string]*reboot.Period {
	latest := map[string]*reboot.Period{}
	for _, p := range periods {
		if p.When == reboot.Reboot || p.When == reboot.Down {
			latest[p.Node] = p
		}
	}
	return latest
}

type periodKey struct {
	node, bootID string
	when         reboot.When
}

func keyOfPeriod(p *reboot.Period) periodKey { return periodKey{p.Node, p.BootID, p.When} }

// withSaved adds the periods of saved histories. One that is known already keeps its judgement, and gains the pods and outages that it lacks.
func withSaved(periods, saved []*reboot.Period) []*reboot.Period {
	if len(saved) == 0 {
		return periods
	}
	all := slices.Concat(periods, saved)
	dropRepeatedPods(all)
	var merged []*reboot.Period
	known := map[periodKey]*reboot.Period{}
	for _, p := range all {
		first := known[keyOfPeriod(p)]
		switch {
		case first != nil:
			addTo(first, p)
		case p.When == reboot.Reboot || len(p.Pods) > 0:
			known[keyOfPeriod(p)] = p
			merged = append(merged, p)
		}
	}
	oldestFirst(merged)
	return merged
}

// dropRepeatedPods keeps one end of each terminated pod, since a pod terminates once. A source that knew of its reboot has the better one.
func dropRepeatedPods(periods []*reboot.Period) {
	var reboots, others []*reboot.Period
	for _, p := range periods {
		if p.When == reboot.Reboot {
			reboots = append(reboots, p)
		} else {
			others = append(others, p)
		}
	}
	terminated := map[string]bool{} // by UID
	for _, p := range slices.Concat(reboots, others) {
		p.Pods = slices.DeleteFunc(p.Pods, func(l *record.Line) bool { return l.Terminated() && terminated[l.UID] })
		noteTerminated(terminated, p.Pods)
	}
}

func noteTerminated(terminated map[string]bool, pods []*record.Line) {
	for _, l := range pods {
		if l.Terminated() {
			terminated[l.UID] = true
		}
	}
}

func addTo(p, more *reboot.Period) {
	has := map[string]bool{}
	for _, l := range p.Pods {
		has[l.UID] = true
	}
	for _, l := range more.Pods {
		if !has[l.UID] {
			p.Pods = append(p.Pods, l)
		}
	}
	for _, o := range more.Outages {
		if _, found := outageOf(p, keyOfOutage(o)); !found {
			p.Outages = append(p.Outages, o)
		}
	}
}
