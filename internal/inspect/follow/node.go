package follow

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
)

// silenceNoticed is how long Kubernetes takes to notice that a node has gone silent.
const silenceNoticed = 50 * time.Second

// nodeState is how far the node has come in its reboot.
type nodeState struct {
	latest    *corev1.Node
	oldBootID string
	// notBefore is when it was last known not to be going down.
	notBefore time.Time
	// began is the start of the command, or else the first sign of a drain or a reboot.
	began time.Time
	// downAt is when it went down, as well as that is known. It is zero until then.
	downAt time.Time
	// bootSeenAt is when its new boot ID was first seen.
	bootSeenAt     time.Time
	silent, booted bool
}

// see takes nil for a Node that is gone, and when the watch was cut if it has only now come back.
func (n *nodeState) see(node *corev1.Node, now, cutAt time.Time) {
	if node == nil {
		return
	}
	n.latest = node
	ready := readyOf(node)
	n.booted = node.Status.NodeInfo.BootID != n.oldBootID
	if n.booted && n.bootSeenAt.IsZero() {
		n.bootSeenAt = now
	}
	n.silent = ready.Status == corev1.ConditionUnknown
	shuttingDown := strings.Contains(ready.Message, "node is shutting down")

	switch {
	case !n.booted && !n.silent && !shuttingDown:
		n.downAt = time.Time{} // It is up, or up again.
	case !n.downAt.IsZero():
		return
	case !cutAt.IsZero():
		n.downAt = cutAt // The API server may have gone down with it.
	case shuttingDown:
		n.downAt = now
	default:
		n.downAt = slices.MaxFunc([]time.Time{n.notBefore, now.Add(-silenceNoticed)}, time.Time.Compare)
	}

	if n.began.IsZero() {
		n.began = n.downAt
	}
	if n.began.IsZero() && node.Spec.Unschedulable {
		n.began = now
	}
}

func readyOf(node *corev1.Node) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{}
}

// taintedForAbsence is true while a DaemonSet may want no pod on the node for that reason alone.
func (n *nodeState) taintedForAbsence() bool {
	return slices.ContainsFunc(n.latest.Spec.Taints, install.IsTaintOfAbsence)
}
