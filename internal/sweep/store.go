package sweep

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// budget bounds the bytes of pods that are held. Those that do not fit come with a later list.
	budget = 8 << 20
	// overhead is what a pod costs beside itself, in the store, the engine and the queue.
	overhead = 256
	// A pod that did not fit is listed again when it falls due, within these bounds since the last list.
	relistSoonest, relistLatest = 5 * time.Second, 5 * time.Minute
)

// state is where a pod stands.
type state uint8

const (
	waiting state = iota
	dormant       // kept for now, and perhaps not once its node has booted
	due
	failedOnce
	failing
	// A pod in these states is not held. Only the state is, so that nothing is done twice.
	logged // by a dry run
	swept
	states
)

// room gives a pod more of the budget the likelier it is to go soon, so that none is crowded out by
// pods that wait or that keep failing.
func (s state) room() int {
	return budget / 16 * [states]int{waiting: 12, dormant: 12, due: 16, failedOnce: 14, failing: 13}[s]
}

// entry is one pod, by UID. A name would not do: a StatefulSet reuses it.
type entry struct {
	pod   *record.Pod // nil unless it is held
	state state
}

// store holds the pods that may yet be deleted. One that is kept for good costs nothing.
type store struct {
	mu          sync.Mutex
	entries     map[string]entry
	count, held [states]int // the entries, and those of them with a pod
	bytes       int

	// Since the last list began: the pods that did not fit, and when the first of those that wait falls due.
	crowdedOut [states]int
	firstDue   time.Time
}

// put files the newest version of a pod.
func (s *store) put(pod *record.Pod, to state, dueAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.file(pod, to, dueAt)
}

// refile is put for a version that may have been replaced or removed meanwhile. That it was swept holds for any.
func (s *store) refile(pod *record.Pod, to state, dueAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e, has := s.entries[pod.UID]; has && (e.pod == pod || to == swept) {
		s.file(pod, to, dueAt)
	}
}

func (s *store) file(pod *record.Pod, to state, dueAt time.Time) {
	if s.entries[pod.UID].state == swept {
		return
	}
	s.drop(pod.UID)
	e := entry{state: to}
	if s.bytes < to.room() {
		e.pod = pod
		s.held[to]++
		s.bytes += pod.Size() + overhead
	} else if to < logged {
		s.crowdedOut[to]++
		if !dueAt.IsZero() && (s.firstDue.IsZero() || dueAt.Before(s.firstDue)) {
			s.firstDue = dueAt
		}
		if to < failedOnce {
			return
		}
	}
	s.entries[pod.UID] = e
	s.count[to]++
}

func (s *store) drop(uid string) {
	if e, has := s.entries[uid]; has {
		delete(s.entries, uid)
		if s.count[e.state]--; e.pod != nil {
			s.held[e.state]--
			s.bytes -= e.pod.Size() + overhead
		}
	}
}

func (s *store) remove(uid string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(uid)
}

// get returns the pod if it is held, and whether anything is known of it.
func (s *store) get(uid string) (*record.Pod, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, has := s.entries[uid]
	return e.pod, has
}

func (s *store) uids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.entries))
}

func (s *store) beginList() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crowdedOut, s.firstDue = [states]int{}, time.Time{}
}

// nodeChanged makes a list due, since the pods that did not fit may have been waiting for that.
func (s *store) nodeChanged(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.firstDue = now
}

// needsList says whether pods are missing, and whether it is time to list them.
func (s *store) needsList(now time.Time, sinceList time.Duration) (missing, list bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	missing = s.crowdedOut != [states]int{}
	room := s.crowdedOut[due] > 0 && s.bytes < budget || s.bytes < budget/4
	fellDue := !s.firstDue.IsZero() && !now.Before(s.firstDue) && sinceList >= relistSoonest
	return missing, missing && (s.held[due] == 0 && (room || fellDue) || sinceList >= relistLatest)
}

func (s *store) counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Counts{WouldSweep: s.count[logged], Failed: s.count[failedOnce] + s.count[failing], Waiting: s.count[waiting] + s.crowdedOut[waiting]}
}
