package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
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
	// earlierOutage is of the one before that.
	earlierOutage downtime.Outage
	// lastStop is the worst pod of the last reboot in which one was seen to stop. A crash does not show whether that has been mended.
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
	switch {
	case t.outage.HasFigure():
		t.outages = append(t.outages, t.outage)
	case !p.Measured || t.outage.NoFigure != "":
		t.unmeasured++
	}
	wellSeen := p.Gap == "" && p.Measured && !t.outage.Uncertain
	if !wellSeen || worst.Outcome != record.Clean {
		t.notAllSeen = true
	}
}

func (t *tally) down() time.Duration { return downtime.TotalDown(t.outages) }

func (t *tally) wasInTrouble() bool {
	return t.unclean > 0 || slices.ContainsFunc(t.outages, downtime.Outage.FellBelowHalf)
}

func (t *tally) uncertain() bool {
	return slices.ContainsFunc(t.outages, func(o downtime.Outage) bool { return o.Uncertain && (o.Down() > 0 || t.down() == 0) })
}

// rank goes by the last time first, so that a workload which was mended moves down. The worse has the higher numbers.
func (t *tally) rank() []int64 {
	count := map[bool]int64{true: 1}
	return []int64{int64(t.outage.Down()), count[t.outage.FellBelowHalf()], count[isUnclean(t.worst)], int64(t.down()), int64(t.unclean)}
}

// tallies has the worst first.
func (s Summary) tallies() []*tally {
	byKey := map[workload.Key]*tally{}
	for _, p := range s.reboots() {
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

// worstOfEach has a pod for each workload of a reboot. One that has only an outage on record gets one whose end is unknown.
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
