package nodewatch

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// PodStore is the side of the view that the watch on the pods fills.
type PodStore struct{ view *View }

// PodStore returns it.
func (v *View) PodStore() PodStore { return PodStore{v} }

// Shrink returns a pod's small form. That is the view's own copy if it has this version, so that a new list does not double the memory.
func (s PodStore) Shrink(in *corev1.Pod) *Pod {
	v := s.view
	v.mu.Lock()
	held := v.pods[string(in.UID)]
	v.mu.Unlock()
	if held != nil && held.ResourceVersion == in.ResourceVersion {
		return held
	}
	return NewPod(in)
}

// Replace takes a fresh list.
func (s PodStore) Replace(pods []*Pod) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	gone := maps.Clone(v.pods)
	for _, pod := range pods {
		delete(gone, pod.UID)
		v.putPod(pod)
	}
	for _, pod := range gone {
		v.removePod(pod)
	}
}

// Put takes a pod that is new or has changed.
func (s PodStore) Put(pod *Pod) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	v.putPod(pod)
}

// Remove takes a pod that is gone, in its last version.
func (s PodStore) Remove(last *Pod) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	held := v.pods[last.UID]
	if held == nil {
		return
	}
	if !held.Terminated() {
		v.putPod(last) // That version may be the only one to show its end.
	}
	v.removePod(v.pods[last.UID])
}

// SetCurrent says whether the watch is open.
func (s PodStore) SetCurrent(current bool) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	wasCurrent := v.current()
	v.podsCurrent = current
	if current {
		v.podsCut = sighting{}
	} else {
		v.podsCut = v.sightNow()
	}
	v.announceConnection(wasCurrent)
}

func (v *View) putPod(pod *Pod) {
	// The server was asked for this node's pods only. That is checked again, since it is our whole scope.
	if pod.Node != v.options.Node {
		return
	}
	was := v.pods[pod.UID]
	if was != nil && was.ResourceVersion == pod.ResourceVersion {
		return
	}
	pod.sightings = v.sightingsOf(was, pod)
	v.pods[pod.UID] = pod
	v.publish(Change{Kind: PodChanged, Pod: pod, WasPod: was})
}

func (v *View) removePod(pod *Pod) {
	delete(v.pods, pod.UID)
	v.publish(Change{Kind: PodGone, Pod: pod, WasPod: pod})
}
