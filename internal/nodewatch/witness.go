package nodewatch

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/record"
)

// witness carries what was seen of a pod over to its next version, and adds what that version shows.
// It shapes the pod's record, and has no part in a verdict.
func witness(was, pod *record.Pod, node *record.Node, watched bool, skew time.Duration) record.Witnessed {
	var w record.Witnessed
	switch {
	case was != nil && was.Terminated():
		return was.Witnessed
	case was != nil:
		w = was.Witnessed
	case node.Boot != nil && node.Boot.RanBeforeResuming(pod.UID):
		w.Started = true
	case pod.Terminated():
		// It had ended when it was first seen. Only a watch says that this was just now.
		return record.Witnessed{Ended: watched}
	}

	if pod.Phase == string(corev1.PodRunning) {
		w.Started = true
	}
	if pod.Deleting {
		w = witnessDeletion(w, pod, node, skew)
	}
	if pod.Terminated() {
		w.Ended = true
		if node.Shutdown.UnderWay {
			w.ShutdownAt = node.Shutdown.AtByNode.Unix()
		}
	}
	return w
}

func witnessDeletion(w record.Witnessed, pod *record.Pod, node *record.Node, skew time.Duration) record.Witnessed {
	if !node.Shutdown.UnderWay {
		w.Leaving = true
	}
	if !pod.EvictedByAPI {
		return w
	}
	// Each version is asked, since the news of the cordon can come second.
	if node.Cordoned {
		w.Drained = true
	}
	// Only the first deletionTimestamp has the start of the stop.
	if w.EvictedAt == 0 && pod.DeletedAt != 0 {
		w.EvictedAt = pod.DeletedAt - int64(skew.Seconds())
	}
	return w
}
