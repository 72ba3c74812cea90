package observe

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/record"
)

// SignOfLife is what the next agent needs, should this one end now. Every change up to the snapshot must have been observed.
// It is false until the pods have been listed: the last agent's sign of life still holds all that is known.
func (o *Observer) SignOfLife(view nodewatch.Snapshot, stopping bool) (_ record.Line, ok bool) {
	node := view.Node
	boot := node.Boot
	if o.ledger == nil || o.ledger.boot != boot {
		return record.Line{}, false
	}
	if !o.ledger.listed || boot.ID == "" {
		return record.Line{}, false
	}

	previousBootID := boot.Earlier.BootID
	if boot.Resumed() {
		previousBootID = boot.Earlier.PreviousBootID
	}
	return nodeFact(view.Now, node, record.NodeAlive, record.Change{
		PreviousBootID: previousBootID,
		ShuttingDown:   node.Shutdown.UnderWay,
		Since:          node.Shutdown.At,
		LastShutdown:   cmp.Or(node.Shutdown.AtByNode, boot.LastShutdown()),
		Cordoned:       node.Cordoned,
		AgentStopped:   stopping,
		CutOffAt:       view.CutOffAt.UTC().Truncate(time.Second),
		Expected:       o.ledger.stopped(),
		Running:        running(view.Pods),
	}), true
}

// running is the pods that a reboot would end now.
func running(pods []*record.Pod) (all []record.Running) {
	for _, pod := range pods {
		inARollout := pod.Witnessed.Leaving && !pod.Witnessed.Drained
		if isRunningWorkload(pod) && !inARollout {
			all = append(all, pod.Running())
		}
	}
	slices.SortFunc(all, byUID)
	return all
}
