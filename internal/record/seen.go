package record

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Seen is when a pod ended, as the agent saw it. Only package reboot says which reboot that was.
type Seen string

// The three places.
const (
	NodeDown Seen = "node-down" // in a shutdown that began under this boot ID
	NodeBack Seen = "node-back" // in a shutdown or a crash before this boot
	NodeUp   Seen = "node-up"   // at any other time
)

// Witnessed is what was seen of a pod in this boot, and its latest version no longer shows.
type Witnessed struct {
	// By the node's clock: when its eviction began, and when the shutdown in which it ended did. Each is 0 for none.
	EvictedAt, ShutdownAt int64

	Started bool
	Ended   bool // It was not found that way.
	Leaving bool // Its deletion began while the node was up, as in a rollout.
	Drained bool // It was evicted from the cordoned node.
}

// Describe makes the record of a terminated pod, with the cause and finish time of a verdict.
func (o Options) Describe(pod *Pod, node *Node, v policy.Verdict) Record {
	e := ending{pod: pod, node: node, verdict: v, options: &o}
	seen := e.seen()
	return o.New(pod, v, node.Boot.ID, seen, e.stop(seen))
}

// ending places a terminated pod's end around its node's present boot.
type ending struct {
	pod     *Pod
	node    *Node
	verdict policy.Verdict
	options *Options
}

func (e ending) seen() Seen {
	if e.inThisBoot() {
		if e.inThisShutdown() {
			return NodeDown
		}
		return NodeUp
	}
	if e.byTheReboot() {
		return NodeBack
	}
	return NodeUp
}

func (e ending) inThisBoot() bool {
	witnessed := e.pod.Witnessed
	if witnessed.ShutdownAt != 0 || witnessed.Drained {
		return true
	}
	if e.ranUntilTheBoot() {
		return false
	}

	// The start of its last run says most. One that never ran has only the times of its admission and its mark.
	lived, _ := e.pod.Span()
	if lived == 0 {
		lived = max(e.pod.DisruptedAt, e.pod.AdmittedAt)
	}
	boot := e.node.Boot.AtByNode
	if lived != 0 && !boot.IsZero() {
		return lived >= boot.Unix()
	}

	// With no times to compare, there is only the node's Ready to go by.
	endedSinceReady := witnessed.Ended && e.verdict.FinishedAt.After(e.node.ReportedReady)
	return endedSinceReady || !e.node.Ready
}

// inThisShutdown is for a pod that ended in this boot.
func (e ending) inThisShutdown() bool {
	if e.node.Shutdown.UnderWay && e.pod.Witnessed.ShutdownAt != 0 {
		return true
	}
	if !e.markedByShutdown() {
		return false
	}
	// News of a pod's end can outrun that of its node's shutdown. One that was cancelled leaves the node Ready again.
	_, endedAt := e.pod.Span()
	endedSinceReady := max(e.pod.DisruptedAt, e.pod.AdmittedAt, endedAt) > e.node.ReportedReady.Unix()
	return endedSinceReady || !e.node.Ready
}

// byTheReboot is for a pod that ended before this boot. It is false if the node was still up then.
func (e ending) byTheReboot() bool {
	if e.markedByShutdown() {
		return true
	}
	boot := e.node.Boot
	cause := e.verdict.Cause
	outcome := e.options.OutcomeOf(e.pod)
	_, endedAt := e.pod.Span()
	switch {
	case outcome == Lost:
		return endedAt >= boot.AtByNode.Unix() // Its end is dated from the boot that found it.
	case cause == policy.Evicted || outcome == NeverStarted:
		return false
	case cause == policy.Rejected:
		return true // It had run, and the kubelet refused it at the boot.
	case cause == policy.Unmarked && e.options.Policy.Candidate(&e.pod.Pod):
		return true
	case e.ranUntilTheBoot() && (boot.Earlier.AgentStopped || outcome == Unknown):
		return true
	}
	// If it was still Ready at the boot, the kubelet was stopped before it could post the end.
	return !boot.AtByNode.IsZero() && e.pod.UnreadyAt >= boot.AtByNode.Unix()
}

// ranUntilTheBoot is true of a pod that the last boot's agent left running, and that this one found ended.
func (e ending) ranUntilTheBoot() bool {
	return e.node.Boot.RanBeforeBoot(e.pod.UID) && !e.pod.Witnessed.Ended
}

// markedByShutdown allows for a mark that outlived a reboot, on a pod that ran again.
func (e ending) markedByShutdown() bool {
	startedAt, _ := e.pod.Span()
	ranAgain := e.pod.DisruptedAt != 0 && e.pod.DisruptedAt < startedAt
	return e.verdict.Cause == policy.Shutdown && !ranAgain
}

// stop is the drain or the shutdown that ended the pod, if its start was seen.
func (e ending) stop(seen Seen) Stop {
	witnessed := e.pod.Witnessed
	switch {
	case witnessed.Drained && witnessed.EvictedAt != 0:
		return Stop{Drained: true, Began: time.Unix(witnessed.EvictedAt, 0)}
	case witnessed.Drained:
		return Stop{Drained: true}
	case witnessed.ShutdownAt != 0:
		return Stop{Shutdown: true, Began: time.Unix(witnessed.ShutdownAt, 0)}
	case seen == NodeDown && e.node.Shutdown.UnderWay:
		return Stop{Shutdown: true, Began: e.node.Shutdown.AtByNode}
	case seen == NodeBack && (e.ranUntilTheBoot() || e.markedInTheLastShutdown()):
		return e.node.Boot.LastStop()
	}
	return Stop{}
}

// markedInTheLastShutdown allows for a kubelet that posts its shutdown a moment after it has begun.
func (e ending) markedInTheLastShutdown() bool {
	return e.pod.DisruptedAt >= e.node.Boot.LastShutdown().Unix()-2
}
