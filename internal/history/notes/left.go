package notes

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// Saved is what an agent leaves for the next.
type Saved struct {
	// Edition changes when notes are thinned out, or lose their text. Within one, they are only added.
	Edition   int
	Notes     []*Note
	Heartbeat record.Heartbeat
}

// Left is what the next one finds of that. Its zero value is nothing, as with no journal.
type Left struct {
	Notes []*Note
	// Heartbeat is nil for none.
	Heartbeat *record.Heartbeat
	// SomeAreLost is true if the numbers of the notes have a gap, or the heartbeat speaks of a later note.
	SomeAreLost bool
}

// ending is the note that says how the last agent's notes ended.
func (l *Left) ending() *Note {
	last := l.Notes[len(l.Notes)-1]
	if l.SomeAreLost || l.Heartbeat == nil {
		return &Note{Kind: Lost, At: last.At, Skew: last.Skew}
	}
	return &Note{Kind: Alive, At: l.Heartbeat.TS.Unix(), Skew: last.Skew}
}

// Saved is false until the pods have been listed.
func (t *Taker) Saved(now time.Time) (_ Saved, ok bool) {
	if !t.listed {
		return Saved{}, false
	}
	heartbeat := record.Heartbeat{Header: record.Header{TS: now, Msg: record.NodeAlive, BootID: t.BootID()}}
	if !t.watching {
		heartbeat.WatchedUntil = record.Time(t.clock.lookedAt)
	}
	return Saved{Edition: t.edition, Notes: t.Notes(), Heartbeat: heartbeat}, true
}
