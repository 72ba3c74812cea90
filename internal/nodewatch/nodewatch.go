// Package nodewatch holds the state of the agent's own Node, and signals when it changes.
package nodewatch

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// maxSkew is how far a node's clock may run ahead of the cluster's before its times are ignored.
const maxSkew = time.Minute

// Watcher is a view of one Node, fed by kube.Reader.WatchNode.
type Watcher struct {
	name    string
	now     func() time.Time
	changed chan struct{}

	mu                    sync.Mutex
	read, exists, current bool
	reported              policy.Node // as the server has it
	state                 policy.Node // with the times corrected by what we saw
	boot                  policy.Node // as it was when first read, or when it became Ready under a new boot ID
	seenAt                time.Time   // when state was set, by a clock that never steps
}

// New returns a Watcher that has read nothing yet.
func New(name string, now func() time.Time) *Watcher {
	return &Watcher{name: name, now: now, changed: make(chan struct{}, 1)}
}

// Node returns the last known state, and whether it is current.
func (w *Watcher) Node() (node policy.Node, current bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	node = w.state
	// Only a cluster's clock that has stepped back puts the settle time's start after we saw it.
	if seen := w.now().Add(-time.Since(w.seenAt)); node.Ready && node.SettleFrom.After(seen.Add(maxSkew)) {
		node.ReadySince, node.SettleFrom = time.Time{}, seen
	}
	return node, w.current
}

// Exists is true once the Node has been read, until it is deleted.
func (w *Watcher) Exists() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.exists
}

// Changed holds one signal however many changes there were. Heartbeats are no change.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Replace takes a fresh list.
func (w *Watcher) Replace(list func(each func(*corev1.Node)) error) error {
	var own policy.Node
	err := list(func(node *corev1.Node) {
		if node.Name == w.name {
			own = policy.NewNode(node)
		}
	})
	if err == nil {
		w.set(own, own.Name != "")
	}
	return err
}

// Put takes a new version of the Node.
func (w *Watcher) Put(node *corev1.Node) {
	if node.Name == w.name {
		w.set(policy.NewNode(node), true)
	}
}

// Remove takes the Node's deletion.
func (w *Watcher) Remove(node *corev1.Node) {
	if node.Name == w.name {
		w.set(policy.Node{}, false)
	}
}

// SetCurrent says whether the watch is open.
func (w *Watcher) SetCurrent(current bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = current
	w.signal()
}

func (w *Watcher) set(node policy.Node, exists bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if node.Paused != w.state.Paused {
		w.state.Paused, w.reported.Paused = node.Paused, node.Paused
		w.signal()
	}
	if w.read && exists == w.exists && node == w.reported {
		return
	}
	w.state, w.seenAt = w.corrected(node), time.Now()
	// A return to Ready with no boot is a blip, and pods that ended before it did not end in a reboot.
	if w.read && node.Ready && node.BootID == w.boot.BootID {
		w.state.ReadySince = w.boot.ReadySince
	} else if node.Ready || !w.read {
		w.boot = w.state
	}
	w.read, w.exists, w.reported = true, exists, node
	w.signal()
}

// corrected weighs the kubelet's transition time against what this agent saw for itself.
func (w *Watcher) corrected(node policy.Node) policy.Node {
	if !node.Ready {
		return node
	}
	switch now := w.now(); {
	case w.state.Ready && w.state.BootID != "" && node.BootID != w.state.BootID && node.ReadySince.Equal(w.reported.ReadySince):
		// After a crash and a quick boot, Ready keeps its old transition time.
		node.ReadySince, node.SettleFrom = now, now
	case !policy.Credible(node.ReadySince, now) || node.ReadySince.After(now.Add(maxSkew)):
		node.ReadySince, node.SettleFrom = time.Time{}, now
	case w.read || node.ReadySince.After(now):
		// We saw it become Ready, so it settles from now even if its clock is behind.
		node.SettleFrom = now
	}
	return node
}

func (w *Watcher) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}
