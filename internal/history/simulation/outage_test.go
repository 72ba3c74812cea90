package simulation

import (
	"slices"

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
		}
	}
	for _, e := range truth.ends {
		workload := e.pod.kind + "/" + e.pod.name
		canBeDown := e.pod.kind == "ReplicaSet" || e.pod.kind == "StatefulSet"
		if canBeDown && !reported[workload] && !truth.inAHurry && s.trueOutage(workload, ended, truth.began) > 2 {
			s.wrong(ended, wrongOutages, "%s was down, and has no row", workload)
		}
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
