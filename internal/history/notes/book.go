package notes

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// In bytes, about.
const (
	// Past floodSize, a pod that is not running and has no note in the book gets only passing ones.
	floodSize = 1 << 20
	// A book is thinned when it has doubled, and has grown by thinSize too. Past fullSize it does not wait for a quiet time.
	thinSize = 256 << 10
	fullSize = 3 << 20
)

// In seconds.
const (
	// thinAfter is how long the node must have run normally before its notes are thinned.
	thinAfter = int64(record.LateNews / time.Second)
	// margin is the last stretch, whose notes all stay. A drain or a shutdown may turn out to have begun in it.
	margin = 120
)

// book holds one node's notes. The last note of each pod is the list of its pods, so there is no other.
type book struct {
	all     []*Note
	edition int

	node              *Note
	pods              map[string]*Note // by UID
	watching          bool
	lastAt, changedAt int64 // of the last note, and of the last that is not a pod's
	settledAt         int64 // until when the notes have been thinned
	clock             clock
	size, thinnedSize int
}

// newBook goes on from earlier notes, if there are any.
func newBook(earlier []*Note) *book {
	b := &book{pods: map[string]*Note{}}
	for _, n := range earlier {
		b.add(n)
	}
	return b
}

// Notes are in the order in which they were taken. The caller must not change them.
func (b *book) Notes() []*Note { return slices.Clip(b.all) }

// Has is true of a pod that is there, as far as the notes say.
func (b *book) Has(uid string) bool { return b.pods[uid] != nil }

// write dates a new note, and adds it.
func (b *book) write(n *Note, at, skew int64) {
	n.At = at
	n.Skew = b.clock.steady(skew)
	b.clock.remember(n.Skew)
	switch n.Kind {
	case NodeIs:
		b.clock.dateTimes(n, b.node)
	case PodIs:
		b.clock.dateTimes(n, b.pods[n.Pod.UID])
		n.Passing = b.passes(n)
	case PodGone:
		n.Passing = b.pods[n.Gone].Passing
	}
	b.add(n)
}

// passes keeps a flood of pods that never ran, or that were long dead, from filling the book.
func (b *book) passes(n *Note) bool {
	last := b.pods[n.Pod.UID]
	switch {
	case n.Pod.Phase == "Running":
		return false
	case last != nil:
		return last.Passing
	}
	return b.size > floodSize
}

func (b *book) add(n *Note) {
	b.all = append(b.all, n)
	b.lastAt = max(b.lastAt, n.At)
	b.clock.remember(n.Skew)
	if !n.Passing {
		b.size += n.size()
	}
	switch n.Kind {
	case PodIs:
		b.pods[n.Pod.UID] = n
		return
	case PodGone:
		delete(b.pods, n.Gone)
		return
	case NodeIs:
		// Only an agent that is off its node can see the boot ID change. It must list again.
		b.watching = b.watching && b.node != nil && b.node.Node.BootID == n.Node.BootID
		b.node = n
	case Listed:
		b.watching = true
	case Lost:
		b.watching = false
	case CutOff, Stopped, Alive, Settled:
		if b.watching {
			b.clock.lookedAt = b.lastAt
		}
		b.watching = false
	}
	if n.Kind == Settled {
		b.settledAt = n.At
	}
	b.changedAt = n.At
}

// Tidy is for when all the notes so far have been judged. It lets the passing ones go, and thins the rest if it is time.
// It takes the record of the last reboot, which may be nil.
func (b *book) Tidy(now int64, last *record.Reboot) {
	isPassing := func(n *Note) bool { return n.Passing }
	if slices.ContainsFunc(b.all, isPassing) {
		b.all = slices.DeleteFunc(slices.Clone(b.all), isPassing)
	}
	hasDoubled := b.size > 2*b.thinnedSize+thinSize
	switch {
	case hasDoubled && b.size > fullSize:
		b.makeRoom(last)
	case hasDoubled && b.isQuiet(now):
		b.thin(now-margin, last)
	}
}

// makeRoom first lets go of all that came before the last reboot. That reboot keeps its notes, and so does a reboot under way.
func (b *book) makeRoom(last *record.Reboot) {
	const justBefore = 5 // A pod's end can be noted a moment before the drain or the shutdown that ended it.
	if last != nil && last.Began.Unix()-justBefore > b.settledAt {
		b.thin(last.Began.Unix()-justBefore, nil)
	}
	if b.size > fullSize/2 {
		b.thin(b.lastAt, last)
	}
}

func (b *book) isQuiet(now int64) bool {
	ordinary := b.node != nil && b.node.Node.Ready && !b.node.Node.Cordoned
	return ordinary && b.watching && now-b.changedAt >= thinAfter
}

// thin keeps, of the notes up to some time, only how things then stood.
func (b *book) thin(until int64, last *record.Reboot) {
	old := b.all
	var recent []*Note
	if i := slices.IndexFunc(b.all, func(n *Note) bool { return n.At > until }); i >= 0 {
		old = b.all[:i]
		recent = b.all[i:]
	}
	then := newBook(old)
	if then.node == nil {
		return
	}
	thinned := newBook([]*Note{then.node})
	for _, n := range slices.SortedFunc(maps.Values(then.pods), mostRecentFirst) {
		stillChanges := b.pods[n.Pod.UID] != n
		if thinned.size <= floodSize || !n.Pod.Terminated() || stillChanges {
			thinned.add(n)
		} else {
			b.pods[n.Pod.UID] = passing(*n)
		}
	}
	thinned.add(&Note{Kind: Settled, At: until, Skew: then.clock.skews[0], Reboot: last})
	if then.watching {
		thinned.add(&Note{Kind: Listed, At: until, Skew: then.clock.skews[0]})
	}
	for _, n := range recent {
		thinned.add(n)
	}
	b.all = thinned.all
	b.settledAt = until
	b.size = thinned.size
	b.thinnedSize = thinned.size
	b.edition++
}

func mostRecentFirst(a, b *Note) int {
	return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(a.Pod.UID, b.Pod.UID))
}

func passing(n Note) *Note {
	n.Passing = true
	return &n
}
