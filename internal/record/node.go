package record

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Node is what the rule reads of a node, and what a record needs beside that. One that has been shared never changes.
type Node struct {
	policy.Node
	// Read is true once the Node has been looked for, and Exists if it was there.
	Read, Exists bool
	Cordoned     bool
	// ReportedReady is when its kubelet says that it became Ready. The rule's times may have been corrected.
	ReportedReady time.Time
	Shutdown      Shutdown
	// Boot is nil until the Node has been found, and stays if the Node is then deleted.
	Boot *Boot
}

// NewNode shrinks a node that has not been watched.
func NewNode(in *corev1.Node) *Node {
	node := policy.NewNode(in)
	return &Node{
		Node:          node,
		Read:          true,
		Exists:        true,
		Cordoned:      in.Spec.Unschedulable,
		ReportedReady: node.ReadySince,
		Boot:          &Boot{Node: node.Name, ID: node.BootID},
	}
}

// Shutdown is a graceful one. Its zero value is none.
type Shutdown struct {
	UnderWay bool
	// When it began, by the server's clock and by the node's.
	At, AtByNode time.Time
}

// Boot is the one that a node is in.
type Boot struct {
	Node, ID string
	// At is by the server's clock. It comes from the uptime, so it is zero off the node.
	At time.Time
	// AtByNode is by the node's clock: no container of this boot started before it. It is zero if that is not known.
	AtByNode time.Time
	// First is true if the Node was registered in this boot.
	First bool
	// Earlier is what the last agent left, in this boot or in an earlier one.
	Earlier SignOfLife
}

// SignOfLife is the last that an agent wrote of its node. Its zero value is none.
type SignOfLife struct {
	Line
	running  map[string]bool // by UID
	expected map[ID]bool
}

// NewSignOfLife takes a NodeAlive line, or a zero one.
func NewSignOfLife(line Line) SignOfLife {
	s := SignOfLife{Line: line, running: map[string]bool{}, expected: map[ID]bool{}}
	for _, pod := range line.Running {
		s.running[pod.UID] = true
	}
	for _, id := range line.Expected {
		s.expected[id] = true
	}
	return s
}

// Resumed is true if an earlier agent ran in this same boot, and so has accounted for the reboot.
func (b *Boot) Resumed() bool { return b.Earlier.BootID != "" && b.Earlier.BootID == b.ID }

// FollowsAnAgent is true if the last agent ran in an earlier boot.
func (b *Boot) FollowsAnAgent() bool { return b.Earlier.BootID != "" && b.Earlier.BootID != b.ID }

// RanBeforeBoot is true of a pod that the last agent of an earlier boot left running.
func (b *Boot) RanBeforeBoot(uid string) bool { return b.FollowsAnAgent() && b.Earlier.running[uid] }

// RanBeforeResuming is true of a pod that an earlier agent of this boot left running.
func (b *Boot) RanBeforeResuming(uid string) bool { return b.Resumed() && b.Earlier.running[uid] }

// StoppedBeforeBoot is true of a pod that the last agent of an earlier boot saw a drain or a shutdown end.
func (b *Boot) StoppedBeforeBoot(uid string) bool {
	return b.FollowsAnAgent() && b.Earlier.expected[IDOf(uid)]
}

// LastShutdown is when the shutdown before this boot began, by the node's clock. It is zero unless an agent saw that.
func (b *Boot) LastShutdown() time.Time {
	rebootedGracefully := b.FollowsAnAgent() && b.Earlier.ShuttingDown
	sameBootStillUp := b.Resumed() && !b.Earlier.ShuttingDown
	if rebootedGracefully || sameBootStillUp {
		return b.Earlier.LastShutdown
	}
	return time.Time{}
}

// LastStop is that shutdown, as it bears on a pod's outcome.
func (b *Boot) LastStop() Stop {
	began := b.LastShutdown()
	return Stop{Began: began, Shutdown: !began.IsZero()}
}
