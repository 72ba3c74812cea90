package follow

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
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

func (s *span) forOutages(t *workloadState, oldBootID string) reboot.Span {
	out := reboot.Span{Node: s.node, Span: record.Span{Namespace: t.Namespace, Workload: t.Workload, Pod: record.IDOf(s.uid), From: s.from}}
	out.To, out.EndUnseen = s.end()
	out.UntilDown = !s.downAt.IsZero()
	if !s.afterBoot {
		out.BootID = oldBootID
	}
	return out
}
