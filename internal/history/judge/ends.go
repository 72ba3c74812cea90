package judge

import (
	"cmp"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
)

// End is how one pod ended in one boot. A pod that restarts in place has an end in each.
type End struct {
	Verdict
	// Note is the pod's last.
	Note *notes.Note
	// Settled is true if it was over before the notes begin. It has its record, and this knows less than that.
	Settled bool
	// Deleted is true if its deletion began while it ran.
	Deleted bool
	// Reboot is the boot ID that its reboot led to, once the node has booted. If no agent ran in that boot, it is the next boot that had an agent.
	Reboot string

	runs []endedRun // for each of the note's containers
}

// Verdict is all of an end that its record shows, and that late news can change.
type Verdict struct {
	// EndedIn is a boot ID, or empty where no notes of that boot are known.
	EndedIn string
	// BootID is its record's.
	BootID string
	Seen   record.Seen
	// Final is false of a pod that restarted in place, or whose end was never posted.
	Final            bool
	Drained, Earlier bool
	Outcome          record.Outcome
	Limit            record.Limit

	timed                     bool
	stopSeconds, drainSeconds int64
	culprit, exits            int
}

// OfAReboot is true if a shutdown, a crash or a drain ended it.
func (v *Verdict) OfAReboot() bool { return v.Seen != record.NodeUp || v.Drained }

// claimEnds returns the ends of the pods that belong to the window, and marks each pod that is then over as accounted for.
// Call it on the windows in the order of time, so that no later window claims the same end.
func (w *window) claimEnds(pods []*pod) (ends []End) {
	for _, p := range pods {
		if !w.ended(p) {
			continue
		}
		end := w.endOf(p)
		switch {
		case p.IsAgent && end.Outcome == record.Unknown:
			continue // An agent cannot see its own end.
		case end.Outcome == record.NeverStarted && !w.isItsLast(p):
			continue // It was waiting to start, and still is.
		}
		p.accountedFor = w.isItsLast(p)
		ends = append(ends, end)
	}
	return ends
}

// ended is true of a pod that was there before the boot, and either was drained or was not over while the node was in service.
func (w *window) ended(p *pod) bool {
	over := p.over()
	switch {
	case !p.wasThereBefore(w.after):
		return false
	case p.accountedFor && p.seenOver <= w.before.listedAt(): // The boot before found it dead.
		return false
	case w.isUnderWay() && !w.sawItEnd(p) && !w.outlasted(p):
		return false
	case w.drained(p):
		return true
	case w.isUnderWay() && w.stop == 0:
		return false
	}
	endedAsItBegan := w.stop != 0 && over >= w.up-slack
	mayBeByIt := over == p.marked || (!w.watched && !w.sawItEnd(p))
	return over > w.up || (endedAsItBegan && mayBeByIt)
}

func (w *window) sawItEnd(p *pod) bool { return p.seenOver != 0 && p.seenOver <= w.before.lastSign }

// isItsLast is true of a pod that is over, and did not run again after the boot.
func (w *window) isItsLast(p *pod) bool { return p.over() != never && !p.ranSince(w.after.began) }

// drained is true of a pod whose deletion began on the cordoned node, before any shutdown.
func (w *window) drained(p *pod) bool {
	if w.cordon.by == 0 {
		return false
	}
	cordoned := w.cordon.by
	if p.evicted { // Where the cordon itself was not seen, only an eviction shows that it had come.
		cordoned = w.cordon.after
	}
	down := cmp.Or(w.stop, w.before.lastSign)
	underTheCordon := p.deleted >= cordoned-slack && p.deleted <= down // News of a deletion can outrun news of the cordon.
	return underTheCordon && p.over() >= p.deleted
}

func (w *window) endOf(p *pod) End {
	end := p.worst(w.after.began, func(c *container, r *run) record.Outcome { return w.outcome(p, c, r) })
	end.EndedIn = w.before.id
	end.Reboot = w.after.id
	end.Drained = w.drained(p)
	end.BootID = w.before.id
	switch {
	case w.sawItEnd(p) && end.Drained && p.over() < cmp.Or(w.stop, never):
		end.Seen = record.NodeUp
	case w.before.shutdown.by != 0 && w.sawItEnd(p):
		end.Seen = record.NodeDown
	case w.outlasted(p):
		end.Seen = record.NodeDown
	default:
		end.Seen = record.NodeBack
		end.BootID = w.after.id
	}
	w.timeTheStop(p, &end)
	return end
}
