package simulation

import (
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
)

// checkOutages counts the truth second by second.
func (s *score) checkOutages(ended int, p *group.Period) {
	truth := s.truth.reboots[ended]
	reported := map[string]bool{}
	for _, o := range p.Outages {
		reported[o.Workload] = true
		if o.Uncertain {
			continue
		}
		s.counts[certainOutages]++
		got := int64(o.Down().Seconds())
		want := s.trueOutage(o.Workload, ended, truth.began)
		// Whole seconds cannot tell whether a pod that ended just before the start was the first to be stopped.
		wantIfItWas := s.trueOutage(o.Workload, ended, truth.began-lastMoment)
		if !within(2, got, want) && !within(2, got, wantIfItWas) {
			s.wrong(s.leastWatched(ended, o.Until().Unix()), wrongOutages, "in boot-%d %s was down for %d s, and not %d", ended, o.Workload, want, got)
		} else if got > 2 {
			s.checkParts(ended, o)
		}
	}
	for _, e := range truth.ends {
		workload := e.pod.kind + "/" + e.pod.name
		canBeDown := e.pod.kind == "ReplicaSet" || e.pod.kind == "StatefulSet"
		switch {
		case !canBeDown || reported[workload] || truth.inAHurry || s.trueOutage(workload, ended, truth.began) <= 2:
			continue
		case e.drained && e.pod.evictedBy == "" && !s.replacementWasEverReady(e.pod):
			s.counts[wrongScaledDown]++ // No span shows that pod, and the agents do not see one that is on no node.
		default:
			s.wrong(ended, wrongOutages, "%s was down, and has no row", workload)
		}
	}
}

func (s *score) replacementWasEverReady(p *pod) bool {
	return slices.ContainsFunc(s.truth.spans, func(span trueSpan) bool {
		return span.workload == p.kind+"/"+p.name && span.pod != p.uid && span.from >= p.latest.stopBegan && span.created <= p.latest.ended+10
	})
}

// checkParts is for an outage that had one time with no Ready pod, and one pod that ended it.
func (s *score) checkParts(ended int, o downtime.Outage) {
	at := slices.IndexFunc(o.Steps, func(step downtime.Step) bool { return step.Ready == 0 })
	down, up := o.Steps[at].At.Unix(), o.Steps[at+1].At.Unix()
	var enders, last []trueSpan
	for _, span := range s.truth.spans {
		if span.workload == o.Workload && within(2, span.from, up) {
			enders = append(enders, span)
		}
		if span.workload == o.Workload && span.from < down && span.to >= s.truth.reboots[ended].downAt && span.to <= down+2 {
			last = append(last, span)
		}
	}
	if o.Waiting == nil || len(enders) != 1 || up-down != int64(o.Down().Seconds()) {
		return
	}
	s.counts[outageParts]++
	starting := enders[0].from - max(down, enders[0].started)
	waitedForNode := enders[0].boot > ended
	if !within(2, int64(o.Starting.Seconds()), starting) || *o.Waiting+*o.Starting != o.Down() || *o.WaitedForNode != waitedForNode {
		s.wrong(s.leastWatched(ended, up), wrongParts, "%s took %d s to start, and not %s; waited for its node: %t", o.Workload, starting, o.Starting, waitedForNode)
	}
	if len(last) == 1 && last[0].toldAt != 0 && o.Stopping != nil && !within(2, int64(o.Stopping.Seconds()), last[0].to-last[0].toldAt) {
		s.wrong(ended, wrongParts, "%s was stopping for %d s, and not %s", o.Workload, last[0].to-last[0].toldAt, o.Stopping)
	}
}

// leastWatched is for an outage that may last through later reboots. It is the first of them that was not watched, or else its own.
func (s *score) leastWatched(ended int, until int64) int {
	for later := ended; later <= rebootsInALife && s.truth.reboots[later].began <= until; later++ {
		if !s.wasWatched(later) {
			return later
		}
	}
	return ended
}

// trueOutage is the seconds with no Ready pod, from the workload's first loss in the reboot until it has as many as before.
func (w *world) trueOutage(workload string, boot int, began int64) (seconds int64) {
	var losses []int64
	for _, s := range w.truth.spans {
		if s.workload == workload && s.boot == boot && s.to >= began {
			losses = append(losses, s.to)
		}
	}
	if len(losses) == 0 {
		return 0
	}
	first, last := slices.Min(losses), slices.Max(losses)
	before := max(1, min(w.truth.readyAt(workload, began-1), w.truth.readyAt(workload, first-1)))
	for second := first; second < w.now; second++ {
		ready := w.truth.readyAt(workload, second)
		if ready >= before && second >= last {
			break
		}
		if ready == 0 {
			seconds++
		}
	}
	return seconds
}
