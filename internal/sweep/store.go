package sweep

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// budget bounds the bytes of pods that are held. Those that do not fit come with a later list.
	budget = 12 << 20
	// overhead is what an entry costs beside its pod, in the store and in the queue.
	overhead = 288
)

// state is where a pod stands.
type state uint8

const (
	absent state = iota
	kept
	waiting
	due
	failing // due, and tried before
	spared  // due, and logged in a dry run
	swept
	states
)

// entry is one pod, by UID. A name would not do: a StatefulSet reuses it.
type entry struct {
	uid    string
	pod    *policy.Pod // nil unless it is held
	state  state
	listed bool // seen since the last list began

	recorded, announced bool // its record was written, for a delete or for a dry run
	ends                int  // how many containers' ends that record had
	abandoned           bool // the feed wants no more attempts
	attempts            int32

	witness

	// The gate's own.
	parked, probing, slow        bool
	backoffs                     int32
	notBefore, firstTry, lastTry time.Time
}

// store holds the pods that may yet be deleted. One that is kept for good costs nothing.
type store struct {
	byUID       map[string]*entry
	count, held [states]int // the entries, and those of them with a pod
	bytes       int

	// Since the last list began: the pods that got no entry, and those that were wanted and did not fit.
	passedOver, crowdedOut [states]int
}

// find returns the pod's entry, or a new one that place may add.
func (s *store) find(uid string) *entry {
	if p := s.byUID[uid]; p != nil {
		return p
	}
	return &entry{uid: uid}
}

// place sets an entry's state, and holds its pod if that is wanted and there is room. An entry
// without a pod stays only if something was done about it that must not be done twice, or to see it go.
func (s *store) place(p *entry, pod *policy.Pod, to state, wanted bool) {
	s.remove(p)
	if wanted && s.bytes < room(p, to) {
		p.pod = pod
		s.held[to]++
		s.bytes += pod.Size() + overhead
	} else if wanted {
		s.crowdedOut[to]++
	}
	if p.pod == nil && !p.recorded && !p.announced && (!p.followed || len(s.byUID) >= maxFollowed) {
		s.passedOver[to]++
		return
	}
	p.state = to
	s.count[to]++
	s.byUID[p.uid] = p
}

// room gives a pod more of the budget the likelier it is to go soon, so that none is crowded out by
// pods that wait or that keep failing.
func room(p *entry, in state) int {
	switch {
	case in == due:
		return budget
	case in == failing && p.attempts < 2:
		return budget * 14 / 16
	case in == failing:
		return budget * 13 / 16
	}
	return budget * 12 / 16
}

func (s *store) remove(p *entry) {
	if p.pod != nil {
		s.held[p.state]--
		s.bytes -= p.pod.Size() + overhead
	}
	if p.state != absent {
		s.count[p.state]--
		delete(s.byUID, p.uid)
	}
	p.pod, p.state = nil, absent
}

// total counts the pods in a state, held or not.
func (s *store) total(of state) int { return s.count[of] + s.passedOver[of] }

// incomplete is true if a list would bring pods that are wanted and not held.
func (s *store) incomplete() bool { return s.crowdedOut != [states]int{} }
