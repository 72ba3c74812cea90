package judge

import (
	"cmp"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
)

// longestShutdown is more seconds than any takes.
const longestShutdown = 3600

// window is what is known of the time between two boots.
type window struct {
	before, after *boot
	// up is the last sign of service. stop is the first sign of a shutdown from then on, or 0 if there is none.
	up, stop int64
	// wentOnAt is the first sign of service after the agent's last note, or 0. Something was then missed.
	wentOnAt int64
	// cordon is the one that still stood.
	cordon change
	// watched is true if one watch lasted from before any cordon until the shutdown began, or until the machine stopped under the agent.
	watched bool
	// agent is the pod of the one that took the last note, or nil.
	agent   *pod
	anyLost bool
}

func newWindow(before, after *boot, pods []*pod) *window {
	w := &window{before: before, after: after, cordon: before.cordon, agent: lastAgent(before, pods)}
	w.anyLost = slices.ContainsFunc(pods, w.lostIt)
	w.startFromWhatWasSeen()
	w.addSignsOfService(pods)
	w.watched = w.wentOnAt == 0 && (w.sawTheShutdownBegin() || w.sawTheMachineStop())
	if w.crashed() {
		w.up = before.lastSign
	}
	if w.watched {
		return w
	}
	w.addSignsOfAShutdown(pods)
	seenToStand := before.shutdown.by != 0 || after.first.Cordoned
	ofAnEarlierShutdown := before.shutdown.by != 0 && w.wentOnAt != 0
	if !seenToStand || ofAnEarlierShutdown {
		w.cordon = change{}
	}
	return w
}

// underWay is the window of a drain or a shutdown as far as the agents saw it, with no boot after it.
func underWay(b *boot, pods []*pod) *window {
	w := &window{before: b, after: &boot{began: never}, cordon: b.cordon, agent: lastAgent(b, pods)}
	w.startFromWhatWasSeen()
	w.watched = w.sawTheShutdownBegin() || (w.stop == 0 && w.oneWatchLastedUntil(b.lastSign))
	if w.stop != 0 && !w.watched {
		w.addSignsOfAShutdown(pods)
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

func (w *window) startFromWhatWasSeen() {
	w.up = max(w.before.began, w.before.ordinaryAt)
	if shutdown := w.before.shutdown; shutdown.by != 0 {
		w.up = max(w.before.began, shutdown.after)
		w.stop = shutdown.by
	}
}

func (w *window) addSignsOfService(pods []*pod) {
	w.addSignOfService(w.after.readySince)
	for _, p := range pods {
		if p.Reason != "NodeShutdown" { // A kubelet goes on refusing pods until the power is off.
			w.addSignOfService(p.admitted)
		}
		for _, c := range p.containers {
			r := c.lastRun(w.after.began)
			if r == nil || r.Start == 0 {
				continue
			}
			w.addSignOfService(r.start)
			if r.Lost() {
				w.addSignOfService(r.end) // If that is before this boot, another boot found it.
			}
		}
	}
}

func (w *window) addSignOfService(at int64) {
	switch {
	case at == 0 || at >= w.after.began:
		return
	case at > w.before.lastSign+slack:
		w.wentOnAt = min(cmp.Or(w.wentOnAt, never), at)
		w.stop = 0
		w.up = max(w.up, at)
	case w.stop == 0:
		w.up = max(w.up, at)
	}
}

// addSignsOfAShutdown is for one whose start nobody saw.
func (w *window) addSignsOfAShutdown(pods []*pod) {
	if startWasSeen := w.stop != 0 && w.stop == w.up; startWasSeen {
		return
	}
	var signs []int64
	for _, p := range pods {
		signs = append(signs, w.signsOfAShutdownIn(p)...)
	}
	if !w.hasNotesBefore() {
		// Dead pods can lie through many reboots, and only the last hour's are of this one.
		last := w.after.began
		if len(signs) > 0 {
			last = slices.Max(signs)
		}
		w.up = max(w.up, last-longestShutdown)
	}
	for _, at := range signs {
		if at >= w.up-slack {
			w.stop = min(cmp.Or(w.stop, never), at)
		}
	}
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

func (w *window) sawTheShutdownBegin() bool {
	shutdown := w.before.shutdown
	sawItsStart := shutdown.by != 0 && shutdown.after == shutdown.by
	return sawItsStart && w.oneWatchLastedUntil(shutdown.by) && w.before.lastWord != notes.Lost
}

func (w *window) sawTheMachineStop() bool {
	b := w.before
	endedUnwarned := b.shutdown.by == 0 && b.lastWord == notes.Alive
	watchedToTheEnd := w.oneWatchLastedUntil(b.lastSign) && !b.lastWatch().cutOff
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
func (w *window) reboot(ends []End) record.Reboot {
	downAt := cmp.Or(w.before.shutdown.by, w.before.lastSign)
	sawItBegin := w.before.shutdown.by != 0 && w.up == w.stop
	r := record.Reboot{
		Header:          record.Header{Msg: record.NodeBooted, BootID: w.after.id},
		PreviousBootID:  w.before.id,
		FirstBoot:       w.firstBoot(),
		Kind:            w.kind(),
		Gap:             w.gap(),
		Began:           record.Time(downAt),
		DownAt:          record.Time(downAt),
		DownAtUncertain: downAt != 0 && !sawItBegin,
		BootedAt:        record.Time(w.after.bootedAt()),
		BackAt:          record.Time(cmp.Or(w.after.backAt(), w.after.bootedAt())),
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
