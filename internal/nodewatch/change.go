package nodewatch

import (
	"cmp"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Kind is what a change is.
type Kind uint8

// The kinds. Nothing is said of pods until the Node has been found. When a boot begins, every pod is announced as new.
const (
	NodeChanged Kind = iota // A heartbeat is no change.
	PodChanged
	PodGone
	Listed    // Every pod of a list has been announced.
	Connected // Both watches are open, and one of them was not.
	Skipped   // The reader fell behind, and the changes that it had yet to take were dropped.
)

// Change is one step of the view, with all that is needed to make sense of it later.
type Change struct {
	Kind Kind
	Moment
	// Node is the Node as it then stood. WasNode is what NodeChanged replaced.
	Node, WasNode *record.Node
	// Pod is the new version, or for PodGone the last. WasPod is the one that the view had, or nil.
	Pod, WasPod *record.Pod
	// Watched is false if a list showed the change, so that nothing says when it happened.
	Watched bool
	// CutOffAt is since when the view had not been current, for Connected, and zero the first time. For Skipped it is the time of the first change that was dropped.
	CutOffAt time.Time
}

// DeadPodWent is true at the first news that somebody has deleted a terminated pod.
func (c *Change) DeadPodWent() bool {
	wasLyingThere := c.WasPod != nil && c.WasPod.Terminated() && !c.WasPod.Deleting
	return wasLyingThere && (c.Kind == PodGone || c.Pod.Deleting)
}

// Moment is when something was seen.
type Moment struct {
	// Now is by the server's clock.
	Now time.Time
	// Skew is how far that is ahead of the node's. Off the node it is not known, and 0.
	Skew time.Duration
}

// ServerTime is when something happened that the node dated. If that was just seen, it cannot have been long ago.
func (m Moment) ServerTime(byNode time.Time, justSeen bool) time.Time {
	now := m.Now.Truncate(time.Second).UTC()
	at := byNode.Add(m.Skew).UTC()
	impossible := at.After(now) || !policy.Credible(at, now)
	tooLongAgo := justSeen && now.Sub(at) > time.Hour
	if impossible || tooLongAgo {
		return now
	}
	return at
}

func (v *View) moment(boot *record.Boot) Moment {
	m := Moment{Now: v.options.Now()}
	if onTheNode := boot != nil && !boot.At.IsZero(); onTheNode {
		m.Skew = m.Now.Sub(v.options.Wall()).Round(time.Second)
	}
	return m
}

// maxLag is how many changes a reader may fall behind by, beside one for each pod.
const maxLag = 2000

// Feed holds the view's changes, in order, for one reader.
type Feed struct {
	ready chan struct{}

	mu      sync.Mutex
	changes []Change
}

// NewFeed returns a feed of every change from now on. Somebody must read it.
func (v *View) NewFeed() *Feed {
	v.mu.Lock()
	defer v.mu.Unlock()
	feed := &Feed{ready: make(chan struct{}, 1)}
	v.feeds = append(v.feeds, feed)
	return feed
}

// Ready holds one signal however many changes there are to take.
func (f *Feed) Ready() <-chan struct{} { return f.ready }

// Take returns the changes since it was last called.
func (f *Feed) Take() []Change {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes := f.changes
	f.changes = nil
	return changes
}

func (f *Feed) add(c Change, most int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.changes) >= most {
		first := f.changes[0]
		f.changes = []Change{{Kind: Skipped, Moment: c.Moment, Node: c.Node, CutOffAt: cmp.Or(first.CutOffAt, first.Now)}}
	}
	f.changes = append(f.changes, c)
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

func (v *View) publish(c Change) {
	if v.node.Boot == nil && c.Kind != NodeChanged {
		return
	}
	c.Node = v.node
	c.Moment = v.moment(v.node.Boot)
	for _, feed := range v.feeds {
		feed.add(c, len(v.pods)+maxLag)
	}
}
