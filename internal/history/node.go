package history

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// linesOf has a line for a change of the Node's cordon, and one for a change of Ready. They tell a reader when a drain or a shutdown was called off.
func (k *Keeper) linesOf(c nodewatch.Change) (lines []record.Line) {
	if !c.Node.Exists || c.Node.Stale {
		return nil
	}
	node := c.Node.State
	was := c.WasNode.State
	line := func(msg string) *record.NodeChange {
		change := &record.NodeChange{Header: record.Header{TS: stamp(c.Now), Msg: msg, BootID: node.BootID}, Cordoned: node.Cordoned}
		lines = append(lines, change)
		return change
	}
	newBoot := node.BootID != was.BootID
	justFound := newBoot || !c.WasNode.Exists || c.WasNode.Stale
	k.hasBeenReady = k.hasBeenReady && !newBoot

	switch {
	case justFound || node.Cordoned == was.Cordoned:
		// The line on Ready says whether it is cordoned.
	case node.Cordoned:
		line(record.NodeCordoned)
	default:
		line(record.NodeUncordoned)
	}

	flipped := justFound || node.Ready != was.Ready
	switch {
	case node.Ready && (flipped || node.Since != was.Since):
		ready := line(record.NodeReady)
		ready.Since = policy.Later(serverTime(node.Since, c.Moment), record.Time(node.BootedAt))
		ready.Blip = k.hasBeenReady && !k.wasShuttingDown
		k.hasBeenReady = true
		k.wasShuttingDown = false
	case node.ShuttingDown && (flipped || !was.ShuttingDown):
		down := line(record.NodeNotReady)
		down.ShuttingDown = true
		down.Since = serverTime(node.Since, c.Moment)
		if !flipped { // It was not Ready already, so the condition's time is that of the earlier trouble.
			down.Since = c.Now.UTC().Truncate(time.Second)
		}
		k.wasShuttingDown = true
	case !node.Ready && flipped:
		line(record.NodeNotReady).Blip = true
	}
	return lines
}

// serverTime is now for a time that cannot be right.
func serverTime(byNode int64, m nodewatch.Moment) time.Time {
	now := m.Now.UTC().Truncate(time.Second)
	at := time.Unix(byNode, 0).Add(m.Skew).UTC()
	if at.After(now) || !policy.Credible(at, now) {
		return now
	}
	return at
}
