package observe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// SignOfLifeEvery bounds the writes of a node at rest, which may run on an SD card.
	SignOfLifeEvery = time.Minute
	// maxAbsence is how long an agent may have been stopped, or cut off, before its node went down, and still have seen every pod.
	maxAbsence = 5 * time.Minute
	// maxNamed is several times the pods that a node runs.
	maxNamed = 2000
)

// ledger is what has been recorded in one boot. It lets a reader of the journal tell whether a reboot has every pod.
type ledger struct {
	boot         *record.Boot
	hasBeenReady bool
	listed       bool

	// The reboot that led to this boot. These are complete at the first list.
	missing     map[string]record.Running // the pods that the last agent left running, and that have not been found
	ofReboot    podSet
	unwitnessed bool // A pod came and went with no agent there.

	// The reboot that may come next.
	drained, shutDown podSet
}

type podSet map[record.ID]bool

func (s podSet) add(id record.ID) {
	if len(s) < maxNamed {
		s[id] = true
	}
}

func newLedger(boot *record.Boot) *ledger {
	l := &ledger{boot: boot, missing: map[string]record.Running{}, ofReboot: podSet{}, drained: podSet{}, shutDown: podSet{}}
	for _, pod := range boot.Earlier.Running {
		l.missing[pod.UID] = pod
	}
	for _, id := range boot.Earlier.Expected {
		switch {
		case !boot.Resumed():
			l.ofReboot.add(id)
		case boot.Earlier.Cordoned:
			l.drained.add(id)
		default:
			l.shutDown.add(id)
		}
	}
	return l
}

// nodeChanged forgets a drain or a shutdown that was called off.
func (l *ledger) nodeChanged(node *record.Node) {
	if !node.Cordoned {
		clear(l.drained)
	}
	if node.Ready {
		clear(l.shutDown)
		l.hasBeenReady = true
	}
}

func (l *ledger) found(uid string) { delete(l.missing, uid) }

func (l *ledger) notFound() []record.Running {
	return slices.SortedFunc(maps.Values(l.missing), byUID)
}

func byUID(a, b record.Running) int { return cmp.Compare(a.UID, b.UID) }

// enter notes that a pod's end has its record.
func (l *ledger) enter(end *record.Record, skew time.Duration) {
	switch {
	case end.Outcome == record.NeverStarted:
		return // These come in floods, and no reboot is the worse for them.
	case end.Seen == record.NodeBack:
		l.enterOfReboot(end, skew)
	case end.Drained:
		l.drained.add(record.IDOf(end.UID))
	case end.Seen == record.NodeDown:
		l.shutDown.add(record.IDOf(end.UID))
	}
}

func (l *ledger) enterOfReboot(end *record.Record, skew time.Duration) {
	if l.listed || !l.boot.FollowsAnAgent() {
		return
	}
	l.ofReboot.add(record.IDOf(end.UID))
	startedAt, err := time.Parse(time.RFC3339, end.StartedAt)
	if err == nil && startedAt.Add(skew).Sub(l.boot.Earlier.TS) > 2*SignOfLifeEvery {
		l.unwitnessed = true
	}
}

// booted is what the fact NodeBooted says.
func (l *ledger) booted(now time.Time) record.Change {
	boot := l.boot
	if !boot.FollowsAnAgent() {
		return record.Change{BootedAt: boot.At, FirstBoot: boot.First}
	}
	return record.Change{
		BootedAt:       boot.At,
		PreviousBootID: boot.Earlier.BootID,
		LastAlive:      boot.Earlier.TS,
		AgentStopped:   boot.Earlier.AgentStopped,
		ShuttingDown:   boot.Earlier.ShuttingDown,
		Since:          boot.Earlier.Since,
		Watched:        l.watchedToTheEnd(now),
		Expected:       slices.Sorted(maps.Keys(l.ofReboot)),
	}
}

// watchedToTheEnd is true if an agent was there until the last boot was over.
func (l *ledger) watchedToTheEnd(now time.Time) bool {
	last := l.boot.Earlier
	bootedAt := cmp.Or(l.boot.At, now)
	stoppedWhileUp := last.AgentStopped && !last.ShuttingDown
	leftEarly := stoppedWhileUp && bootedAt.Sub(last.TS) > maxAbsence
	longCutOff := !last.CutOffAt.IsZero() && last.TS.Sub(last.CutOffAt) >= maxAbsence
	return !leftEarly && !longCutOff && !l.unwitnessed
}

// stopped is the pods that the drain or the shutdown under way has ended so far.
func (l *ledger) stopped() []record.ID {
	both := maps.Clone(l.drained)
	maps.Copy(both, l.shutDown)
	return slices.Sorted(maps.Keys(both))
}
