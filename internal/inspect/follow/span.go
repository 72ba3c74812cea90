package follow

import (
	"cmp"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// span is a time for which a pod was seen Ready.
type span struct {
	uid, node string
	// readySince is the pod's own account of its start, by its node's clock. It tells one span from the next.
	readySince int64
	// isNew is false of one that was open before the reboot.
	isNew, afterBoot bool
	from, seenEnd    time.Time

	// Where its end did not show as it happened, that came between downAt and seenEnd. The pod may yet say when.
	downAt   time.Time
	exitedAt int64
}

// lasted is true if it is an old one, or stayed open for some time.
func (s *span) lasted(steady time.Duration, now time.Time) bool {
	end := s.seenEnd
	if end.IsZero() {
		end = now
	}
	return !s.isNew || end.Sub(s.from) >= steady
}

func (s *span) end() (_ time.Time, unseen bool) {
	const rounding = 2 * time.Second // A pod's times are whole seconds.
	if s.downAt.IsZero() {
		return s.seenEnd, false
	}
	exit := time.Unix(s.exitedAt, 0)
	// The node's clock may be wrong.
	credible := !exit.Before(s.downAt.Add(-rounding)) && !exit.After(s.seenEnd)
	if credible {
		return exit, false
	}
	return s.downAt, true
}

func firstExit(p *workload.Pod, runningAt int64) (first int64) {
	for _, c := range p.State.Containers {
		for _, r := range []*nodewatch.Run{c.Now, c.Last} {
			exited := c.Role == nodewatch.App && r.HasEnd() && !r.Lost()
			if exited && r.Start <= runningAt && runningAt <= r.End {
				first = min(cmp.Or(first, r.End), r.End)
			}
		}
	}
	return first
}

func (s *span) forOutages(t *workloadState, oldBootID string) downtime.Span {
	out := downtime.Span{Node: s.node, Stretch: record.Stretch{Namespace: t.Namespace, Workload: t.Workload, Pod: record.IDOf(s.uid), From: s.from}}
	out.To, out.EndUnseen = s.end()
	out.UntilDown = !s.downAt.IsZero()
	if !s.afterBoot {
		out.BootID = oldBootID
	}
	return out
}
