package judge

import (
	"cmp"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// In seconds.
const (
	// markTime is the most from a pod's last exit to the mark that a shutdown leaves on it.
	markTime = 10
	// admissionTime is the most that a kubelet takes to refuse a new pod.
	admissionTime = 60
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
	// Reboot is the boot ID that its reboot led to, once there is one.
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

// ends are those of the pods that belong to the window.
func (w *window) ends(pods []*pod) (ends []End) {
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
	if w.cordon.by == 0 || p.deleted == 0 {
		return false
	}
	cordoned := w.cordon.by
	if p.evicted { // Where the cordon itself was not seen, only an eviction shows that it had come.
		cordoned = w.cordon.after
	}
	down := cmp.Or(w.stop, w.before.lastSign)
	underTheCordon := p.deleted >= cordoned-slack && p.deleted <= down // News of a deletion can outrun that of the cordon.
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
	case w.isUnderWay() || (w.outlasted(p) && !end.Final):
		end.Seen = record.NodeDown
	default:
		end.Seen = record.NodeBack
		end.BootID = w.after.id
	}
	w.timeTheStop(p, &end)
	return end
}

// outcome takes a container's last run before the boot, or nil.
func (w *window) outcome(p *pod, c *container, r *run) record.Outcome {
	switch {
	case p.neverRan(c, r, w.watched):
		return record.NeverStarted
	case !w.isOfTheBootThatEnded(r):
		return record.Unknown
	case !r.exited() && w.outlasted(p):
		return record.Killed
	case r.Lost() || (!r.exited() && w.crashed()):
		return record.Lost
	case !r.exited():
		return record.Unknown
	case r.backedOff:
		return record.AlreadyFailing
	case r.mayNotBeLast && !w.watched:
		return record.Unknown
	case p.exitedCleanly(r, true) && (w.watched || r.end >= w.up-slack || w.drained(p)):
		return record.Clean
	case w.stopped(p, r):
		return p.byItsExit(r, true)
	case w.watched:
		return record.AlreadyFailing
	}
	return record.Unknown
}

func (w *window) isOfTheBootThatEnded(r *run) bool {
	if r == nil || r.start < w.before.began {
		return false
	}
	foundByAnEarlierBoot := r.Lost() && r.end < w.after.began
	return !foundByAnEarlierBoot
}

// stopped is true if the drain or the shutdown is known to have ended a run.
func (w *window) stopped(p *pod, r *run) bool {
	if w.drained(p) {
		return r.end >= p.deleted-slack
	}
	if w.stop == 0 {
		return false
	}
	markedInThisShutdown := p.marked >= w.stop && p.marked < w.after.began
	markedAsItEnded := markedInThisShutdown && p.lastEnd(w.after.began) >= p.marked-markTime
	switch {
	case markedAsItEnded:
		return r.end >= min(w.up, w.stop)-slack
	case p.endsByItself():
		return r.end >= w.stop // It can fail at any time, so it gets no slack.
	}
	return r.end >= w.stop-slack
}

// outlasted is true of a Terminating pod that still ran when the shutdown stopped a critical agent, which comes after the ordinary pods' time.
// Its end will never show, as the kubelet removes it right after the boot.
func (w *window) outlasted(p *pod) bool {
	b := w.before
	if !w.watched || w.stop == 0 || w.agent == nil {
		return false
	}
	stoppedWhileConnected := b.lastWord == notes.Stopped && !b.lastWatch().cutOff
	stoppedLast := w.agent.Critical && !w.agent.deletedBy(b.lastSign)
	stillStopping := p.deletedBy(b.lastSign) && p.over() > b.lastSign
	return stoppedWhileConnected && stoppedLast && stillStopping && !p.Critical
}

// timeTheStop says how long a pod took to stop, where the start of that was seen, and whose time a killed one used up.
func (w *window) timeTheStop(p *pod, end *End) {
	if end.Outcome != record.Clean && !end.Outcome.Unclean() {
		return
	}
	exit := p.lastEnd(w.after.began)
	if exit == 0 || exit >= w.after.began {
		hadTimeLeft := p.deleted+p.deletionGrace > w.before.lastSign+2*slack
		if w.outlasted(p) && hadTimeLeft {
			end.Limit = record.NodeLimit
		}
		return
	}

	began, given := w.stop, p.grace()
	sawTheShutdownBegin := w.before.shutdown.by != 0 && w.up == w.stop && w.wentOnAt == 0
	switch {
	case p.deletionGrace > 0 && p.deleted <= cmp.Or(w.stop, exit):
		began, given = p.deleted, p.deletionGrace
	case !sawTheShutdownBegin || p.Critical: // A critical pod's stop begins when the others have ended, which nothing reports.
		return
	}
	end.timed = true
	end.stopSeconds = max(0, exit-began)
	if end.Outcome == record.Killed {
		w.nameTheLimit(p, end, given)
	}
}

func (w *window) nameTheLimit(p *pod, end *End, given int64) {
	const shortestDeadline = 2
	usedItUp := end.stopSeconds >= given-1 // All are whole seconds.
	switch {
	case end.stopSeconds < shortestDeadline:
		end.Outcome = record.Failed
	case usedItUp && given != p.grace():
		end.Limit = record.DrainLimit
		end.drainSeconds = given
	case usedItUp:
		end.Limit = record.PodLimit
	case w.stop != 0:
		end.Limit = record.NodeLimit
	}
}

// endByItself is for a pod that no window accounts for, so that only its own status speaks.
func (p *pod) endByItself() End {
	wasTold := p.marked != 0 || p.deleted != 0
	endedWellBeforeItsMark := p.lastEnd(never) != 0 && p.lastEnd(never) < p.marked-markTime
	end := p.worst(never, func(c *container, r *run) record.Outcome {
		switch {
		case p.neverRan(c, r, false):
			return record.NeverStarted
		case r != nil && r.Lost():
			return record.Lost
		case !r.exited():
			return record.Unknown
		case r.backedOff:
			return record.AlreadyFailing
		case r.mayNotBeLast:
			return record.Unknown
		case endedWellBeforeItsMark && !p.exitedCleanly(r, true):
			return record.AlreadyFailing
		}
		return p.byItsExit(r, wasTold)
	})
	end.Seen = record.NodeUp
	return end
}

// worst gives a pod the worst outcome of its app containers' last runs before some time. Sidecars get 2 s after the app, so their codes say nothing.
func (p *pod) worst(before int64, outcomeOf func(*container, *run) record.Outcome) End {
	end := End{Note: p.note, Deleted: p.deleted != 0, runs: make([]endedRun, len(p.Containers))}
	end.Final = p.Terminated() && !p.ranSince(before)
	for i, shown := range p.Containers {
		c := p.container(shown.Name)
		r := c.lastRun(before)
		end.runs[i] = endedRunOf(r)
		if r.exited() {
			end.exits++
		}
		if shown.Role != nodewatch.App {
			continue
		}
		if outcome := outcomeOf(c, r); end.Outcome == "" || outcome.Rank() < end.Outcome.Rank() {
			end.Outcome = outcome
			end.culprit = i
		}
	}
	end.Outcome = cmp.Or(end.Outcome, record.Unknown)
	return end
}

// neverRan takes a container's last run, or nil, and whether any run would have been seen.
func (p *pod) neverRan(c *container, r *run, watched bool) bool {
	switch {
	case r != nil:
		return r.Reason == "StartError"
	case c.ranUntimed:
		return false
	}
	// A pod that is refused at a boot loses its containers' statuses, and keeps the time of its admission.
	refusedAtOnce := p.refused != 0 && (p.Reason == "NodeShutdown" || p.refused-max(p.admitted, p.CreatedAt) <= admissionTime)
	stillShowsThat := c.awaitedItsFirstRun && (p.gone == 0 || p.Terminated())
	return watched || refusedAtOnce || stillShowsThat || p.failedToInitialize()
}

func (p *pod) failedToInitialize() bool {
	return p.Terminated() && slices.ContainsFunc(p.Containers, func(c nodewatch.Container) bool {
		return c.Role == nodewatch.Init && c.Now.HasEnd() && c.Now.Code != 0
	})
}

// byItsExit takes a run that has exited, and whether it was told to stop.
func (p *pod) byItsExit(r *run, wasTold bool) record.Outcome {
	switch {
	case p.exitedCleanly(r, wasTold):
		return record.Clean
	case ranOutOfMemory(r):
		return record.OOMKilled
	case wasKilled(r):
		return record.Killed
	}
	return record.Failed
}

func (p *pod) exitedCleanly(r *run, wasTold bool) bool {
	usual := r.Code == 0 || r.Code == record.SIGTERM
	if ranOutOfMemory(r) {
		// containerd keeps the reason after any child's OOM, though the container itself lives on until it is stopped.
		return usual && wasTold
	}
	return usual || r.Code == record.SIGINT || slices.Contains(p.note.Harmless, r.Code)
}

func ranOutOfMemory(r *run) bool { return r.Reason == "OOMKilled" }

func wasKilled(r *run) bool { return r.Code == record.SIGKILL && !ranOutOfMemory(r) }
