package reboot

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// maxStart is longer than a node takes from its boot to Ready. A later Ready time is a blip's.
const maxStart = 30 * time.Minute

// describe fills in the reboot that led to this boot.
func (b *boot) describe(p *Period) {
	p.PreviousBootID = b.previousID()
	p.Kind = b.kind()
	p.Missing = b.missing()
	p.Gap = b.gap(p.Kind, p.Missing)
	if p.Kind != Graceful || p.Gap == Missed {
		b.judgeWithNoShutdown(p.Pods, p.Kind)
	}
	p.Drained = slices.ContainsFunc(p.Pods, wasDrained)
	p.DownAt, p.DownAtUncertain = b.downAt()
	p.BackAt = b.backAt()
	p.At = cmp.Or(p.BackAt, b.first)
	p.began = p.DownAt
	if p.Drained && b.previous != nil {
		p.began = cmp.Or(b.previous.cordonedAt, p.DownAt)
	}
}

// atBoot is what the agent found when the node had booted. It is zero if no line says.
func (b *boot) atBoot() record.Change {
	if b.booted == nil {
		return record.Change{}
	}
	return b.booted.Change
}

func (b *boot) hasSignOfLife() bool { return !b.atBoot().LastAlive.IsZero() }

// missedSomething is true if the node went on after its last sign of life.
func (b *boot) missedSomething() bool {
	anotherBootBetween := b.previous != nil && b.previous.next != b
	return b.ranUnwatched || anotherBootBetween
}

func (b *boot) watchedThroughout() bool { return b.atBoot().Watched && !b.missedSomething() }

func (b *boot) previousID() string {
	if b.previous != nil {
		return b.previous.id
	}
	return b.atBoot().PreviousBootID
}

// shutdownSeen is when an agent saw the shutdown before this boot begin.
func (b *boot) shutdownSeen() (at time.Time, seen bool) {
	if b.previous != nil && b.previous.shutdown != nil {
		return b.previous.shutdown.Since, true
	}
	return b.atBoot().Since, b.atBoot().ShuttingDown
}

// kind says how the node went down before this boot.
func (b *boot) kind() Kind {
	pods := b.pods[Reboot]
	_, shutdownSeen := b.shutdownSeen()
	anyLost := slices.ContainsFunc(pods, wasLost)
	wentWithTheMachine := b.hasSignOfLife() && !b.atBoot().AgentStopped && !b.missedSomething()
	switch {
	case shutdownSeen || slices.ContainsFunc(pods, endedByShutdown):
		return Graceful
	case wentWithTheMachine:
		return Crash
	case anyLost && b.atBoot().Talos:
		return Crash // Elsewhere, an orderly reboot with graceful shutdown off loses its pods too.
	case !anyLost && slices.ContainsFunc(pods, restartedCleanly):
		return Graceful // With the API server away nothing is marked, and pods that were told to stop still show that they did.
	}
	return Unknown
}

func wasDrained(l *record.Line) bool       { return l.Drained }
func wasLost(l *record.Line) bool          { return l.Outcome == record.Lost }
func endedByShutdown(l *record.Line) bool  { return l.Cause == policy.Shutdown }
func restartedCleanly(l *record.Line) bool { return !l.Terminated() && l.Outcome == record.Clean }

// gap is the first proof that the reboot lacks. It is complete only with all of them.
func (b *boot) gap(kind Kind, missing int) Gap {
	atBoot := b.atBoot()
	shutdownUnseen := kind == Graceful && !atBoot.ShuttingDown
	switch {
	case !b.hasSignOfLife():
		return NoJournal
	case b.missedSomething():
		return Missed
	case missing > 0:
		return Dropped
	case !atBoot.Watched || shutdownUnseen:
		return NoAgent
	}
	return ""
}

// missing counts the pods that the agent said were in the reboot, and that have no record in it.
func (b *boot) missing() int {
	found := map[record.ID]bool{}
	for _, l := range b.pods[Reboot] {
		found[record.IDOf(l.UID)] = true
	}
	if b.previous != nil { // A pod may have ended in the moment after the last sign of life.
		for _, l := range b.previous.pods[Up] {
			found[record.IDOf(l.UID)] = true
		}
	}
	n := 0
	for id := range b.expected {
		if !found[id] && !b.settled[id] {
			n++
		}
	}
	return n
}

// judgeWithNoShutdown gives pods the outcomes that only the reboot as a whole can tell. The facts are the caller's, and do not change.
func (b *boot) judgeWithNoShutdown(pods []*record.Line, kind Kind) {
	atBoot := b.atBoot()
	nothingWasStopped := kind == Crash && !atBoot.AgentStopped
	// Where an agent was away, a pod that it last saw running may have gone before the crash.
	noneHadGone := !b.hasSignOfLife() || b.watchedThroughout()
	for i, l := range pods {
		restartedAfterAnError := !l.Terminated() && l.Outcome.Unclean()
		endUnseen := l.Outcome == record.Unknown && l.Ends() == 0
		switch {
		case l.Seen != record.NodeBack:
			continue
		case nothingWasStopped && noneHadGone && endUnseen:
			pods[i] = withOutcome(l, record.Lost)
		case nothingWasStopped && restartedAfterAnError:
			pods[i] = withOutcome(l, record.AlreadyFailing)
		case restartedAfterAnError && l.Outcome != record.Killed:
			pods[i] = withOutcome(l, record.Unknown) // Nothing shows that it was told to stop, so it may have failed by itself.
		}
	}
}

func withOutcome(l *record.Line, outcome record.Outcome) *record.Line {
	changed := *l
	changed.Outcome = outcome
	return &changed
}

// downAt is when the shutdown began, or else the last sign of life, which is uncertain.
func (b *boot) downAt() (_ time.Time, uncertain bool) {
	if at, seen := b.shutdownSeen(); seen && !at.IsZero() {
		return at, false
	}
	return b.atBoot().LastAlive, b.hasSignOfLife()
}

// backAt is when the node became Ready, unless that cannot be right.
func (b *boot) backAt() time.Time {
	bootedAt := b.atBoot().BootedAt
	if b.ready == nil {
		return bootedAt
	}
	readyAt := b.ready.Since
	if bootedAt.IsZero() {
		// An agent off its node cannot allow for a clock that was behind.
		if readyAt.Before(b.earliestStart()) {
			return b.ready.TS
		}
		return readyAt
	}
	// After a crash and a quick boot, the node keeps its old Ready time.
	if readyAt.Before(bootedAt) {
		return bootedAt
	}
	if readyAt.Sub(bootedAt) > maxStart {
		return bootedAt
	}
	return readyAt
}

// earliestStart is the time of the previous boot's last fact. It is zero if there is none, or the two boots' facts overlap.
func (b *boot) earliestStart() time.Time {
	if b.previous == nil || !b.previous.last.Before(b.first) {
		return time.Time{}
	}
	return b.previous.last.Truncate(time.Second)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
