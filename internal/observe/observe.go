// Package observe turns changes of the view into facts. It holds no client, reads no clock and
// opens no file, and nothing in it bears on a delete.
package observe

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Observer takes a view's changes in order, from one goroutine. Its zero value has seen none.
type Observer struct {
	ledger   *ledger // nil until the Node has been found
	flaps    flaps
	lastSign lastSign
}

// Observe takes the next change, and returns the facts that come of it.
func (o *Observer) Observe(c nodewatch.Change, options record.Options) []record.Line {
	if outdatesSignOfLife(c) {
		o.lastSign.outdated = true
	}
	switch c.Kind {
	case nodewatch.NodeChanged:
		return o.nodeChanged(c)
	case nodewatch.PodChanged:
		return o.podChanged(c, options)
	case nodewatch.PodGone:
		return o.podGone(c, options)
	case nodewatch.Listed:
		return o.listed(c)
	case nodewatch.Connected:
		return o.connected(c)
	case nodewatch.Skipped:
		return o.skipped(c)
	}
	return nil
}

func (o *Observer) nodeChanged(c nodewatch.Change) []record.Line {
	if !c.Node.Exists {
		return nil
	}
	if c.Node.Boot != c.WasNode.Boot {
		o.ledger = newLedger(c.Node.Boot)
	}
	facts := append(cordonFacts(c), readyFacts(c, o.ledger.hasBeenReady)...)
	o.ledger.nodeChanged(c.Node)
	return facts
}

func (o *Observer) podChanged(c nodewatch.Change, options record.Options) (facts []record.Line) {
	o.ledger.found(c.Pod)
	if c.Node.Boot.RanUnwatched(c.Pod) {
		facts = o.ranUnwatched(c)
	}
	end := endOfChanged(c, options)
	facts = append(facts, o.enter(c.Now, c.Node, end)...)
	return append(facts, o.spansOfChanged(c, end != nil)...)
}

// ranUnwatched says so once in a boot.
func (o *Observer) ranUnwatched(c nodewatch.Change) []record.Line {
	if o.ledger.ranUnwatched {
		return nil
	}
	o.ledger.ranUnwatched = true
	return []record.Line{
		nodeFact(c.Now, c.Node, record.NodeRanUnwatched, record.Change{}),
		notWatched(c, record.Span{From: c.Node.Boot.Earlier.LastLooked(), To: c.Now}),
	}
}

func (o *Observer) podGone(c nodewatch.Change, options record.Options) []record.Line {
	facts := append(o.enter(c.Now, c.Node, endOfGone(c, options)), spanOfGone(c)...)
	delete(o.flaps, c.Pod.UID)
	return facts
}

// listed closes the account of the reboot, at a boot's first list.
func (o *Observer) listed(c nodewatch.Change) (facts []record.Line) {
	if o.ledger.listed {
		return nil
	}
	boot := c.Node.Boot
	// A crash leaves the agent's pod in place. If that is gone, the agent may have died before its node went down.
	if boot.LooksLikeACrash() && boot.Earlier.AgentUID != "" && !o.ledger.foundLastAgent {
		facts = o.ranUnwatched(c)
	}
	for _, pod := range o.ledger.notFound() {
		facts = append(facts, o.enter(c.Now, c.Node, goneWithNoAgent(pod, c.Node))...)
		facts = append(facts, spanOfEarlierAgent(c, &pod, nil)...)
	}
	o.ledger.listed = true
	o.ledger.wasAway(c.Node)

	if !boot.Resumed() && boot.ID != "" {
		facts = append(facts, nodeFact(c.Now, c.Node, record.NodeBooted, o.ledger.booted()))
	}
	return append(facts, beforeThisAgent(c)...)
}

func (o *Observer) connected(c nodewatch.Change) []record.Line {
	if !nodewatch.IsCutOff(c.CutOffAt, c.Now) {
		return nil
	}
	o.ledger.wasAway(c.Node)
	return []record.Line{whileCutOff(c)}
}

func (o *Observer) skipped(c nodewatch.Change) []record.Line {
	if c.Node.Boot == nil {
		return nil
	}
	if o.ledger == nil || o.ledger.boot != c.Node.Boot {
		o.ledger = newLedger(c.Node.Boot)
	}
	o.ledger.wasAway(c.Node)
	return []record.Line{whileCutOff(c)}
}

// enter notes a pod's end in the ledger, and makes its fact. With no end there is none.
func (o *Observer) enter(now time.Time, node *record.Node, end *record.Record) []record.Line {
	if end == nil {
		return nil
	}
	o.ledger.enter(end)
	fact := record.Line{TS: stamp(now), Msg: record.PodEnded, Record: *end}
	fact.Node = node.Boot.Node
	fact.BootID = node.Boot.ID
	return []record.Line{fact}
}

func nodeFact(now time.Time, node *record.Node, msg string, change record.Change) record.Line {
	return record.Line{
		TS:     stamp(now),
		Msg:    msg,
		Record: record.Record{Node: node.Boot.Node, BootID: node.Boot.ID},
		Change: change,
	}
}

func stamp(now time.Time) time.Time { return now.UTC().Truncate(time.Millisecond) }
