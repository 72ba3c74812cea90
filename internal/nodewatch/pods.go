package nodewatch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/record"
)

// Where a change came from. Only a watch says when it happened.
const (
	fromWatch = true
	fromList  = false
)

// PodStore is the side of the view that the watch on the pods fills.
type PodStore struct{ view *View }

// PodStore returns it.
func (v *View) PodStore() PodStore { return PodStore{v} }

// Shrink returns a pod's small form. That is the view's own copy if it has this version, so that a new list does not double the memory.
func (s PodStore) Shrink(in *corev1.Pod) *record.Pod {
	v := s.view
	v.mu.Lock()
	held := v.pods[string(in.UID)]
	v.mu.Unlock()
	if held != nil && held.ResourceVersion == in.ResourceVersion {
		return held
	}
	return record.NewWatchedPod(in)
}

// Replace takes a fresh list.
func (s PodStore) Replace(pods []*record.Pod) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	gone := maps.Clone(v.pods)
	for _, pod := range pods {
		delete(gone, pod.UID)
		v.putPod(pod, fromList)
	}
	for _, pod := range gone {
		v.removePod(pod, fromList)
	}
	v.podsListed = true
	v.publish(Change{Kind: Listed})
}

// Put takes a pod that is new or has changed.
func (s PodStore) Put(pod *record.Pod) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	v.putPod(pod, fromWatch)
}

// Remove takes a pod that is gone, in its last version.
func (s PodStore) Remove(last *record.Pod) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	held := v.pods[last.UID]
	if held == nil {
		return
	}
	if !held.Terminated() {
		v.putPod(last, fromWatch) // That version may be the only one to show its end.
	}
	v.removePod(v.pods[last.UID], fromWatch)
}

// SetCurrent says whether the watch is open.
func (s PodStore) SetCurrent(current bool) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	wasCurrent := v.current()
	v.podsCurrent = current
	if current {
		v.podsCutAt = time.Time{}
	} else {
		v.podsCutAt = v.options.Now()
	}
	v.noteConnection(wasCurrent)
}

func (v *View) putPod(pod *record.Pod, watched bool) {
	// The server was asked for this node's pods only. That is checked again, since it is our whole scope.
	if pod.Node != v.options.Node {
		return
	}
	was := v.pods[pod.UID]
	if was != nil && was.ResourceVersion == pod.ResourceVersion {
		return
	}
	pod.SeenRunning = v.lastSeenRunning(was, pod)
	v.storePod(was, pod, watched)
}

func (v *View) storePod(was, pod *record.Pod, watched bool) {
	pod.Witnessed = witness(was, pod, v.node, watched, v.moment(v.node.Boot))
	v.pods[pod.UID] = pod
	v.publish(Change{Kind: PodChanged, Pod: pod, WasPod: was, Watched: watched})
}

func (v *View) removePod(pod *record.Pod, watched bool) {
	delete(v.pods, pod.UID)
	v.publish(Change{Kind: PodGone, Pod: pod, WasPod: pod, Watched: watched})
}

// lastSeenRunning is the earliest that a terminated pod can have ended, whatever its node's clock says.
func (v *View) lastSeenRunning(was, pod *record.Pod) time.Time {
	switch {
	case was == nil || !pod.Terminated():
		return time.Time{}
	case was.Terminated():
		return was.SeenRunning
	case was.Witnessed.Started || was.AdmittedAt != 0:
		return cmp.Or(v.podsCutAt, v.options.Now())
	}
	return time.Time{}
}

// announceEveryPod begins a boot. What was witnessed before it says nothing of this one.
func (v *View) announceEveryPod() {
	for _, uid := range slices.Sorted(maps.Keys(v.pods)) {
		anew := *v.pods[uid]
		v.storePod(nil, &anew, fromList) // With no earlier version, it is as if just found.
	}
	if v.podsListed {
		v.publish(Change{Kind: Listed})
	}
}
