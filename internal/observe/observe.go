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
	ledger *ledger // nil until the Node has been found
}

// Observation is what one change came to.
type Observation struct {
	Facts []record.Line
	// SignOfLifeDue is true if the last one is out of date in a way that cannot wait.
	SignOfLifeDue bool
}

// Observe takes the next change.
func (o *Observer) Observe(c nodewatch.Change, options record.Options) Observation {
	switch c.Kind {
	case nodewatch.NodeChanged:
		return o.nodeChanged(c)
	case nodewatch.PodChanged:
		o.ledger.found(c.Pod.UID)
		return Observation{Facts: o.enter(c, podChanged(c, options))}
	case nodewatch.PodGone:
		return Observation{Facts: o.enter(c, podGone(c, options))}
	case nodewatch.Listed:
		return o.listed(c)
	}
	return Observation{}
}

func (o *Observer) nodeChanged(c nodewatch.Change) Observation {
	if !c.Node.Exists {
		return Observation{}
	}
	if c.Node.Boot != c.WasNode.Boot {
		o.ledger = newLedger(c.Node.Boot)
	}
	facts := append(cordonFacts(c), readyFacts(c, o.ledger.hasBeenReady)...)
	o.ledger.nodeChanged(c.Node)
	return Observation{Facts: facts, SignOfLifeDue: c.Node.Shutdown.UnderWay != c.WasNode.Shutdown.UnderWay}
}

// listed closes the account of the reboot, at a boot's first list.
func (o *Observer) listed(c nodewatch.Change) Observation {
	if o.ledger.listed {
		return Observation{}
	}
	var facts []record.Line
	for _, pod := range o.ledger.notFound() {
		facts = append(facts, o.enter(c, goneWithNoAgent(pod, c.Node))...)
	}
	o.ledger.listed = true

	boot := c.Node.Boot
	if !boot.Resumed() && boot.ID != "" {
		facts = append(facts, nodeFact(c.Now, c.Node, record.NodeBooted, o.ledger.booted(c.Now)))
	}
	return Observation{Facts: facts, SignOfLifeDue: true}
}

// enter notes a pod's end in the ledger, and makes its fact. With no end there is none.
func (o *Observer) enter(c nodewatch.Change, end *record.Record) []record.Line {
	if end == nil {
		return nil
	}
	o.ledger.enter(end, c.Skew)
	fact := record.Line{TS: stamp(c.Now), Msg: record.PodEnded, Record: *end}
	fact.Node = c.Node.Boot.Node
	fact.BootID = c.Node.Boot.ID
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
