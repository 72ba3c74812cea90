package record

import (
	"strings"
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
	Drain         Drain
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

// IsTalos goes by the name of the node's operating system, as in "Talos (v1.12.6)".
func IsTalos(in *corev1.Node) bool { return strings.HasPrefix(in.Status.NodeInfo.OSImage, "Talos") }

// Shutdown is a graceful one. Its zero value is none.
type Shutdown struct {
	UnderWay bool
	// When it began, by the server's clock and by the node's.
	At, AtByNode time.Time
	// StartUnseen says that it may have begun earlier, while the kubelet could not reach the API server.
	StartUnseen bool
}

// Drain is the time for which a node is cordoned. An uncordon during a shutdown does not end it. Its zero value is none.
type Drain struct {
	UnderWay bool
	// At is by the server's clock, and early or zero if the node was found cordoned.
	At time.Time
}

// Drains is true of a running pod whose deletion began while the node was cordoned, whether by eviction or not.
func (n *Node) Drains(pod *Pod) bool {
	// News of a deletion can outrun that of the cordon.
	afterTheCordon := pod.Witnessed.DeletedAt >= n.Drain.At.Unix()-secondsOfDoubt
	return n.Drain.UnderWay && pod.Witnessed.DeletedAt != 0 && afterTheCordon
}
