package sweep

import (
	"maps"
	"slices"
	"sync"

	"github.com/nodesweep/nodesweep/internal/record"
)

// note is what a sweep has done about one pod.
type note struct {
	journaled, logged written
	loggedDryRun      bool
	deleted           bool // The server confirmed it.
	maybeDeleted      bool // A DELETE failed in a way that may have taken effect.
	attempts          int  // DELETEs since it last fell due
}

// written is a record that is safely out. Its zero value is none.
type written struct {
	done bool
	ends int // how many containers' ends it has
}

func writtenOf(pod *record.Pod) written { return written{done: true, ends: pod.Ends()} }

// covers is false again once the kubelet has reported more of the pod than the record has.
func (w written) covers(pod *record.Pod) bool { return w.done && w.ends >= pod.Ends() }

// notes has one for each pod that anything was done about, by UID.
type notes struct {
	mu    sync.Mutex
	byUID map[string]note
}

func (n *notes) get(uid string) note {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.byUID[uid]
}

// update returns the changed note.
func (n *notes) update(uid string, change func(*note)) note {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byUID == nil {
		n.byUID = map[string]note{}
	}
	changed := n.byUID[uid]
	change(&changed)
	n.byUID[uid] = changed
	return changed
}

func (n *notes) uids() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.byUID))
}

func (n *notes) forget(uid string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byUID, uid)
}

// clearAttempts is true if there were any. It makes no note for a pod that has none.
func (n *notes) clearAttempts(uid string) bool {
	if n.get(uid).attempts == 0 {
		return false
	}
	n.update(uid, func(n *note) { n.attempts = 0 })
	return true
}
