package follow

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// silenceNoticed is how long Kubernetes takes to notice that a node has gone silent.
const silenceNoticed = 50 * time.Second

// journey is how far the node has come.
type journey struct {
	latest    *corev1.Node
	oldBootID string
	// notBefore is when it was last known not to be going down.
	notBefore time.Time
	// began is the start of the command, or else the first sign of a drain or a reboot.
	began time.Time
	// downAt is when it went down, as well as that is known. It is zero until then.
	downAt         time.Time
	silent, booted bool
}

// see takes nil for a Node that is gone, and when the watch was cut if it has only now come back.
func (j *journey) see(node *corev1.Node, now, cutAt time.Time) {
	if node == nil {
		return
	}
	j.latest = node
	ready := readyOf(node)
	j.booted = node.Status.NodeInfo.BootID != j.oldBootID
	j.silent = ready.Status == corev1.ConditionUnknown
	shuttingDown := strings.Contains(ready.Message, "node is shutting down")

	switch {
	case !j.booted && !j.silent && !shuttingDown:
		j.downAt = time.Time{} // It is up, or up again.
	case !j.downAt.IsZero():
		return
	case !cutAt.IsZero():
		j.downAt = cutAt // The API server may have gone down with it.
	case shuttingDown:
		j.downAt = now
	default:
		j.downAt = slices.MaxFunc([]time.Time{j.notBefore, now.Add(-silenceNoticed)}, time.Time.Compare)
	}

	if j.began.IsZero() {
		j.began = j.downAt
	}
	if j.began.IsZero() && node.Spec.Unschedulable {
		j.began = now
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
func (j *journey) taintedForAbsence() bool {
	return slices.ContainsFunc(j.latest.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
}
