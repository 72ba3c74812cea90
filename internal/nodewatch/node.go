package nodewatch

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Node is what the rule reads of a node, and what the history does. A Node that has been shared never changes.
type Node struct {
	policy.Node
	State NodeState
	// Read is true once the Node has been looked for, and Exists if it was there.
	Read, Exists bool
	// Stale is true while its kubelet has posted nothing since the machine booted. It then shows the boot before.
	Stale bool
}

// NodeState is a node's small form, which the agent's notes store as it is. Its times are Unix seconds.
type NodeState struct {
	BootID string `json:"bootID"`
	// BootedAt comes from the uptime, so it is 0 off the node. It and CreatedAt are by the server's clock.
	BootedAt  int64 `json:"bootedAt,omitempty"`
	CreatedAt int64 `json:"createdAt,omitempty"`
	Ready     bool  `json:"ready,omitempty"`
	// Since is when Ready last changed, by the node's clock.
	Since        int64 `json:"since,omitempty"`
	ShuttingDown bool  `json:"shuttingDown,omitempty"`
	Cordoned     bool  `json:"cordoned,omitempty"`
	// Talos always stops its pods before it reboots, unless it is forced.
	Talos bool `json:"talos,omitempty"`
	// Forgets is true of CRI-O, which returns from a boot with no containers. A status then keeps whatever older end it had.
	Forgets bool `json:"forgets,omitempty"`
}

// NewNode shrinks a node that has not been watched.
func NewNode(in *corev1.Node) *Node {
	ready := policy.ReadyCondition(in)
	node := &Node{Node: policy.NewNode(in), Read: true, Exists: true}
	node.State = NodeState{
		BootID:       node.BootID,
		CreatedAt:    unix(&in.CreationTimestamp),
		Ready:        node.Ready,
		Since:        unix(&ready.LastTransitionTime),
		ShuttingDown: !node.Ready && strings.Contains(ready.Message, "node is shutting down"),
		Cordoned:     in.Spec.Unschedulable,
		Talos:        strings.HasPrefix(in.Status.NodeInfo.OSImage, "Talos"),
		Forgets:      strings.HasPrefix(in.Status.NodeInfo.ContainerRuntimeVersion, "cri-o:"),
	}
	return node
}

// OnIt is true if the agent runs on this node, and so knows its uptime and its clock.
func (n *Node) OnIt() bool { return n.State.BootedAt != 0 }

// NodeStore is the side of the view that the watch on the Node fills.
type NodeStore struct{ view *View }

// NodeStore returns it.
func (v *View) NodeStore() NodeStore { return NodeStore{v} }

// Replace takes a fresh list.
func (s NodeStore) Replace(nodes []*corev1.Node) {
	for _, in := range nodes {
		if in.Name == s.view.options.Node {
			s.view.putNode(in)
			return
		}
	}
	s.view.removeNode()
}

// Put takes a new version of the Node.
func (s NodeStore) Put(in *corev1.Node) {
	if in.Name == s.view.options.Node {
		s.view.putNode(in)
	}
}

// Remove takes the Node's deletion.
func (s NodeStore) Remove(in *corev1.Node) {
	if in.Name == s.view.options.Node {
		s.view.removeNode()
	}
}

// SetCurrent says whether the watch is open.
func (s NodeStore) SetCurrent(current bool) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	wasCurrent := v.current()
	v.nodeCurrent = current
	v.announceConnection(wasCurrent)
}

func (v *View) putNode(in *corev1.Node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	was := v.node
	node := NewNode(in)
	node.State.BootID = cmp.Or(node.BootID, was.State.BootID) // A Node that has registered again has none at first.
	node.State.BootedAt = was.State.BootedAt
	if node.State.BootID != was.State.BootID || !node.OnIt() {
		node.State.BootedAt = v.bootTime(node.State.BootID)
	}
	posted := policy.LastPost(in)
	node.Stale = !posted.IsZero() && posted.Unix() < node.State.BootedAt

	moment := v.moment(node)
	node.NoteSkew(moment.Skew)
	node.ReadySince, node.SettleFrom = v.ready.weigh(was, node, moment.Now, v.sightNow())
	v.setNode(node)
}

func (v *View) bootTime(bootID string) int64 {
	uptime, onTheNode := v.options.Uptime(bootID)
	if !onTheNode {
		return 0
	}
	return v.options.Now().Add(-uptime).Truncate(time.Second).Unix()
}

func (v *View) removeNode() {
	v.mu.Lock()
	defer v.mu.Unlock()
	last := v.node.State
	v.setNode(&Node{Read: true, State: NodeState{BootID: last.BootID, BootedAt: last.BootedAt}})
}

func (v *View) setNode(node *Node) {
	was := v.node
	if *node == *was {
		return
	}
	v.node = node
	v.publish(Change{Kind: NodeChanged, WasNode: was})
}
