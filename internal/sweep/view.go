package sweep

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// An Agent is the view that kube.Reader.WatchPods fills.

// Relist signals when the agent needs pods that it did not hold on to.
func (a *Agent) Relist() <-chan struct{} { return a.relist }

// Replace takes a fresh list.
func (a *Agent) Replace(list func(each func(*policy.Pod)) error) (err error) {
	a.witnessing(func(w *witnessing) {
		select {
		case <-a.relist: // This list answers it.
		default:
		}
		a.listing = true
		err = a.replace(
			func() error { return list(func(pod *policy.Pod) { a.take(pod, false) }) },
			func(p *entry) { w.gone(p, p.pod); a.pods.remove(p) })
		a.listing, a.listedAt = false, time.Now()
		a.worked()
	})
	return err
}

// Put takes a pod that ended or changed.
func (a *Agent) Put(pod *policy.Pod) { a.take(pod, true) }

func (a *Agent) take(pod *policy.Pod, watched bool) {
	// The server was asked for this node's pods only. That is checked again, since it is our whole scope.
	if pod.Node != a.name {
		return
	}
	a.witnessing(func(w *witnessing) {
		p := a.pods.find(pod.UID)
		w.saw(p, pod, watched)
		a.put(p, pod, w.node) // If the node's state is stale this misfiles the pod, until a worker judges it.
		a.enqueue(p)
	})
}

// Remove takes a pod that is gone.
func (a *Agent) Remove(pod *policy.Pod) {
	a.witnessing(func(w *witnessing) {
		p := a.pods.find(pod.UID)
		w.gone(p, pod)
		a.pods.remove(p)
	})
}

// SetCurrent says whether the watch is open.
func (a *Agent) SetCurrent(current bool) {
	a.locked(func() {
		if a.current = current; current {
			a.queueAll()
		}
	})
}
