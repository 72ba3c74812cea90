package nodewatch

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/record"
)

// witness carries what was seen of a pod over to its next version, and adds what that version shows.
// It shapes the pod's record, and has no part in a verdict.
func witness(was, pod *record.Pod, node *record.Node, watched bool, m Moment) record.Witnessed {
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
	if node.Boot != nil && node.Boot.HasStarted(pod) {
		w.StartedInThisBoot = true
	}
	// Only the first version that is being deleted has the start of the stop.
	justDeleted := pod.Deleting && (was == nil || !was.Deleting)
	if justDeleted && deletedWhileUp(pod, node) {
		w = witnessDeletion(w, pod, m)
	}
	if pod.Terminated() {
		w.Ended = true
		if node.Shutdown.UnderWay {
			w.ShutdownAt = node.Shutdown.AtByNode.Unix()
		}
	}
	return w
}

func deletedWhileUp(pod *record.Pod, node *record.Node) bool {
	if node.Shutdown.UnderWay {
		return pod.DeletedAt != 0 && pod.DeletedAt < node.Shutdown.At.Unix()
	}
	beforeThisBoot := node.Boot != nil && pod.DeletedAt != 0 && pod.DeletedAt < node.Boot.At.Unix()
	return !beforeThisBoot
}

func witnessDeletion(w record.Witnessed, pod *record.Pod, m Moment) record.Witnessed {
	if pod.DeletedAt == 0 { // It was given no time, or the kubelet has finished with it.
		w.DeletedAt = m.Now.Unix()
		return w
	}
	w.DeletedAt = pod.DeletedAt
	w.StoppingAt = pod.DeletedAt - int64(m.Skew.Seconds())
	w.Grace = pod.DeletionGrace
	return w
}
