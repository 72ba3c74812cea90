package advice

import (
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
)

const (
	// slow is the least that a part of an outage must take to be called slow.
	slow = 10 * time.Second
	// deadNodeTime is the least that Kubernetes takes to notice a dead node, whatever a pod tolerates. From 1.32 it takes 50 s.
	deadNodeTime = 40 * time.Second
	// evictionTime is more than Kubernetes takes, by default, to notice a dead node and give up on its pods.
	evictionTime = 7 * time.Minute

	oneReplica = "it has one replica"
)

// ForOutage is a few words on its largest part. It is empty unless the workload surely was down, or fell below half of its pods.
// It takes the workload's previous outage, which may be the zero value, and how the node went down.
func ForOutage(o, earlier downtime.Outage, kind record.Kind) string {
	if !o.FellBelowHalf() { // A workload that was down has also fallen below half.
		return ""
	}
	start := o.Steps[0].At
	wasStillShort := earlier.HasFigure() && earlier.During(start, start).Possibly < earlier.ReadyBefore
	stillShortFromEarlier := wasStillShort && earlier.ReadyBefore > o.ReadyBefore && earlier.Until().After(start)
	alsoLostElsewhere := o.LostOnNode < o.ReadyBefore-o.FewestReady()
	switch {
	case stillShortFromEarlier || alsoLostElsewhere:
		return "wait for it to be Ready before the next reboot"
	case o.ReadyBefore > 1:
		return "spread its pods over nodes"
	case o.ReadyNow > 1:
		return "" // It has been given another since.
	case o.Waiting == nil:
		return oneReplica
	}
	return forLargestPart(o, kind)
}

// forLargestPart is for a workload of one replica. Where the bounds are apart, the time between them may all have been waiting.
func forLargestPart(o downtime.Outage, kind record.Kind) string {
	down := o.Down()
	mostWaiting := down.Most - *o.Starting
	waitedOutTheEviction := *o.Waiting > evictionTime
	switch {
	case o.Stopping != nil && *o.Stopping >= max(slow, mostWaiting, *o.Starting):
		return "it stops slowly: drain first, or add a replica"
	case *o.Starting >= slow && *o.Starting > mostWaiting:
		return "it starts slowly: speed that up, or add a replica"
	case *o.Starting > *o.Waiting:
		return oneReplica
	case kind == record.Crash && strings.HasPrefix(o.Workload, "StatefulSet/"):
		return "a StatefulSet's pod waits until its crashed node is back: add a replica"
	case kind == record.Crash && mostWaiting <= deadNodeTime:
		return oneReplica
	case kind == record.Crash && !waitedOutTheEviction:
		return "Kubernetes waits 5m to move a pod off a crashed node: if it can run elsewhere, lower its tolerationSeconds or add a replica"
	case kind == record.UnknownKind && !waitedOutTheEviction:
		return oneReplica
	case *o.WaitedForNode:
		return "it is pinned to its node, or had nowhere else to go"
	case *o.Waiting >= slow:
		return "its next pod was slow to start: add a replica"
	}
	return oneReplica
}
