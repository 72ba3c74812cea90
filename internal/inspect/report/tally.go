package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// tally is how one workload took the reboots that ended a pod of it.
type tally struct {
	workload.Key
	reboots, unclean int
	outages          []downtime.Outage // those that have a figure
	// unmeasured counts the reboots that might have had one, and that its total leaves out.
	unmeasured int
	// notAllSeen is true if any of its pods was not seen to stop, or any outage may be missing.
	notAllSeen bool

	// Of the last of them.
	worst  *record.Pod
	outage downtime.Outage
	kind   record.Kind // A drain counts as graceful, whatever came after it.
	// earlierOutage is the workload's outage in the reboot before.
	earlierOutage downtime.Outage
	// lastStop is the worst pod of the last reboot in which a pod was seen to stop. A crash does not show whether the workload has been mended.
	lastStop record.Pod
}

func (t *tally) add(p *group.Period, worst *record.Pod) {
	t.reboots++
	if isUnclean(worst) {
		t.unclean++
	}
	t.worst = worst
	if isUnclean(worst) || worst.Outcome == record.Clean {
		t.lastStop = *worst
	}
	t.earlierOutage = t.outage
	t.outage, _ = p.OutageOf(t.Namespace, t.Workload)
	t.kind = p.Kind
	if p.Drained {
		t.kind = record.Graceful
	}
	switch {
	case t.outage.HasFigure():
		t.outages = append(t.outages, t.outage)
	case p.When == group.Earlier: // Its outage runs on into that of the reboot which found its pods.
	case !p.Measured || t.outage.NoLongerWanted:
		t.unmeasured++
	}
	wellSeen := p.Gap == "" && p.Measured
	if !wellSeen || worst.Outcome != record.Clean {
		t.notAllSeen = true
	}
}

func (t *tally) down() downtime.Bounds { return downtime.TotalDown(t.outages) }

func (t *tally) wasInTrouble() bool {
	return t.unclean > 0 || t.down().Most > 0 || slices.ContainsFunc(t.outages, downtime.Outage.FellBelowHalf)
}

// rank goes by the last time first, so that a workload which was mended moves down. What only may have happened comes last. The worse has the higher numbers.
func (t *tally) rank() []int64 {
	last := t.outage.Down()
	total := t.down()
	return []int64{
		int64(last.Least), oneIf(t.outage.FellBelowHalf()), oneIf(isUnclean(t.worst)),
		int64(total.Least), int64(t.unclean),
		int64(last.Most), int64(total.Most),
	}
}

// tallies has the worst first.
func (s Summary) tallies() []*tally {
	byKey := map[workload.Key]*tally{}
	for _, p := range s.Periods {
		if p.When == group.Up {
			continue
		}
		for key, worst := range worstOfEach(p) {
			if byKey[key] == nil {
				byKey[key] = &tally{Key: key}
			}
			byKey[key].add(p, worst)
		}
	}
	ranks := map[*tally][]int64{}
	for _, t := range byKey {
		ranks[t] = t.rank()
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b *tally) int {
		return cmp.Or(slices.Compare(ranks[b], ranks[a]), a.Compare(b.Key))
	})
}

// worstOfEach has a pod for each workload of a reboot. A workload with only an outage on record gets a placeholder, whose outcome is unknown.
func worstOfEach(p *group.Period) map[workload.Key]*record.Pod {
	worst := map[workload.Key]*record.Pod{}
	for _, l := range p.Pods {
		held := worst[keyOf(l)]
		if held == nil || l.Outcome.Rank() < held.Outcome.Rank() {
			worst[keyOf(l)] = l
		}
	}
	for _, o := range p.Outages {
		if worst[keyOfOutage(o)] == nil {
			worst[keyOfOutage(o)] = &record.Pod{Outcome: record.Unknown}
		}
	}
	return worst
}
