package follow

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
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
	// downAt is when it went down, as well as that is known, and zero until then. shutdownAt is the same if its shutdown was seen.
	downAt, shutdownAt time.Time
	// silentAt is when it was first seen to be silent, and bootSeenAt when its new boot ID was first seen.
	silentAt, bootSeenAt time.Time
	silent, booted       bool
}

// see takes nil for a Node that is gone, and the last time for which the watches were closed.
func (n *nodeState) see(node *corev1.Node, now time.Time, lastBlind record.Stretch) {
	if node == nil {
		return
	}
	n.latest = node
	n.booted = node.Status.NodeInfo.BootID != n.oldBootID
	n.silent = policy.ReadyCondition(node).Status == corev1.ConditionUnknown
	shuttingDown := nodewatch.NewNode(node).State.ShuttingDown
	if n.booted {
		n.bootSeenAt = cmp.Or(n.bootSeenAt, now)
	}
	if n.silent {
		n.silentAt = cmp.Or(n.silentAt, now)
	}

	unnoticedSince := now.Add(-silenceNoticed)
	switch {
	case !n.booted && !n.silent && !shuttingDown: // It is up, or up again.
		n.downAt = time.Time{}
		n.shutdownAt = time.Time{}
		n.silentAt = time.Time{}
	case !n.downAt.IsZero():
		return
	case shuttingDown && !n.booted && lastBlind.To.Before(now):
		n.downAt = now
		n.shutdownAt = now
	case lastBlind.To.After(unnoticedSince):
		n.downAt = lastBlind.From // The API server may have gone down with it, and then shows its old state at first.
	default:
		n.downAt = policy.Later(n.notBefore, unnoticedSince)
	}

	n.began = cmp.Or(n.began, n.downAt)
	if node.Spec.Unschedulable {
		n.began = cmp.Or(n.began, now)
	}
}

// lastSign is the last time at which its old boot is known to have run. It is zero while that may still.
func (n *nodeState) lastSign() time.Time {
	switch {
	case !n.booted && n.silentAt.IsZero():
		return time.Time{}
	case n.shutdownAt.IsZero():
		return n.downAt
	case !n.silentAt.IsZero():
		return policy.Later(n.shutdownAt, n.silentAt.Add(-silenceNoticed))
	}
	return policy.Later(n.shutdownAt, n.bootSeenAt.Add(-silenceNoticed))
}

// goneBy is when its old boot must have ended. It is zero while that may still run.
func (n *nodeState) goneBy() time.Time { return cmp.Or(n.silentAt, n.bootSeenAt).Truncate(time.Second) }

// taintedForAbsence is true while a DaemonSet may want no pod on the node for that reason alone.
func (n *nodeState) taintedForAbsence() bool {
	return slices.ContainsFunc(n.latest.Spec.Taints, install.IsTaintOfAbsence)
}
