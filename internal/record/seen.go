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
	// ShutdownAt is when the shutdown in which it ended began, by the node's clock, or 0.
	ShutdownAt int64
	// DeletedAt is when its deletion began, by the server's clock. It is 0 unless that was while it ran and the node was up.
	DeletedAt int64
	// StoppingAt is the same by the node's clock, and Grace the seconds that it was given. Both are 0 where only its end showed.
	StoppingAt, Grace int64

	Started bool
	// StartedInThisBoot outlives the times of its containers, which the kubelet can drop when the pod ends.
	StartedInThisBoot bool
	Ended             bool // It was not found that way.
}

// Describe makes the record of a terminated pod, with the cause and finish time of a verdict.
func (o Options) Describe(pod *Pod, node *Node, v policy.Verdict) Record {
	if pod.Refused() && node.Boot.RanBeforeBoot(pod.UID) {
		ran := *pod // The refusal has wiped out what its status said of that.
		ran.ranBeforeRefusal = true
		pod = &ran
	}
	e := ending{pod: pod, node: node, verdict: v, options: &o}
	seen := e.seen()
	r := o.New(pod, v, node.Boot.ID, seen, e.stop(seen))
	lastSeenFailing := e.ranUntilTheBoot() && node.Boot.Earlier.Pod(pod.UID).wasFailing()
	if seen == NodeBack && r.Outcome == Unknown && lastSeenFailing {
		r.Outcome = AlreadyFailing
	}
	return r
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
	if witnessed.ShutdownAt != 0 || witnessed.StartedInThisBoot {
		return true
	}
	boot := e.node.Boot.AtByNode
	if lived := e.pod.LivedAt(); lived != 0 && !boot.IsZero() {
		return lived >= boot.Unix()
	}
	if e.ranUntilTheBoot() && !witnessed.Ended {
		return false
	}

	// With no times to compare, there is only what was seen, and the node's Ready.
	endedSinceReady := witnessed.Ended && e.verdict.FinishedAt.After(e.node.ReportedReady)
	return endedSinceReady || e.node.Drains(e.pod) || !e.node.Ready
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
	case outcome == Unknown && boot.FollowsAnAgent() && boot.Earlier.Pod(e.pod.UID) != nil:
		return true
	case e.ranUntilTheBoot() && (boot.Earlier.ShuttingDown || boot.LastStop(e.pod).Drained):
		return true
	case e.ranUntilTheBoot() && boot.LooksLikeACrash():
		return false // A crash stops nothing, so a pod with an exit of its own had ended before it.
	case cause == policy.Evicted || outcome == NeverStarted:
		return false
	case cause == policy.Rejected:
		return true // It had run, and the kubelet refused it at the boot.
	case cause == policy.Unmarked && e.options.Policy.Candidate(&e.pod.Pod) && !outcome.Unclean():
		return true // A shutdown marks every error, and an older kubelet no clean exit.
	}
	// If it was still Ready at the boot, the kubelet was stopped before it could post the end.
	return !boot.AtByNode.IsZero() && e.pod.UnreadyAt >= boot.AtByNode.Unix()
}

// ranUntilTheBoot is true of a pod that the last boot's agent left running.
func (e ending) ranUntilTheBoot() bool { return e.node.Boot.RanBeforeBoot(e.pod.UID) }

func (e ending) markedByShutdown() bool { return e.verdict.Cause == policy.Shutdown }

// stop is the drain or the shutdown that ended the pod, as far as that was seen.
func (e ending) stop(seen Seen) Stop {
	if seen == NodeBack {
		return e.stopBeforeTheBoot()
	}
	witnessed := e.pod.Witnessed
	stop := Stop{Drained: e.node.Drains(e.pod) && e.inThisBoot()}
	switch {
	case witnessed.ShutdownAt != 0:
		stop.Shutdown = true
		stop.Began = time.Unix(witnessed.ShutdownAt, 0)
	case seen == NodeDown && e.node.Shutdown.UnderWay:
		stop.Shutdown = true
		stop.Began = e.node.Shutdown.AtByNode
	}
	if e.node.Shutdown.StartUnseen {
		stop.Began = time.Time{}
		stop.mayHaveFailedEarlier = e.pod.RunsOnce && !e.markedByShutdown()
	}
	// A pod that was being deleted had begun to stop before any shutdown did.
	if witnessed.StoppingAt != 0 && (stop.Drained || stop.Shutdown) {
		stop.Began = time.Unix(witnessed.StoppingAt, 0)
		stop.DeletionGrace = witnessed.Grace
	}
	return stop
}

func (e ending) stopBeforeTheBoot() Stop {
	var stop Stop
	if e.ranUntilTheBoot() || e.markedInTheLastShutdown() {
		stop = e.node.Boot.LastStop(e.pod)
	}
	// A pod that runs once can fail at any time, and with the API server away its end is posted at the boot all the same.
	stop.mayHaveFailedEarlier = e.pod.RunsOnce && !stop.Shutdown && !e.markedByShutdown()
	return stop
}

// markedInTheLastShutdown allows for a kubelet that posts its shutdown a moment after it has begun.
func (e ending) markedInTheLastShutdown() bool {
	return e.pod.DisruptedAt >= e.node.Boot.LastShutdown().Unix()-secondsOfDoubt
}
