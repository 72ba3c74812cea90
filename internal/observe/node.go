package observe

import (
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/record"
)

// cordonFacts has none for a Node that was just found, since its Ready fact says whether it is cordoned.
func cordonFacts(c nodewatch.Change) []record.Line {
	if !c.WasNode.Exists || c.Node.Cordoned == c.WasNode.Cordoned {
		return nil
	}
	msg := record.NodeUncordoned
	if c.Node.Cordoned {
		msg = record.NodeCordoned
	}
	return []record.Line{nodeFact(c.Now, c.Node, msg, record.Change{Cordoned: c.Node.Cordoned})}
}

// readyFacts needs to know whether the node has been Ready before in this boot.
func readyFacts(c nodewatch.Change, hasBeenReady bool) []record.Line {
	node := c.Node
	was := c.WasNode
	justFound := !was.Exists || node.Boot != was.Boot
	flipped := justFound || node.Ready != was.Ready

	if node.Ready {
		missedABlip := !node.ReportedReady.Equal(was.ReportedReady)
		if !flipped && !missedABlip {
			return nil
		}
		seenToHappen := was.Read && flipped
		return []record.Line{nodeFact(c.Now, node, record.NodeReady, record.Change{
			Since:    c.ServerTime(node.ReportedReady, seenToHappen),
			Cordoned: node.Cordoned,
			Blip:     hasBeenReady && !was.Shutdown.UnderWay,
		})}
	}

	shutdownChanged := node.Shutdown.UnderWay != was.Shutdown.UnderWay
	if !flipped && !shutdownChanged {
		return nil
	}
	return []record.Line{nodeFact(c.Now, node, record.NodeNotReady, record.Change{
		Since:        node.Shutdown.At,
		ShuttingDown: node.Shutdown.UnderWay,
		Cordoned:     node.Cordoned,
		Blip:         !node.Shutdown.UnderWay,
	})}
}
