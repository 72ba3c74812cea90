package policy

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Node is what the rule needs of a node. The zero value is not Ready, as a missing Node is.
type Node struct {
	Name, BootID  string
	Ready, Paused bool
	// ReadySince dates the unmarked cause, and SettleFrom starts the settle time. They differ only
	// where the node's clock is in doubt: then the careful choice is early for one and late for the other.
	ReadySince, SettleFrom time.Time
}

// NewNode shrinks a node.
func NewNode(in *corev1.Node) Node {
	n := Node{Name: in.Name, BootID: in.Status.NodeInfo.BootID, Paused: keeps(in.Annotations)}
	for _, c := range in.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
			n.Ready = true
			n.ReadySince = c.LastTransitionTime.UTC()
			n.SettleFrom = n.ReadySince
		}
	}
	return n
}
