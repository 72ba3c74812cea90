package observe

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// node is the Node as it was last seen.
type node struct {
	policy.Node            // with the times that it reports
	read, exists           bool
	cordoned, shuttingDown bool
	// When the shutdown began, by the node's clock and by the server's.
	shutdownBegan, shutdownAt time.Time
}

// Nodes is a view of the Node.
type Nodes struct{ o *Observer }

// Nodes returns the view that kube.Reader.WatchNode fills.
func (o *Observer) Nodes() Nodes { return Nodes{o} }

// Replace takes a fresh list.
func (v Nodes) Replace(list func(each func(*corev1.Node)) error) error {
	var own *corev1.Node
	err := list(func(in *corev1.Node) {
		if in.Name == v.o.Node {
			own = in
		}
	})
	if err == nil {
		v.o.update(func() { v.o.setNode(own) })
	}
	return err
}

// Put takes a new version of the Node.
func (v Nodes) Put(in *corev1.Node) {
	if in.Name == v.o.Node {
		v.o.update(func() { v.o.setNode(in) })
	}
}

// Remove takes the Node's deletion.
func (v Nodes) Remove(in *corev1.Node) {
	if in.Name == v.o.Node {
		v.o.update(func() { v.o.setNode(nil) })
	}
}

// SetCurrent has nothing to do: a list follows any gap.
func (Nodes) SetCurrent(bool) {}

func (o *Observer) setNode(in *corev1.Node) {
	was, n := o.node, &o.node
	if !was.read {
		o.later(func() { close(o.nodeRead) })
	}
	if in == nil {
		if *n = (node{read: true}); was.exists || !was.read {
			o.later(o.Outlet.NodeMissing)
		}
		return
	}
	*n = node{Node: policy.NewNode(in), read: true, exists: true, cordoned: in.Spec.Unschedulable}
	fresh := o.running == nil || n.BootID != o.boot.id && n.BootID != ""
	if fresh {
		o.beginBoot(in)
	}
	for _, c := range in.Status.Conditions {
		switch {
		case c.Type != corev1.NodeReady || c.Status == corev1.ConditionTrue:
		case was.shuttingDown && !fresh: // Whatever the node controller makes of its silence.
			n.shuttingDown, n.shutdownBegan, n.shutdownAt = true, was.shutdownBegan, was.shutdownAt
		case strings.Contains(c.Message, "node is shutting down"):
			if n.shuttingDown, n.shutdownBegan = true, c.LastTransitionTime.Time; was.exists && !was.Ready { // That time is then of what came before.
				n.shutdownBegan = o.Now().Add(-o.skew()).Truncate(time.Second)
			}
			n.shutdownAt = o.serverTime(n.shutdownBegan, was.exists)
		}
	}
	if n.Paused != was.Paused {
		paused := n.Paused
		o.later(func() { o.Outlet.NodePaused(paused) })
	}

	change := record.Change{Cordoned: n.cordoned}
	if n.cordoned != was.cordoned && was.exists {
		o.emit(o.line(map[bool]string{true: record.NodeCordoned, false: record.NodeUncordoned}[n.cordoned], change))
	}
	switch changed := fresh || !was.exists || n.Ready != was.Ready; {
	case n.Ready && (changed || !n.ReadySince.Equal(was.ReadySince)):
		change.Since, change.Blip = o.serverTime(n.ReadySince, was.read && changed), o.boot.wasReady && !was.shuttingDown
		o.boot.wasReady = true
		o.emit(o.line(record.NodeReady, change))
	case !n.Ready && (changed || n.shuttingDown != was.shuttingDown):
		change.Since, change.ShuttingDown, change.Blip = n.shutdownAt, n.shuttingDown, !n.shuttingDown
		o.emit(o.line(record.NodeNotReady, change))
	}
	maps.DeleteFunc(o.boot.stopped, func(_ record.ID, drained bool) bool { return drained && !n.cordoned || !drained && n.Ready })
	if n.shuttingDown != was.shuttingDown {
		o.saveSoon()
	}
}

// skew is how far the server's clock is ahead of the node's. Off the node it is not known.
func (o *Observer) skew() time.Duration {
	if o.boot.at.IsZero() {
		return 0
	}
	return o.Now().Sub(o.Wall()).Round(time.Second)
}

// serverTime is when something happened that the node dated. If that was just seen, it cannot have been long ago.
func (o *Observer) serverTime(t time.Time, justSeen bool) time.Time {
	now := o.Now().Truncate(time.Second)
	if t = t.Add(o.skew()); t.After(now) || !policy.Credible(t, now) || justSeen && now.Sub(t) > time.Hour {
		return now.UTC()
	}
	return t.UTC()
}
