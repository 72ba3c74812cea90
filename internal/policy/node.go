package policy

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SameMoment is how far apart two clocks can read and yet agree. They are compared in whole seconds, across a request.
const SameMoment = 3 * time.Second

// Node is what the rule needs of a node. The zero value is not Ready, as a missing Node is.
type Node struct {
	Name, BootID  string
	Ready, Paused bool
	// ReadySince dates the unmarked cause, and SettleFrom starts the settle time. They differ only
	// where the node's clock is in doubt: then the careful choice is early for one and late for the other.
	ReadySince, SettleFrom time.Time
	// Behind is how far its clock is behind the server's. A clock that is ahead only keeps pods for longer.
	Behind time.Duration
}

// NewNode shrinks a node.
func NewNode(in *corev1.Node) Node {
	n := Node{Name: in.Name, BootID: in.Status.NodeInfo.BootID, Paused: keeps(in.Annotations)}
	ready := ReadyCondition(in)
	posted := LastPost(in)
	if !posted.IsZero() && !ready.LastHeartbeatTime.IsZero() {
		n.NoteSkew(posted.Sub(ready.LastHeartbeatTime.Time))
	}
	if ready.Status == corev1.ConditionTrue {
		n.Ready = true
		n.ReadySince = ready.LastTransitionTime.UTC()
		n.SettleFrom = n.ReadySince.Add(n.Behind)
	}
	if n.Behind > 0 && n.SettleFrom.After(posted) {
		n.SettleFrom = posted
	}
	return n
}

// NoteSkew takes a reading of how far the node's clock is behind. The largest counts.
func (n *Node) NoteSkew(behind time.Duration) {
	if behind > SameMoment {
		n.Behind = max(n.Behind, behind)
	}
}

// ReadyCondition is the zero value if the node has none.
func ReadyCondition(in *corev1.Node) corev1.NodeCondition {
	for _, c := range in.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{}
}

// LastPost is when the server took the kubelet's last heartbeat, or zero. The heartbeat has the same moment by the node's clock.
func LastPost(in *corev1.Node) time.Time {
	for _, write := range in.ManagedFields {
		if write.Subresource == "status" && write.Time != nil && ownsTheHeartbeat(write.FieldsV1) {
			return write.Time.UTC()
		}
	}
	return time.Time{}
}

// ownsTheHeartbeat tells the kubelet's fields from another writer's. Its manager is its binary's name, such as k3s.
func ownsTheHeartbeat(fields *metav1.FieldsV1) bool {
	var owned struct {
		Status struct {
			Conditions map[string]struct {
				Heartbeat *struct{} `json:"f:lastHeartbeatTime"`
			} `json:"f:conditions"`
		} `json:"f:status"`
	}
	if fields == nil || json.Unmarshal(fields.GetRawBytes(), &owned) != nil {
		return false
	}
	return owned.Status.Conditions[`k:{"type":"Ready"}`].Heartbeat != nil
}
