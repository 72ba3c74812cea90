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
	p.Kind, p.DownAt = b.wentDown()
	if p.Kind == Crash {
		markAlreadyFailing(p.Pods)
	}
	p.Drained = slices.ContainsFunc(p.Pods, wasDrained)
	p.BackAt = b.backAt()
	p.At = cmp.Or(p.BackAt, b.first)
	p.Missing = b.missing()
	p.Gap = gapOf(b.atBoot(), p.Missing)
}

// atBoot is what the agent found when the node had booted. It is zero if no line says.
func (b *boot) atBoot() record.Change {
	if b.booted == nil {
		return record.Change{}
	}
	return b.booted.Change
}

func (b *boot) previousID() string {
	if b.previous != nil {
		return b.previous.id
	}
	return b.atBoot().PreviousBootID
}

// wentDown says how the node went down before this boot, and when, if that is known.
func (b *boot) wentDown() (Kind, time.Time) {
	if b.previous != nil && b.previous.shutdown != nil {
		return Graceful, b.previous.shutdown.Since
	}
	atBoot := b.atBoot()
	pods := b.pods[Reboot]
	if atBoot.ShuttingDown || slices.ContainsFunc(pods, endedByShutdown) {
		return Graceful, atBoot.Since
	}
	anyLost := slices.ContainsFunc(pods, wasLost)
	if anyLost && !atBoot.AgentStopped {
		return Crash, b.crashedAt()
	}
	// With the API server away nothing is marked, and pods that were told to stop still show that they did.
	if !anyLost && slices.ContainsFunc(pods, restartedCleanly) {
		return Graceful, time.Time{}
	}
	return Unknown, time.Time{}
}

func wasDrained(l *record.Line) bool       { return l.Drained }
func wasLost(l *record.Line) bool          { return l.Outcome == record.Lost }
func endedByShutdown(l *record.Line) bool  { return l.Cause == policy.Shutdown }
func restartedCleanly(l *record.Line) bool { return !l.Terminated() && l.Outcome == record.Clean }

// crashedAt is the last sign of life, or the previous boot's last fact if that is later.
func (b *boot) crashedAt() time.Time {
	lastAlive := b.atBoot().LastAlive
	if lastAlive.IsZero() || b.previous == nil {
		return lastAlive
	}
	return later(lastAlive, b.previous.last)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// markAlreadyFailing is for the pods of a crash. A crash stops nothing, so a pod that restarted in place
// with an error of its own had that before.
func markAlreadyFailing(pods []*record.Line) {
	for i, l := range pods {
		if !l.Terminated() && l.Outcome.Unclean() {
			failing := *l // The fact itself is the caller's, and must not change.
			failing.Outcome = record.AlreadyFailing
			pods[i] = &failing
		}
	}
}

func gapOf(atBoot record.Change, missing int) Gap {
	switch {
	case atBoot.LastAlive.IsZero():
		return NoJournal
	case missing > 0:
		return Dropped
	case !atBoot.Watched:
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
	if b.previous != nil { // The sign of life may be a minute old, and a pod have ended in that minute.
		for _, l := range b.previous.pods[Up] {
			found[record.IDOf(l.UID)] = true
		}
	}
	n := 0
	for id := range b.expected {
		if !found[id] {
			n++
		}
	}
	return n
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
