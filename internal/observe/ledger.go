package observe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// maxNamed is several times the pods that a node runs.
const maxNamed = 2000

// ledger is what has been recorded in one boot. It lets a reader of the journal tell whether a reboot has every pod.
type ledger struct {
	boot         *record.Boot
	hasBeenReady bool
	listed       bool

	// The reboot that led to this boot.
	missing        map[string]record.Running // the pods that the last agent left running, and that have not been found
	ofReboot       podSet                    // as at the first list
	lastAdmission  int64
	foundLastAgent bool // its pod
	ranUnwatched   bool

	// The reboot that may come next.
	drained, shutDown podSet
	blind             bool // Its drain or its shutdown was not watched throughout.
}

type podSet map[record.ID]bool

func newLedger(boot *record.Boot) *ledger {
	l := &ledger{boot: boot, missing: map[string]record.Running{}, ofReboot: podSet{}, drained: podSet{}, shutDown: podSet{}}
	for _, pod := range boot.Earlier.Running {
		l.missing[pod.UID] = pod
	}
	for _, id := range boot.Earlier.Expected {
		switch {
		case !boot.Resumed():
			l.ofReboot[id] = true
		case boot.Earlier.Cordoned:
			l.drained[id] = true
		default:
			l.shutDown[id] = true
		}
	}
	return l
}

func goingDown(node *record.Node) bool { return node.Drain.UnderWay || node.Shutdown.UnderWay }

// nodeChanged forgets a drain or a shutdown that was called off.
func (l *ledger) nodeChanged(node *record.Node) {
	if !node.Drain.UnderWay {
		clear(l.drained)
	}
	if node.Ready {
		clear(l.shutDown)
		l.hasBeenReady = true
	}
	switch {
	case !goingDown(node):
		l.blind = false
	case node.Shutdown.StartUnseen:
		l.blind = true
	}
}

// wasAway takes the node as it is after an absence. A drain or a shutdown that is under way may have taken pods meanwhile.
func (l *ledger) wasAway(node *record.Node) {
	if goingDown(node) {
		l.blind = true
	}
}

func (l *ledger) found(pod *record.Pod) {
	boot := l.boot.AtByNode.Unix()
	if pod.UID == l.boot.Earlier.AgentUID {
		l.foundLastAgent = true
	}
	if pod.AdmittedAt < boot && !pod.Refused() {
		l.lastAdmission = max(l.lastAdmission, pod.AdmittedAt)
	}
	// Such a pod shows only its last end, and no longer how it took the reboot.
	ranAgainAndEnded := l.boot.RanBeforeBoot(pod.UID) && pod.Terminated() && pod.LivedAt() >= boot
	if !ranAgainAndEnded {
		delete(l.missing, pod.UID)
	}
}

func (l *ledger) notFound() []record.Running {
	return slices.SortedFunc(maps.Values(l.missing), byUID)
}

func byUID(a, b record.Running) int { return cmp.Compare(a.UID, b.UID) }

// enter notes that a pod's end has its record.
func (l *ledger) enter(end *record.Record) {
	switch {
	case end.Outcome == record.NeverStarted:
		return // These come in floods, and no reboot is the worse for them.
	case end.Seen == record.NodeBack:
		if !l.listed && l.boot.FollowsAnAgent() {
			l.name(l.ofReboot, end)
		}
	case end.Drained:
		l.name(l.drained, end)
	case end.Seen == record.NodeDown:
		l.name(l.shutDown, end)
	}
}

func (l *ledger) name(set podSet, end *record.Record) {
	if len(set) < maxNamed {
		set[record.IDOf(end.UID)] = true
	}
}

// booted is what the fact NodeBooted says.
func (l *ledger) booted() record.Change {
	boot := l.boot
	c := record.Change{BootedAt: boot.At, Talos: boot.Talos}
	if l.lastAdmission != 0 {
		c.LastAdmission = time.Unix(l.lastAdmission, 0).UTC()
	}
	if !boot.FollowsAnAgent() {
		c.FirstBoot = boot.First
		return c
	}
	c.PreviousBootID = boot.Earlier.BootID
	c.LastAlive = boot.Earlier.TS
	c.AgentStopped = boot.Earlier.AgentStopped
	c.ShuttingDown = boot.Earlier.ShuttingDown
	c.Since = boot.Earlier.Since
	c.Watched = boot.Earlier.Watched() && len(l.ofReboot) < maxNamed
	c.Expected = slices.Sorted(maps.Keys(l.ofReboot))
	return c
}

// stopped is the pods that the drain or the shutdown under way has ended so far.
func (l *ledger) stopped() []record.ID {
	both := maps.Clone(l.drained)
	maps.Copy(both, l.shutDown)
	return slices.Sorted(maps.Keys(both))
}
