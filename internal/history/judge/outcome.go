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
	case p.exitedCleanly(r, true) && w.mayHaveStopped(r):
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

// mayHaveStopped is false of a run that ended while the node was in service, if nobody watched what became of its pod after that.
func (w *window) mayHaveStopped(r *run) bool {
	return w.watched || r.end >= w.up-slack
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
	stoppedAfterIt := w.agent.Critical && !p.Critical && !w.agent.deletedBy(b.lastSign)
	stillStopping := p.deletedBy(b.lastSign) && p.over() > b.lastSign
	return stoppedWhileConnected && stoppedAfterIt && stillStopping
}

// timeTheStop says how long a pod took to stop, if the start of its stop was seen, and whose time a killed pod used up.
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

	began := w.stop
	given := p.grace()
	switch {
	case p.deletionGrace > 0 && p.deleted <= cmp.Or(w.stop, exit):
		began = p.deleted
		given = p.deletionGrace
	case !w.sawTheShutdownBegin() || p.Critical: // A critical pod's stop begins when the others have ended, which nothing reports.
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
	stillWaits := c.awaitedItsFirstRun && (p.gone == 0 || p.Terminated())
	itsStatusSaysSo := refusedAtOnce || stillWaits || p.failedToInitialize()
	return watched || itsStatusSaysSo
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
