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
	// When the watch on the pods closed, and when the first of the two did. Each is zero while there is no such gap.
	podsCutAt, cutOffAt time.Time
	startedAt           time.Time // zero once it has been current
	reconnectedAt       time.Time
}

// New returns a view that has read nothing yet.
func New(options Options) *View {
	return &View{options: options, startedAt: options.Now(), node: &record.Node{}, pods: map[string]*record.Pod{}}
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

// Has is true if the pod is there.
func (v *View) Has(uid string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pods[uid] != nil
}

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

// CutOffAt is when the view stopped being current. It is zero while it is, and until it first has been.
func (v *View) CutOffAt() time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.cutOffAt
}

// IsCutOff takes when a view stopped being current, or zero. The renewal of a watch does not count.
func IsCutOff(since, now time.Time) bool {
	const renewalTime = 2 * time.Second
	return !since.IsZero() && now.Sub(since) > renewalTime
}

// wasJustCutOff is true until a kubelet that was cut off too has had its time to post again.
func (v *View) wasJustCutOff(now time.Time) bool {
	const kubeletsRetry = 12 * time.Second
	return IsCutOff(v.cutOffAt, now) || v.startedCutOff(now) || now.Sub(v.reconnectedAt) < kubeletsRetry
}

// startedCutOff is for a view that has yet to be current. It is true if the API server was away when this agent or the last one tried it.
func (v *View) startedCutOff(now time.Time) bool {
	const firstList = 5 * time.Second
	if v.startedAt.IsZero() {
		return false
	}
	lastWasCutOff := !v.options.Earlier.CutOffAt.IsZero() && !v.options.Earlier.ShuttingDown
	return lastWasCutOff || now.Sub(v.startedAt) > firstList
}

// Snapshot is the whole view at one moment.
type Snapshot struct {
	Moment
	Node     *record.Node
	Pods     []*record.Pod // in no order
	CutOffAt time.Time
}

// Snapshot returns one.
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
	return Snapshot{Moment: v.moment(v.node.Boot), Node: v.nodeNow(), Pods: slices.Collect(maps.Values(v.pods)), CutOffAt: v.cutOffAt}
}

func (v *View) current() bool { return v.nodeCurrent && v.podsCurrent }

// nodeNow allows for what either clock has done since the Node was last posted.
func (v *View) nodeNow() *record.Node {
	moment := v.moment(v.node.Boot)
	node := *v.ready.afterClockStep(v.node, moment.Now)
	node.NoteSkew(moment.Skew)
	return &node
}

func (v *View) noteConnection(wasCurrent bool) {
	switch {
	case v.current():
		v.publish(Change{Kind: Connected, CutOffAt: v.cutOffAt})
		if now := v.options.Now(); IsCutOff(v.cutOffAt, now) || v.startedCutOff(now) {
			v.reconnectedAt = now
		}
		v.startedAt = time.Time{}
		v.cutOffAt = time.Time{}
	case wasCurrent:
		v.cutOffAt = v.options.Now()
	}
}
