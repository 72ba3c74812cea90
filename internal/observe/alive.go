package observe

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/record"
)

// lastSign is how the last sign of life stands to the view.
type lastSign struct {
	at       time.Time
	cutOff   bool
	outdated bool
}

// outdatesSignOfLife is false of what only concerns pods that have ended.
func outdatesSignOfLife(c nodewatch.Change) bool {
	switch c.Kind {
	case nodewatch.PodChanged, nodewatch.PodGone:
		wasListed := c.WasPod != nil && !c.WasPod.Terminated()
		return wasListed || !c.Pod.Terminated()
	case nodewatch.Connected:
		return nodewatch.IsCutOff(c.CutOffAt, c.Now)
	}
	return true
}

// SignOfLifeDue is true after any change that the last one lacks, but at most once a second. At rest it is so once a minute.
// It takes when the view stopped being current, or zero.
func (o *Observer) SignOfLifeDue(now, cutOffAt time.Time) bool {
	age := now.Sub(o.lastSign.at).Abs() // The server's clock can step back.
	if !o.hasListed() || age < time.Second {
		return false
	}
	connectionChanged := nodewatch.IsCutOff(cutOffAt, now) != o.lastSign.cutOff
	return o.lastSign.outdated || connectionChanged || age >= record.SignOfLifeEvery
}

// SignOfLife is what the next agent needs, should this one end now. Every change up to the snapshot must have been observed.
// It is false until the pods have been listed: the last agent's sign of life still holds all that is known.
func (o *Observer) SignOfLife(view nodewatch.Snapshot, stopping bool) (_ record.Line, ok bool) {
	o.lastSign = lastSign{at: view.Now, cutOff: nodewatch.IsCutOff(view.CutOffAt, view.Now)}
	if !o.hasListed() {
		return record.Line{}, false
	}
	node := view.Node
	boot := node.Boot
	alive := record.Change{
		PreviousBootID: boot.Earlier.BootID,
		ShuttingDown:   node.Shutdown.UnderWay,
		Since:          node.Shutdown.At,
		LastShutdown:   lastShutdown(node),
		Cordoned:       node.Drain.UnderWay,
		AgentStopped:   stopping,
		Blind:          o.ledger.blind,
		SkewSeconds:    int64(view.Skew.Seconds()),
		Expected:       o.ledger.stopped(),
		Running:        running(view),
	}
	if boot.Resumed() {
		alive.PreviousBootID = boot.Earlier.PreviousBootID
	}
	if own := ownPod(view); own != nil {
		alive.AgentUID = own.UID
	}
	if o.lastSign.cutOff {
		alive.CutOffAt = view.CutOffAt.UTC().Truncate(time.Second)
	}
	return nodeFact(view.Now, node, record.NodeAlive, alive), true
}

func lastShutdown(node *record.Node) time.Time {
	if node.Shutdown.StartUnseen {
		return time.Time{}
	}
	return cmp.Or(node.Shutdown.AtByNode, node.Boot.LastShutdown())
}

// ownPod is nil for an agent that runs in none, or whose own is being deleted.
func ownPod(view nodewatch.Snapshot) *record.Pod {
	for _, pod := range view.Pods {
		if pod.IsAgent && !pod.Terminated() && !pod.Deleting {
			return pod
		}
	}
	return nil
}

func (o *Observer) hasListed() bool {
	return o.ledger != nil && o.ledger.listed && o.ledger.boot.ID != ""
}

// running is the pods that a reboot would end now.
func running(view nodewatch.Snapshot) (all []record.Running) {
	for _, pod := range view.Pods {
		// One that has yet to start may do so at any moment, except in a shutdown.
		mayRun := pod.Witnessed.Started || !view.Node.Shutdown.UnderWay
		if isWorkload(pod) && mayRun {
			all = append(all, pod.Running(view.Node))
		}
	}
	slices.SortFunc(all, byUID)
	return all
}

// Stopping returns the facts that an agent can only tell as it is stopped.
//
// A shutdown stops a critical agent once the time of the other pods is over. One that is Terminating and
// still runs has outlasted that, and its end will never show: the kubelet removes it right after the boot.
func (o *Observer) Stopping(view nodewatch.Snapshot, options record.Options) (facts []record.Line) {
	if !o.hasListed() || !stoppedLast(view) {
		return nil
	}
	for _, pod := range view.Pods {
		ordinary := isWorkload(pod) && !pod.Critical
		// One that was Terminating before this boot only seems to run, until the kubelet removes it.
		stillStopping := pod.Deleting && pod.Witnessed.StartedInThisBoot
		if !ordinary || !stillStopping {
			continue
		}
		if end, stillRuns := options.Outlasted(pod, view.Node, view.Now); stillRuns {
			facts = append(facts, o.enter(view.Now, view.Node, &end)...)
		}
	}
	return facts
}

// stoppedLast is true if it is the shutdown that stops this agent, after the ordinary pods, and the view shows how those stand.
func stoppedLast(view nodewatch.Snapshot) bool {
	own := ownPod(view)
	if own == nil || !own.Critical || !own.Witnessed.Started {
		return false
	}
	return view.Node.Shutdown.UnderWay && !nodewatch.IsCutOff(view.CutOffAt, view.Now)
}
