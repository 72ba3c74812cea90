package notes

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

const (
	// RenewalTime is how long a watch may be closed, and count as only renewed.
	RenewalTime = 2 * time.Second
	// FlapTime is the time in which a pod's Ready is noted at most mostFlaps times. A probe that flaps would wear out an SD card.
	FlapTime  = time.Hour
	mostFlaps = 6
	// With mostPods in the notes, a pod that is dead at first sight gets none. That is what some twenty reboots of a full node leave.
	mostPods = 2500
)

// Taker writes a note whenever the node or a pod differs from its last one. It reads no clock and opens no file.
type Taker struct {
	*book
	config func() Config
	// stored is the heartbeat of a journal that has no notes, as after an upgrade. The reboot that led to its boot ID is on record already.
	stored *record.Heartbeat

	startedAt time.Time
	// listed is true once this agent has, in this boot. Until then the earlier notes hold all that is known.
	listed bool
	// outdated is true if some pod may differ from its last note with no change to show it.
	outdated bool
	// overflowed is true if some pod has had no note since the last list, as there were too many.
	overflowed bool
	closedAt   time.Time // when the watches did, if that has yet to be noted

	flaps      map[string]int // by UID
	flapsSince time.Time
}

// NewTaker goes on from what the last agent left.
func NewTaker(left Left, config func() Config, now time.Time) *Taker {
	t := &Taker{book: newBook(left.Notes), config: config, startedAt: now, flaps: map[string]int{}}
	if t.node == nil {
		t.book = newBook(nil)
		t.stored = left.Heartbeat
	} else {
		t.add(left.ending())
	}
	return t
}

// BootID is for after the first list.
func (t *Taker) BootID() string { return t.node.Node.BootID }

// Take takes the view's next change.
func (t *Taker) Take(c nodewatch.Change) {
	t.Tick(c.Moment)
	if !t.listed {
		return
	}
	switch c.Kind {
	case nodewatch.NodeChanged:
		t.takeNode(c.Node, c.Moment)
	case nodewatch.PodChanged:
		t.takePod(c.Pod, c.Moment)
	case nodewatch.PodGone:
		t.takeGone(c.Pod.UID, c.Moment)
	case nodewatch.Disconnected:
		t.closedAt = c.Now
	case nodewatch.Connected:
		t.closedAt = time.Time{}
	case nodewatch.Skipped:
		t.cutOff(c.Moment)
	}
}

// Tick notes what time alone brings. It is due once a second.
func (t *Taker) Tick(m nodewatch.Moment) {
	if !t.closedAt.IsZero() && m.Now.Sub(t.closedAt) > RenewalTime {
		t.cutOff(nodewatch.Moment{Now: t.closedAt, Skew: m.Skew})
	}
	if m.Now.Sub(t.flapsSince).Abs() >= FlapTime {
		t.forgiveFlaps(m)
	}
}

// Stop notes that the agent was told to.
func (t *Taker) Stop(m nodewatch.Moment) {
	if t.listed {
		t.note(&Note{Kind: Stopped}, m)
	}
}

// HasListed is false until this agent has a note of its own.
func (t *Taker) HasListed() bool { return t.listed }

// HasOverflowed is true if there may be dead pods that have no note.
func (t *Taker) HasOverflowed() bool { return t.overflowed }

// WantsList is true if List should be called, as soon as the view is current.
func (t *Taker) WantsList() bool { return !t.listed || !t.watching || t.outdated }

// LookAgain is for a change of the config, which may alter any pod's terms.
func (t *Taker) LookAgain() { t.outdated = true }

// List takes the whole view. Every change up to it must have been taken.
func (t *Taker) List(view nodewatch.Snapshot) {
	if !view.Current || !t.isOfThisBoot(view.Node) {
		return
	}
	t.takeNode(view.Node, view.Moment)
	if t.stored != nil && t.stored.BootID == view.Node.State.BootID {
		t.add(&Note{Kind: Settled, At: t.stored.TS.Unix(), Skew: t.node.Skew})
	}
	t.stored = nil

	t.overflowed = false
	gone := maps.Clone(t.pods)
	slices.SortFunc(view.Pods, mostTellingFirst)
	for _, pod := range view.Pods {
		delete(gone, pod.UID)
		t.takePod(pod, view.Moment)
	}
	for _, uid := range slices.Sorted(maps.Keys(gone)) {
		t.takeGone(uid, view.Moment)
	}
	if !t.watching {
		retried := !t.listed && view.Now.Sub(t.startedAt) > RenewalTime
		t.note(&Note{Kind: Listed, Retried: retried}, view.Moment)
	}
	t.listed = true
	t.outdated = false
}

// mostTellingFirst matters in a flood, where the later pods get only passing notes.
func mostTellingFirst(a, b *nodewatch.Pod) int {
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.State.CreatedAt, a.State.CreatedAt), cmp.Compare(a.UID, b.UID))
}

func rank(pod *nodewatch.Pod) int {
	const live, shutDown, other = 0, 1, 2
	switch {
	case !pod.Terminated():
		return live
	case pod.State.MarkedAt != 0:
		return shutDown
	}
	return other
}

// isOfThisBoot is false while the Node still shows the boot before. An agent can start a moment before the kubelet posts the new ID.
func (t *Taker) isOfThisBoot(node *nodewatch.Node) bool {
	if !node.Exists || node.State.BootID == "" || node.Stale {
		return false
	}
	var lastID string
	var lastAt int64
	switch {
	case t.node != nil:
		lastID = t.BootID()
		lastAt = t.lastAt
	case t.stored != nil:
		lastID = t.stored.BootID
		lastAt = t.stored.TS.Unix()
	}
	bootedSince := node.State.BootedAt > lastAt
	return node.State.BootID != lastID || !bootedSince
}

func (t *Taker) note(n *Note, m nodewatch.Moment) { t.write(n, m.Now.Unix(), int64(m.Skew.Seconds())) }

func (t *Taker) cutOff(m nodewatch.Moment) {
	if t.watching {
		t.note(&Note{Kind: CutOff}, m)
	}
	t.closedAt = time.Time{}
}

func (t *Taker) takeNode(node *nodewatch.Node, m nodewatch.Moment) {
	differs := t.node == nil || *t.node.Node != node.State
	if node.Exists && differs {
		t.note(&Note{Kind: NodeIs, Node: &node.State}, m)
		t.forgiveFlaps(m)
	}
}

// takePod passes over a static pod's mirror, which never shows how it ended.
func (t *Taker) takePod(pod *nodewatch.Pod, m nodewatch.Moment) {
	if pod.Mirror {
		return
	}
	last := t.pods[pod.UID]
	if last == nil && pod.Terminated() && len(t.pods) >= mostPods {
		t.overflowed = true
		return
	}
	config := t.config()
	n := config.NoteOf(pod)
	n.ReadyAgain = readyAgain(last, n, m.Now)
	if last == nil || !sameButForReady(last, n) {
		t.note(n, m)
		return
	}
	unchanged := last.Pod.Ready == n.Pod.Ready && last.Pod.ReadySince == n.Pod.ReadySince
	if unchanged && !last.Flapping {
		return
	}
	t.flaps[pod.UID]++
	n.Flapping = t.flaps[pod.UID] > mostFlaps
	if !n.Flapping || !last.Flapping {
		t.note(n, m)
	}
}

// readyAgain is 0 if a note's own time for Ready will do. The last note may be nil.
func readyAgain(last, n *Note, now time.Time) int64 {
	switch {
	case last == nil || !n.Pod.Ready:
		return 0
	case last.Pod.Ready && n.Pod.ReadySince == last.Pod.ReadySince:
		return last.ReadyAgain
	case !last.Pod.Ready && n.Pod.ReadySince < last.Pod.ReadySince && sameButForReady(last, n):
		return now.Unix()
	}
	return 0
}

func sameButForReady(a, b *Note) bool {
	first := *a.Pod
	first.Ready = b.Pod.Ready
	first.ReadySince = b.Pod.ReadySince
	return reflect.DeepEqual(&first, b.Pod) && reflect.DeepEqual(a.Terms, b.Terms)
}

// forgiveFlaps has every pod's Ready noted again.
func (t *Taker) forgiveFlaps(m nodewatch.Moment) {
	for _, flaps := range t.flaps {
		t.outdated = t.outdated || flaps > mostFlaps
	}
	clear(t.flaps)
	t.flapsSince = m.Now
}

func (t *Taker) takeGone(uid string, m nodewatch.Moment) {
	if t.Has(uid) {
		t.note(&Note{Kind: PodGone, Gone: uid}, m)
	}
}
