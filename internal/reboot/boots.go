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

// boot is what the facts say of one boot ID.
type boot struct {
	id             string
	previous, next *boot
	first, last    time.Time    // of its facts
	booted         *record.Line // the one that knows most
	ready          *record.Line // the first
	shutdown       *record.Line // the one that was not cancelled
	// What ended before these did not end in a reboot: the node was Ready, or took pods, again.
	lastReady, lastUncordoned time.Time

	expected map[record.ID]bool
	pods     [Down + 1][]*record.Line
}

// boots are one node's.
type boots struct {
	all  []*boot // oldest first
	byID map[string]*boot
}

func bootsOf(facts []*record.Line) boots {
	s := boots{byID: map[string]*boot{}}
	for _, l := range facts {
		if l.BootID == "" && l.Pods() == 0 { // Such as the log's lines about the agent itself.
			continue
		}
		b := s.byID[l.BootID]
		if b == nil {
			b = &boot{id: l.BootID, first: l.TS, expected: map[record.ID]bool{}}
			s.byID[b.id], s.all = b, append(s.all, b)
		}
		b.last = l.TS
		b.take(l)
	}
	for i, b := range s.all {
		if b.booted != nil && b.booted.PreviousBootID != "" {
			b.previous = s.byID[b.booted.PreviousBootID]
		} else if i > 0 {
			b.previous = s.all[i-1]
		}
		if b.previous != nil && b.previous.next == nil {
			b.previous.next = b
		}
	}
	return s
}

func (b *boot) take(l *record.Line) {
	switch l.Msg {
	case record.NodeBooted:
		if b.booted == nil || b.booted.PreviousBootID == "" && l.PreviousBootID != "" {
			b.booted = l
		}
		for _, id := range l.Expected {
			b.expected[id] = true
		}
		return
	case record.NodeReady:
		b.ready, b.lastReady, b.shutdown = cmp.Or(b.ready, l), l.TS, nil
	case record.NodeNotReady:
		if l.ShuttingDown {
			b.shutdown = cmp.Or(b.shutdown, l)
		}
	case record.NodeUncordoned:
	default:
		return
	}
	if !l.Cordoned {
		b.lastUncordoned = l.TS
	}
}

// describe fills in the reboot that led to this boot.
func (b *boot) describe(p *Period) {
	booted := cmp.Or(b.booted, &record.Line{})
	var shutdown *record.Line
	if p.PreviousBootID = booted.PreviousBootID; b.previous != nil {
		p.PreviousBootID, shutdown = b.previous.id, b.previous.shutdown
	}
	has := func(is func(*record.Line) bool) bool { return slices.ContainsFunc(p.Pods, is) }
	lost := has(func(l *record.Line) bool { return l.Outcome == record.Lost })
	switch {
	case shutdown != nil || booted.ShuttingDown || has(func(l *record.Line) bool { return l.Cause == policy.Shutdown }):
		p.Kind, p.DownAt = Graceful, cmp.Or(shutdown, booted).Since
	case lost && !booted.AgentStopped:
		p.Kind, p.DownAt = Crash, booted.LastAlive
	// With the API server away nothing is marked, and pods that were told to stop still show that they did.
	case !lost && has(func(l *record.Line) bool { return !l.Terminated() && l.Outcome == record.Clean }):
		p.Kind = Graceful
	default:
		p.Kind = Unknown
	}
	if p.Kind == Crash {
		if b.previous != nil && !p.DownAt.IsZero() && b.previous.last.After(p.DownAt) {
			p.DownAt = b.previous.last
		}
		// A crash stops nothing, so a pod that restarted in place with an error of its own had that before.
		for i, l := range p.Pods {
			if !l.Terminated() && l.Outcome.Unclean() {
				failing := *l
				failing.Outcome, p.Pods[i] = record.AlreadyFailing, &failing
			}
		}
	}
	p.Drained = has(func(l *record.Line) bool { return l.Drained })
	p.BackAt = b.backAt()
	p.At = cmp.Or(p.BackAt, b.first)

	switch p.Missing = b.missing(); {
	case booted.LastAlive.IsZero():
		p.Gap = NoJournal
	case p.Missing > 0:
		p.Gap = Dropped
	case !booted.Watched:
		p.Gap = NoAgent
	}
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

// backAt is when the node became Ready, unless that cannot be right: after a crash and a quick boot it
// keeps the old time, and an earlier release did not allow for a clock that was behind.
func (b *boot) backAt() time.Time {
	var bootedAt, earliest time.Time
	if b.booted != nil {
		bootedAt = b.booted.BootedAt
	}
	if b.previous != nil && b.previous.last.Before(b.first) {
		earliest = b.previous.last.Truncate(time.Second)
	}
	switch {
	case b.ready == nil:
		return bootedAt
	case !bootedAt.IsZero() && (b.ready.Since.Before(bootedAt) || b.ready.Since.Sub(bootedAt) > maxStart):
		return bootedAt
	case bootedAt.IsZero() && b.ready.Since.Before(earliest):
		return b.ready.TS
	}
	return b.ready.Since
}
