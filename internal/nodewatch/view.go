// Package nodewatch is the view: the agent's only copy of its Node and that node's pods, and whether
// the copy is current. Two watches fill it. Nothing in it waits for a reader, so it never falls behind.
package nodewatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// Options are a view's surroundings.
type Options struct {
	Node string
	// Now is the server's clock, and Wall this machine's.
	Now, Wall func() time.Time
	// Uptime is false unless this machine is the node with that boot ID.
	Uptime func(bootID string) (time.Duration, bool)
	// Earlier is the sign of life that the last agent left. It shapes records, and has no part in a verdict.
	Earlier record.SignOfLife
}

// View is safe for several goroutines. The node and the pods that it hands out never change: a new version replaces the old.
type View struct {
	options Options

	mu    sync.Mutex
	node  *record.Node
	ready readyTimes
	pods  map[string]*record.Pod // by UID. A name would not do: a StatefulSet reuses it.
	feeds []*Feed

	nodeCurrent, podsCurrent bool
	podsListed               bool
	cutOffAt                 time.Time // when the watch on the pods closed; zero while it is open
}

// New returns a view that has read nothing yet.
func New(options Options) *View {
	return &View{options: options, node: &record.Node{}, pods: map[string]*record.Pod{}}
}

// Get returns the newest version of a pod, or nil, and of its node. They are current only while both watches are open.
func (v *View) Get(_ context.Context, uid string) (pod *record.Pod, node *record.Node, current bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pods[uid], v.nodeNow(), v.current()
}

// Node returns the Node as it was last seen.
func (v *View) Node() *record.Node {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.nodeNow()
}

// Current is true while both watches are open.
func (v *View) Current() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.current()
}

// Snapshot is the whole view at one moment.
type Snapshot struct {
	Now  time.Time
	Node *record.Node
	Pods []*record.Pod // in no order
	// CutOffAt is when the watch on the pods closed, and zero while it is open.
	CutOffAt time.Time
}

// Snapshot returns one.
func (v *View) Snapshot() Snapshot {
	v.mu.Lock()
	defer v.mu.Unlock()
	return Snapshot{Now: v.options.Now(), Node: v.nodeNow(), Pods: slices.Collect(maps.Values(v.pods)), CutOffAt: v.cutOffAt}
}

func (v *View) current() bool { return v.nodeCurrent && v.podsCurrent }

func (v *View) nodeNow() *record.Node { return v.ready.afterClockStep(v.node, v.options.Now()) }

func (v *View) announceIfCurrent() {
	if v.current() {
		v.publish(Change{Kind: Connected})
	}
}
