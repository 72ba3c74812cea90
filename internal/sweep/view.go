package sweep

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/record"
)

// maxSeenRunning is the entries past which pods that are kept for good lose theirs.
const maxSeenRunning = 5000

// An Agent is a view that kube.Reader.WatchPods fills, from one goroutine at a time.

// Relist signals when the agent needs pods that it did not hold on to.
func (a *Agent) Relist() <-chan struct{} { return a.relist }

// AskForList makes it signal.
func (a *Agent) AskForList() { signal(a.relist) }

// Replace takes a fresh list.
func (a *Agent) Replace(list func(each func(*corev1.Pod)) error) error {
	a.listedAt.Store(nil)
	select {
	case <-a.relist: // This list answers it.
	default:
	}
	gone := map[string]bool{}
	for _, uid := range slices.AppendSeq(a.store.uids(), maps.Keys(a.seenRunning)) {
		gone[uid] = true
	}
	a.store.beginList()
	if err := list(func(in *corev1.Pod) { delete(gone, string(in.UID)); a.Put(in) }); err != nil {
		return err
	}
	for uid := range gone {
		a.remove(uid)
	}
	a.listedAt.Store(new(time.Now()))
	signal(a.wake)
	return nil
}

// Put takes a pod that is new or has changed.
func (a *Agent) Put(in *corev1.Pod) {
	uid := string(in.UID)
	switch {
	// The server was asked for this node's pods only. That is checked again, since it is our whole scope.
	case in.Spec.NodeName != a.name || in.DeletionTimestamp != nil:
		a.remove(uid)
		return
	case in.Status.Phase != corev1.PodSucceeded && in.Status.Phase != corev1.PodFailed:
		if a.remove(uid); in.Status.Phase == corev1.PodRunning || in.Status.StartTime != nil { // The kubelet bounds these.
			a.seenRunning[uid] = time.Time{}
		}
		return
	}
	pod, settings := record.NewPod(in), a.settings.Load()
	if at, seen := a.seenRunning[uid]; seen && at.IsZero() {
		a.seenRunning[uid] = cmp.Or(a.cutAt, a.engine.server.Now())
	}
	if pod.SeenRunning = a.seenRunning[uid]; settings.Policy.Sweeps(&pod.Pod) {
		node, _ := a.view.Node() // If this is stale it misfiles the pod, until a worker judges it.
		a.judge(pod, node, settings, a.store.put)
		a.enqueue(uid)
	} else if a.store.remove(uid); len(a.seenRunning) > maxSeenRunning {
		delete(a.seenRunning, uid)
	}
	a.tidy(uid)
}

// Remove takes a pod that is gone.
func (a *Agent) Remove(in *corev1.Pod) { a.remove(string(in.UID)) }

func (a *Agent) remove(uid string) {
	delete(a.seenRunning, uid)
	a.store.remove(uid)
	a.tidy(uid)
}

// SetCurrent says whether the watch is open.
func (a *Agent) SetCurrent(current bool) {
	if a.current.Store(current); current {
		a.cutAt = time.Time{}
		a.queueAll()
	} else if a.cutAt.IsZero() {
		a.cutAt = a.engine.server.Now()
	}
}
