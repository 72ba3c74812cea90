// Package notes says what an agent saw of its node, and when. A note holds no opinion, so none is ever corrected.
package notes

import (
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Kind is what a note says.
type Kind string

// The kinds.
const (
	NodeIs  Kind = "node"
	PodIs   Kind = "pod"
	PodGone Kind = "gone"
	Listed  Kind = "listed"  // The notes so far show every pod, and the watches are open.
	CutOff  Kind = "cut-off" // They have closed.
	Stopped Kind = "stopped" // The agent was told to stop.
	Alive   Kind = "alive"   // This is the last heartbeat of an agent that has ended, which the next one copies.
	Lost    Kind = "lost"    // Notes are missing here.
	Settled Kind = "settled" // All that came before has its records, and its notes have been thinned out.
)

// Note is one thing that was seen. Its times are Unix seconds.
type Note struct {
	Kind Kind  `json:"note"`
	At   int64 `json:"at"`             // by the server's clock
	Skew int64 `json:"skew,omitempty"` // how far that is ahead of the node's
	// Dates has those of its times that Skew does not account for.
	Dates []Date `json:"dates,omitempty"`

	Node *nodewatch.NodeState `json:"nodeIs,omitempty"`
	Pod  *nodewatch.State     `json:"podIs,omitempty"`
	Terms
	Gone string `json:"gone,omitempty"` // a pod's UID
	// Reboot is the record of the last reboot, in a Settled note. It may be nil.
	Reboot *record.Reboot `json:"reboot,omitempty"`

	// Retried says of a list that the server was away just before it.
	Retried bool `json:"retried,omitempty"`
	// Flapping says that the pod's Ready changes too often, and is not noted until its next note.
	Flapping bool `json:"flapping,omitempty"`
	// ReadyAgain is when a pod was seen to turn Ready with the time of an earlier turn. A kubelet posts that after the node controller has overruled it.
	ReadyAgain int64 `json:"readyAgain,omitempty"`
	// Passing marks the note of a pod in a flood. It is judged once, and is not kept.
	Passing bool `json:"-"`
}

// IsWhole is false of a note that lacks what its kind needs, as can happen in a damaged file. The note may be nil.
func (n *Note) IsWhole() bool {
	return n != nil && (n.Kind == NodeIs) == (n.Node != nil) && (n.Kind == PodIs) == (n.Pod != nil)
}

// Date is a time by the node's clock, and the same by the server's.
type Date struct {
	ByNode int64 `json:"byNode"`
	At     int64 `json:"at"`
}

// Date gives one of the note's times by the server's clock. It leaves 0 as it is.
func (n *Note) Date(byNode int64) int64 {
	if byNode == 0 {
		return 0
	}
	for _, d := range n.Dates {
		if d.ByNode == byNode {
			return d.At
		}
	}
	return byNode + n.Skew
}

// times are all that it has by the node's clock. The note may be nil.
func (n *Note) times() []int64 {
	switch {
	case n == nil:
		return nil
	case n.Node != nil:
		return []int64{n.Node.Since}
	case n.Pod != nil:
		return n.Pod.Times()
	}
	return nil
}

// size is about the bytes that it takes on the disk.
func (n *Note) size() int {
	const ofANote, ofAContainer = 500, 250
	size := ofANote
	if n.Pod == nil {
		return size
	}
	size += len(n.Pod.Message)
	for _, c := range n.Pod.Containers {
		size += ofAContainer
		for _, r := range []*nodewatch.Run{c.Now, c.Last} {
			if r != nil {
				size += len(r.Message)
			}
		}
	}
	return size
}

// Terms are what the config said of a pod when it was noted.
type Terms struct {
	Harmless []int32 `json:"harmless,omitempty"` // exit codes
	// Candidate is true of a terminated pod whose owner the config lists.
	Candidate bool `json:"candidate,omitempty"`
	Bar
	// Selector is the config's, if it had one. A note has no labels, so only this can tell later that it still picks the pod.
	Selector string `json:"selector,omitempty"`
}

// Config is what an operator chooses about notes and records.
type Config struct {
	Policy policy.Policy
	// NoText leaves out all that any application wrote.
	NoText     bool
	CleanExits []CleanExit
}

// CleanExit names exit codes that are harmless in some pods.
type CleanExit struct {
	Match policy.Override
	Codes []int32
}

// HarmlessExits are the codes that count as clean in a pod, beside the usual ones.
func (c *Config) HarmlessExits(pod *nodewatch.Pod) (codes []int32) {
	for i := range c.CleanExits {
		if c.CleanExits[i].Match.Matches(&pod.Pod) {
			codes = append(codes, c.CleanExits[i].Codes...)
		}
	}
	if pod.Namespace == "kube-system" && pod.State.Workload == "DaemonSet/kube-proxy" {
		codes = append(codes, 2) // It has no handler for SIGTERM, and nobody who runs it can add one.
	}
	return codes
}

// NoteOf is a pod's note, with no time yet.
func (c *Config) NoteOf(pod *nodewatch.Pod) *Note {
	n := &Note{Kind: PodIs, Pod: &pod.State}
	n.Harmless = c.HarmlessExits(pod)
	n.Candidate = c.Policy.Candidate(&pod.Pod)
	n.Selector = c.selector()
	return c.BarOn(pod).OnNote(n)
}
