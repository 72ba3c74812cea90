package sweep

import (
	"maps"
	"slices"
	"sync"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// steps are what a sweep has done about one pod.
type steps struct {
	journaled, logged written
	evidence          Record // what was last written
	recordStands      bool   // It has not been taken back.
	takenBack         int    // records
	loggedDryRun      bool
	deleted           bool // The server confirmed it.
	maybeDeleted      bool // A DELETE failed in a way that may have taken effect.
	attempts          int  // DELETEs since it last fell due
}

// forgetRecord has the pod get a new record, should it fall due again.
func (s *steps) forgetRecord() {
	s.journaled = written{}
	s.logged = written{}
	s.evidence = nil
}

// written is a record that is safely out. Its zero value is none.
type written struct {
	done bool
	ends int // how many containers' ends it has
}

func writtenOf(pod *nodewatch.Pod) written { return written{done: true, ends: pod.State.Ends()} }

// covers is false again once the kubelet has reported more of the pod than the record has.
func (w written) covers(pod *nodewatch.Pod) bool { return w.done && w.ends >= pod.State.Ends() }

// progress has the steps of each pod that anything was done about, by UID.
type progress struct {
	mu    sync.Mutex
	byUID map[string]steps
}

func (p *progress) get(uid string) steps {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byUID[uid]
}

// update returns the changed steps.
func (p *progress) update(uid string, change func(*steps)) steps {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byUID == nil {
		p.byUID = map[string]steps{}
	}
	changed := p.byUID[uid]
	change(&changed)
	p.byUID[uid] = changed
	return changed
}

func (p *progress) uids() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.byUID))
}

func (p *progress) forget(uid string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byUID, uid)
}

// clearAttempts is true if there were any. It keeps nothing for a pod that has none.
func (p *progress) clearAttempts(uid string) bool {
	if p.get(uid).attempts == 0 {
		return false
	}
	p.update(uid, func(taken *steps) { taken.attempts = 0 })
	return true
}
