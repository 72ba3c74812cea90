package judge

import (
	"cmp"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// This file replays the notes into a timeline for each boot. pod.go does the same for each pod.

// In seconds.
const (
	// deadConnectionTime is how long a connection can be dead before its watch closes.
	deadConnectionTime = 12
	kubeletRetry       = int64(record.KubeletRetry / time.Second)
	longestStart       = int64(record.LongestStart / time.Second)
	longestShutdown    = int64(record.LongestShutdown / time.Second)
)

// timelines are one node's.
type timelines struct {
	boots []*boot
	pods  []*pod
	byUID map[string]*pod
	// lastLook is the last time at which a watch was open.
	lastLook int64
}

// boot is the node's timeline under one boot ID.
type boot struct {
	id         string
	next       *boot
	first, now nodewatch.NodeState
	firstSeen  int64
	// began is no earlier than the last note of the boot before, whatever the uptime says.
	began int64
	// readySince is what the Node first said of that. After a crash it can be from the boot before.
	readySince int64

	watches    []*watch
	open       *watch // nil while none is
	serverAway bool
	// lastSign is the time of its last note. lastWord is the kind of its last agent's final note.
	lastSign  int64
	lastWord  notes.Kind
	lostNotes bool

	// The cordon and the shutdown that nothing was seen to call off.
	cordon, shutdown change
	// ordinaryAt is the last time at which it was seen not to be shutting down.
	ordinaryAt int64

	settledAt     int64
	settledReboot *record.Reboot
}

// change came after one time, and by another. They are the same if it was seen to happen.
type change struct{ after, by int64 }

// watch is a stretch in which every change has its note.
type watch struct {
	from, to int64
	// The server was away before it, or after it.
	reconnected, cutOff bool
}

func replay(all []*notes.Note) *timelines {
	t := &timelines{byUID: map[string]*pod{}}
	var b *boot
	for _, n := range all {
		if n.Kind == notes.NodeIs && (b == nil || b.id != n.Node.BootID) {
			b = newBoot(b, n)
			t.boots = append(t.boots, b)
		}
		if b == nil {
			continue
		}
		switch n.Kind {
		case notes.NodeIs:
			b.takeNode(n)
		case notes.PodIs:
			t.takePod(n, b)
		case notes.PodGone:
			t.takeGone(n, b)
		}
		b.takeWatch(n)
		if len(b.watches) > 0 {
			t.lastLook = b.lastWatch().lastLook()
		}
	}
	return t
}

func newBoot(before *boot, n *notes.Note) *boot {
	b := &boot{id: n.Node.BootID, first: *n.Node, firstSeen: n.At, began: n.Node.BootedAt}
	if before != nil {
		before.next = b
		b.began = max(b.began, min(before.lastSign+1, n.At))
	}
	return b
}

func (b *boot) takeNode(n *notes.Note) {
	was := b.now
	b.now = *n.Node
	since := n.Date(b.now.Since)
	switch {
	case b.now.Ready:
		b.readySince = cmp.Or(b.readySince, since)
		b.shutdown = change{}
	case !b.now.ShuttingDown:
		// Whatever the node controller makes of the kubelet's silence, a shutdown goes on.
	case b.shutdown.by == 0 && was.Ready:
		b.beginShutdown(b.ordinaryAt, since, n.At)
	case b.shutdown.by == 0:
		b.beginShutdown(b.ordinaryAt, n.At, n.At) // Its time may be that of an earlier trouble.
	case was.ShuttingDown && was.Since != b.now.Since:
		b.beginShutdown(b.lastSign, since, n.At) // It was Ready in between.
	}

	drainIsOver := b.shutdown.by != 0 && was.ShuttingDown
	switch {
	case drainIsOver:
		return
	case !b.now.Cordoned:
		b.cordon = change{}
	case b.cordon.by == 0 && b.open != nil:
		b.cordon = change{after: n.At, by: n.At}
	case b.cordon.by == 0:
		b.cordon = change{after: max(1, b.began, b.lastWatch().to), by: n.At}
	}
}

func (b *boot) beginShutdown(after, by, now int64) {
	b.shutdown = change{after: after, by: cmp.Or(by, now)}
	if b.open.hearsAllNews(now) {
		b.shutdown.after = b.shutdown.by
	}
}

// hearsAllNews is true if the kubelet too is known to reach the server. It takes nil for no watch.
func (x *watch) hearsAllNews(now int64) bool {
	return x != nil && (!x.reconnected || now >= x.from+kubeletRetry)
}

func (b *boot) takeWatch(n *notes.Note) {
	switch n.Kind {
	case notes.Lost:
		b.open = nil
		b.lastWord = notes.Lost
		b.lostNotes = true
		return
	case notes.Settled:
		b.settledAt = n.At
		b.settledReboot = n.Reboot
	case notes.Listed:
		b.open = &watch{from: n.At, reconnected: b.serverAway || n.Retried}
		b.watches = append(b.watches, b.open)
		b.serverAway = false
		b.lastWord = ""
		b.lostNotes = false
	case notes.Stopped, notes.Alive:
		b.lastWord = cmp.Or(b.lastWord, n.Kind)
	}

	b.lastSign = max(b.lastSign, n.At)
	if b.open == nil {
		return
	}
	b.open.to = max(b.open.to, n.At)
	b.open.cutOff = n.Kind == notes.CutOff
	b.serverAway = b.open.cutOff
	if b.open.hearsAllNews(b.open.to) && b.shutdown.by == 0 {
		b.ordinaryAt = max(b.ordinaryAt, b.open.lastLook())
	}
	if n.Kind == notes.CutOff || n.Kind == notes.Stopped || n.Kind == notes.Alive {
		b.open = nil
	}
}

func (t *timelines) takePod(n *notes.Note, b *boot) {
	p := t.byUID[n.Pod.UID]
	if p == nil {
		p = newPod(n, b)
		t.byUID[p.UID] = p
		t.pods = append(t.pods, p)
	}
	if n.Passing && b.open == nil {
		p.judgedUntil = t.lastLook
	}
	wasMarked := p.marked != 0
	p.take(n, b.now.Forgets)
	p.takeReadiness(n, b)
	if p.marked != 0 && !wasMarked {
		b.takeMark(p.marked)
	}
}

// takeMark is for the news that a shutdown has ended a pod.
func (b *boot) takeMark(marked int64) {
	foundAtTheStart := len(b.watches) == 0 && b.settledAt == 0
	switch {
	case foundAtTheStart && b.now.Ready && b.first.BootedAt == 0:
		b.began = max(b.began, marked+1) // Off the node, nothing else dates the boot.
	case b.open != nil && !b.now.Ready && b.shutdown.by == 0:
		b.shutdown = change{after: min(b.ordinaryAt, marked-1), by: marked} // A mark comes at the end of a stop, so its start was not seen.
	}
}

func (t *timelines) takeGone(n *notes.Note, b *boot) {
	p := t.byUID[n.Gone]
	if p == nil {
		return
	}
	p.takeReadiness(n, b)
	wentUnseen := p.seenOver == 0 && p.deleted == 0
	wasCordonedBefore := b.cordon.by != 0 && b.cordon.by < n.At-slack
	if wentUnseen && wasCordonedBefore {
		p.deleted = n.At
	}
	p.gone = n.At
	p.seenOver = cmp.Or(p.seenOver, n.At)
}

// lastWatch returns an empty watch if there was none.
func (b *boot) lastWatch() *watch {
	if len(b.watches) == 0 {
		return &watch{from: b.began, to: b.began}
	}
	return b.watches[len(b.watches)-1]
}

// lastedUntil is false of a time that only a wrong clock can have put in this boot.
func (b *boot) lastedUntil(at int64) bool {
	return b.next == nil || at <= cmp.Or(b.next.bootedAt(), never)
}

// listedAt is when its first watch opened, or 0.
func (b *boot) listedAt() int64 {
	if len(b.watches) == 0 {
		return 0
	}
	return b.watches[0].from
}

func (x *watch) lastLook() int64 {
	if x.cutOff {
		return x.to - deadConnectionTime
	}
	return x.to
}

// bootedAt is 0 unless the uptime gives it. In a container, a pod can see its host's.
func (b *boot) bootedAt() int64 {
	if b.began != b.first.BootedAt {
		return 0
	}
	return b.began
}

// backAt is when the node became Ready, or 0 if it has not.
func (b *boot) backAt(pods []*pod) int64 {
	keptItsOldTime := b.readySince < b.began
	isABlips := b.bootedAt() != 0 && b.readySince > b.began+longestStart
	switch {
	case b.readySince == 0:
		return 0
	case keptItsOldTime || isABlips:
		return b.firstSignOfItsKubelet(pods)
	}
	return b.readySince
}

// firstSignOfItsKubelet is the start of the boot's first container, or else the first sight of its ID.
func (b *boot) firstSignOfItsKubelet(pods []*pod) int64 {
	signs := []int64{b.firstSeen}
	for _, p := range pods {
		for _, c := range p.containers {
			for _, r := range c.runs {
				signs = append(signs, r.start)
			}
		}
	}
	return firstFrom(b.began, signs)
}
