package reboot

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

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
	cordonedAt                time.Time // zero unless it still was when it went down
	ranUnwatched              bool

	expected podSet // in the reboot that led to it
	settled  podSet // the node's pods that had ended before its facts begin
	pods     [Down + 1][]*record.Line
}

type podSet map[record.ID]bool

// boots are one node's.
type boots struct {
	all  []*boot // oldest first
	byID map[string]*boot
}

// bootsOf takes one node's facts, oldest first.
func bootsOf(facts []*record.Line, settled podSet) boots {
	s := boots{byID: map[string]*boot{}}
	for _, l := range facts {
		b := s.byID[l.BootID]
		if b == nil {
			b = &boot{id: l.BootID, first: l.TS, expected: podSet{}, settled: settled}
			s.byID[b.id] = b
			s.all = append(s.all, b)
		}
		b.take(l)
	}
	s.link()
	return s
}

// link gives each boot its previous and its next. A boot that does not name its previous follows the one before it in time.
func (s boots) link() {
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
}

func (b *boot) take(l *record.Line) {
	b.last = l.TS
	switch l.Msg {
	case record.NodeBooted:
		b.takeBooted(l)
	case record.NodeReady:
		b.takeReady(l)
		b.takeCordon(l)
	case record.NodeNotReady:
		b.takeCordon(l)
		b.takeNotReady(l)
	case record.NodeCordoned, record.NodeUncordoned:
		b.takeCordon(l)
	case record.NodeRanUnwatched:
		b.ranUnwatched = true
	}
}

func (b *boot) takeBooted(l *record.Line) {
	firstToNamePrevious := b.booted != nil && b.booted.PreviousBootID == "" && l.PreviousBootID != ""
	if b.booted == nil || firstToNamePrevious {
		b.booted = l
	}
	for _, id := range l.Expected {
		b.expected[id] = true
	}
}

func (b *boot) takeReady(l *record.Line) {
	if b.ready == nil {
		b.ready = l
	}
	b.lastReady = l.TS
	b.shutdown = nil // If one had begun, it was cancelled.
}

func (b *boot) takeNotReady(l *record.Line) {
	if l.ShuttingDown && b.shutdown == nil {
		b.shutdown = l
	}
}

func (b *boot) takeCordon(l *record.Line) {
	switch {
	case b.shutdown != nil:
		return // The drain is over by then, and its pods are the reboot's.
	case !l.Cordoned:
		b.lastUncordoned = l.TS
		b.cordonedAt = time.Time{}
	case b.cordonedAt.IsZero():
		b.cordonedAt = l.TS
	}
}
