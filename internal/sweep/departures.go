package sweep

import (
	"sync"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// inHand holds the pods that workers are busy with. If a pod is removed meanwhile, its entry holds that change, for the worker to handle.
type inHand struct {
	mu    sync.Mutex
	byUID map[string]*nodewatch.Change
}

func (h *inHand) take(uid string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byUID == nil {
		h.byUID = map[string]*nodewatch.Change{}
	}
	h.byUID[uid] = nil
}

// leaveDeparture is false if no worker has the pod.
func (h *inHand) leaveDeparture(c nodewatch.Change) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, held := h.byUID[c.Pod.UID]
	if held {
		h.byUID[c.Pod.UID] = &c
	}
	return held
}

func (h *inHand) release(uid string) (departure *nodewatch.Change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	departure = h.byUID[uid]
	delete(h.byUID, uid)
	return departure
}

// seeOff forgets a pod that has gone, and logs it if somebody else removed it.
func (a *Agent) seeOff(c nodewatch.Change) {
	taken := a.sweeper.progress.get(c.Pod.UID)
	a.forget(c.Pod.UID)

	ours := taken.deleted || taken.maybeDeleted
	if !ours && a.sweeper.Settings().Policy.Candidate(&c.Pod.Pod) {
		ending := policy.Ending(&a.view.ForTheRule(c.Pod).Pod, &c.Node.Node, c.Now)
		a.sweeper.Reporter.RecordOf(c.Pod, c.Node, ending).RemovedByAnother()
	}
}

// forgetGonePods is for departures that the feed has dropped.
func (a *Agent) forgetGonePods() {
	for _, uid := range a.sweeper.progress.uids() {
		if !a.view.Has(uid) {
			a.forget(uid)
		}
	}
}

func (a *Agent) forget(uid string) {
	a.sweeper.progress.forget(uid)
	a.queue.Forget(uid)
}
