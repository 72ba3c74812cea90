package judge

import (
	"cmp"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
)

// window is what is known of the time between two boots. Each field is worked out once, from those above it.
type window struct {
	before, after *boot
	// agent is the pod of the agent that took the last note, or nil.
	agent   *pod
	anyLost bool
	// wentOnAt is the first sign of service after the agent's last note, or 0. Something was then missed.
	wentOnAt int64
	// shutdown is the shutdown that an agent saw, unless the node went on after it.
	shutdown change
	// watched is true if one watch lasted from before any cordon until the shutdown began, or until the machine stopped under the agent.
	watched bool
	// up is the last sign of service. stop is the first sign of a shutdown from then on, or 0 if there is none.
	up, stop int64
	// cordon is the cordon that still stood when the node went down.
	cordon change
}

func newWindow(before, after *boot, pods []*pod) *window {
	w := &window{before: before, after: after, agent: lastAgent(before, pods)}
	w.anyLost = slices.ContainsFunc(pods, w.lostIt)
	service := w.signsOfService(pods)
	w.wentOnAt = firstFrom(before.lastSign+slack+1, service)
	if w.wentOnAt == 0 {
		w.shutdown = before.shutdown
	}
	w.watched = w.wentOnAt == 0 && (w.watchedTheShutdownBegin() || w.sawTheMachineStop())
	stops := w.signsOfAShutdown(pods)
	w.up = w.lastInService(service, stops)
	w.stop = w.firstSignOfAShutdown(stops)
	w.cordon = w.cordonThatStood()
	return w
}

// underWay is the window of a drain or a shutdown as far as the agents saw it, with no boot after it.
func underWay(b *boot, pods []*pod) *window {
	w := &window{before: b, after: &boot{began: never}, agent: lastAgent(b, pods), shutdown: b.shutdown, cordon: b.cordon}
	w.watched = w.watchedTheShutdownBegin() || (w.shutdown.by == 0 && w.oneWatchLastedUntil(b.lastSign))
	w.up = max(b.began, w.shutdown.after)
	if w.shutdown.by != 0 {
		w.stop = w.firstSignOfAShutdown(w.signsOfAShutdown(pods))
	}
	return w
}

func (w *window) isUnderWay() bool { return w.after.began == never }

func lastAgent(b *boot, pods []*pod) (agent *pod) {
	for _, p := range pods {
		wasThere := p.firstSeen <= b.lastSign && cmp.Or(p.seenOver, never) > b.lastSign
		if p.IsAgent && wasThere {
			agent = p
		}
	}
	return agent
}

// firstFrom is the earliest of some times that is not before another, or 0.
func firstFrom(from int64, times []int64) (first int64) {
	for _, at := range times {
		if at >= from {
			first = min(cmp.Or(first, never), at)
		}
	}
	return first
}

// signsOfService are the times before the boot at which the node became Ready, admitted a pod or started a container.
func (w *window) signsOfService(pods []*pod) []int64 {
	signs := []int64{w.after.readySince}
	for _, p := range pods {
		if p.Reason != "NodeShutdown" { // A kubelet goes on refusing pods until the power is off.
			signs = append(signs, p.admitted)
		}
		for _, c := range p.containers {
			r := c.lastRun(w.after.began)
			if r == nil || r.Start == 0 {
				continue
			}
			signs = append(signs, r.start)
			if r.Lost() {
				signs = append(signs, r.end) // If that is before this boot, another boot found it.
			}
		}
	}
	return slices.DeleteFunc(signs, func(at int64) bool { return at >= w.after.began })
}

// lastInService takes the signs of service, and those of a shutdown.
func (w *window) lastInService(service, stops []int64) int64 {
	b := w.before
	if w.shutdown.by != 0 {
		return max(b.began, w.shutdown.after)
	}
	up := slices.Max(append([]int64{b.began, b.ordinaryAt}, service...))
	// Dead pods can lie through many reboots, and only the last hour's are of this one.
	last := w.after.began
	if len(stops) > 0 {
		last = slices.Max(stops)
	}
	return max(up, last-longestShutdown)
}

// firstSignOfAShutdown needs the pods' signs only where nobody saw how the node went down.
func (w *window) firstSignOfAShutdown(stops []int64) int64 {
	if w.watched || w.sawTheShutdownBegin() {
		return w.shutdown.by
	}
	inThePods := firstFrom(w.up-slack, stops)
	return firstFrom(1, []int64{inThePods, w.shutdown.by})
}

// cordonThatStood is none unless something shows that the node still had it as it went down.
func (w *window) cordonThatStood() change {
	foundAtTheBoot := w.before.shutdown.by == 0 && w.after.first.Cordoned
	if w.watched || w.shutdown.by != 0 || foundAtTheBoot {
		return w.before.cordon
	}
	return change{}
}

func (w *window) signsOfAShutdown(pods []*pod) (signs []int64) {
	for _, p := range pods {
		signs = append(signs, w.signsOfAShutdownIn(p)...)
	}
	return signs
}

// signsOfAShutdownIn are a pod's mark, and the end of each long-running container that was stopped and stayed so.
func (w *window) signsOfAShutdownIn(p *pod) []int64 {
	signs := []int64{p.marked}
	for c := range p.apps {
		r := c.lastRun(w.after.began)
		if !r.exited() || p.RunsOnce || p.deletedBy(r.end) {
			continue
		}
		wasToldTo := p.exitedCleanly(r, true) || (wasKilled(r) && !p.IsAgent)
		if wasToldTo && !r.backedOff && !r.mayNotBeLast {
			signs = append(signs, r.end)
		}
	}
	// A leftover that is still there is likely to be the last reboot's, however long the node was off.
	// A pod that nodesweep never deletes may date from any earlier reboot, so only the last hour before the boot counts.
	since := int64(1)
	if !w.hasNotesBefore() && !p.note.Candidate {
		since = max(since, w.after.began-longestShutdown)
	}
	return slices.DeleteFunc(signs, func(at int64) bool { return at < since || at >= w.after.began })
}

func (w *window) hasNotesBefore() bool { return w.before.id != "" }

// firstBoot is true if the Node was registered in the boot after the window. No reboot led to that.
func (w *window) firstBoot() bool {
	bootedAt := w.after.first.BootedAt
	return !w.hasNotesBefore() && bootedAt != 0 && w.after.first.CreatedAt > bootedAt
}

func (w *window) oneWatchLastedUntil(down int64) bool {
	from := cmp.Or(w.before.cordon.after, down)
	return slices.ContainsFunc(w.before.watches, func(x *watch) bool { return x.from <= from && down <= x.to })
}

// sawTheShutdownBegin is true if its start is known to the second.
func (w *window) sawTheShutdownBegin() bool {
	return w.shutdown.by != 0 && w.shutdown.after == w.shutdown.by
}

func (w *window) watchedTheShutdownBegin() bool {
	return w.sawTheShutdownBegin() && w.oneWatchLastedUntil(w.shutdown.by) && w.before.lastWord != notes.Lost
}

func (w *window) sawTheMachineStop() bool {
	b := w.before
	endedUnwarned := b.shutdown.by == 0 && b.lastWord == notes.Alive
	last := b.lastWatch()
	hadCaughtUp := len(b.watches) == 1 || last.hearsAllNews(b.lastSign)
	watchedToTheEnd := w.oneWatchLastedUntil(b.lastSign) && !last.cutOff && hadCaughtUp
	return endedUnwarned && watchedToTheEnd && w.agentWentWithTheMachine()
}

// agentWentWithTheMachine is false if the agent's pod shows that it died first, or is no longer there to show that it did not.
func (w *window) agentWentWithTheMachine() bool {
	if w.agent == nil {
		return true
	}
	goneAtTheBoot := w.agent.gone != 0 && w.agent.gone <= w.after.listedAt()
	end := w.agent.lastEnd(w.after.began)
	diedFirst := end != 0 && end < w.after.began
	return !goneAtTheBoot && !diedFirst
}

func (w *window) crashed() bool { return w.watched && w.stop == 0 && !w.isUnderWay() }

// lostIt is true of a pod that the runtime found gone at this boot.
func (w *window) lostIt(p *pod) bool {
	for c := range p.apps {
		if r := c.lastRun(w.after.began); r != nil && r.Lost() && r.end >= w.after.began {
			return true
		}
	}
	return false
}

func (w *window) kind() record.Kind {
	switch {
	case w.stop != 0:
		return record.Graceful
	case w.crashed():
		return record.Crash
	case w.anyLost && w.after.first.Talos: // Elsewhere, an orderly reboot with graceful shutdown off loses its pods too.
		return record.Crash
	}
	return record.UnknownKind
}

func (w *window) gap() record.Gap {
	switch {
	case !w.hasNotesBefore():
		return record.NoJournal
	case w.wentOnAt != 0:
		return record.Missed
	case w.watched:
		return ""
	case w.before.lostNotes:
		return record.Dropped
	}
	return record.NoAgent
}

// reboot takes the ends that are its own.
func (w *window) reboot(ends []End, pods []*pod) record.Reboot {
	downAt := cmp.Or(w.before.shutdown.by, w.before.lastSign)
	r := record.Reboot{
		Header:          record.Header{Msg: record.NodeBooted, BootID: w.after.id},
		PreviousBootID:  w.before.id,
		FirstBoot:       w.firstBoot(),
		Kind:            w.kind(),
		Gap:             w.gap(),
		Began:           record.Time(downAt),
		DownAt:          record.Time(downAt),
		DownAtUncertain: downAt != 0 && !w.sawTheShutdownBegin(),
		BootedAt:        record.Time(w.after.bootedAt()),
		BackAt:          record.Time(cmp.Or(w.after.backAt(pods), w.after.bootedAt())),
	}
	for _, end := range ends {
		if end.Drained {
			r.Began = record.Time(w.cordon.after)
		}
		if end.Outcome != record.NeverStarted && !end.Note.Passing {
			r.Ended++
		}
	}
	return r
}
