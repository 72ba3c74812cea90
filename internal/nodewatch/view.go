// Package nodewatch is the view: the agent's only copy of its Node and that node's pods, and whether
// the copy is current. Two watches fill it. Nothing in it waits for a reader, so it never falls behind.
package nodewatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Options are a view's surroundings.
type Options struct {
	Node string
	// Now is the server's clock, and Wall this machine's.
	Now, Wall func() time.Time
	// Uptime is false unless this machine is the node with that boot ID.
	Uptime func(bootID string) (time.Duration, bool)
}

// View is safe for several goroutines. The node and the pods that it hands out never change: a new version replaces the old.
type View struct {
	options Options
	started time.Time // its stopwatch

	mu    sync.Mutex
	node  *Node
	ready readyTimes
	pods  map[string]*Pod // by UID. A name would not do: a StatefulSet reuses it.
	feeds []*Feed

	nodeCurrent, podsCurrent bool
	podsCut                  sighting // when the watch on the pods closed; none while it is open
}

// New returns a view that has read nothing yet.
func New(options Options) *View {
	return &View{options: options, started: time.Now(), node: &Node{}, pods: map[string]*Pod{}}
}

// Get returns the newest version of a pod, or nil, and of its node. They are current only while both watches are open.
func (v *View) Get(_ context.Context, uid string) (pod *Pod, node *Node, current bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if held := v.pods[uid]; held != nil {
		pod = v.ForTheRule(held)
	}
	return pod, v.nodeNow(), v.current()
}

// Node returns the Node as it was last seen.
func (v *View) Node() *Node {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.nodeNow()
}

// Pod returns the newest version of a pod, or nil.
func (v *View) Pod(uid string) *Pod {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pods[uid]
}

// Has is true if the pod is there.
func (v *View) Has(uid string) bool { return v.Pod(uid) != nil }

// Len is the number of pods.
func (v *View) Len() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.pods)
}

// Current is true while both watches are open.
func (v *View) Current() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.current()
}

// Moment is now.
func (v *View) Moment() Moment {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.moment(v.node)
}

// Snapshot is the whole view at one moment.
type Snapshot struct {
	Moment
	Node    *Node
	Pods    []*Pod // in no order
	Current bool
}

// Snapshot returns the Node and its pods as they are now.
func (v *View) Snapshot() Snapshot {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.snapshot()
}

// CatchUp returns a snapshot, and takes from a feed exactly the changes that led up to it.
func (v *View) CatchUp(feed *Feed) ([]Change, Snapshot) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return feed.Take(), v.snapshot()
}

func (v *View) snapshot() Snapshot {
	return Snapshot{Moment: v.moment(v.node), Node: v.nodeNow(), Pods: slices.Collect(maps.Values(v.pods)), Current: v.current()}
}

func (v *View) current() bool { return v.nodeCurrent && v.podsCurrent }

// nodeNow allows for what either clock has done since the Node was last posted.
func (v *View) nodeNow() *Node {
	moment := v.moment(v.node)
	node := *v.ready.afterClockStep(v.node, v.sightNow())
	node.NoteSkew(moment.Skew)
	return &node
}

func (v *View) announceConnection(wasCurrent bool) {
	switch {
	case v.current():
		v.publish(Change{Kind: Connected})
	case wasCurrent:
		v.publish(Change{Kind: Disconnected})
	}
}
