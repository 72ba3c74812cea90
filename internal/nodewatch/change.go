package nodewatch

import (
	"sync"
	"time"
)

// Kind is what a change is.
type Kind uint8

// The kinds.
const (
	NodeChanged Kind = iota // A heartbeat is no change.
	PodChanged
	PodGone
	Connected    // Both watches are open, and one of them was not.
	Disconnected // A watch has closed, if only to be renewed.
	Skipped      // The reader fell behind, and the changes from this moment to the next were dropped.
)

// Change is one step of the view.
type Change struct {
	Kind Kind
	Moment
	// Node is the Node as it then stood. WasNode is what NodeChanged replaced.
	Node, WasNode *Node
	// Pod is the new version, or for PodGone the last. WasPod is the version that the view had, or nil.
	Pod, WasPod *Pod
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
	// Skew is how far that is ahead of the node's. Off the node it is only what the kubelet's heartbeat shows.
	Skew time.Duration
}

func (v *View) moment(node *Node) Moment {
	m := Moment{Now: v.options.Now(), Skew: node.Behind}
	if node.OnIt() {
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

// NewFeed returns a feed of every change from now on.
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
		f.changes = []Change{{Kind: Skipped, Moment: f.changes[0].Moment, Node: c.Node}}
	}
	f.changes = append(f.changes, c)
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

func (v *View) publish(c Change) {
	c.Node = v.node
	c.Moment = v.moment(v.node)
	for _, feed := range v.feeds {
		feed.add(c, len(v.pods)+maxLag)
	}
}
