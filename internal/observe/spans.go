package observe

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/record"
)

// A span becomes a fact when it closes. Until then it is in the sign of life.

const (
	// A pod's spans are written at most mostFlaps times in flapTime. For the next flapTime its workload then counts as not watched.
	mostFlaps = 6
	flapTime  = 6 * time.Hour
	// startTime is how long after its node became Ready an agent may start, and still learn every span from the pods' statuses.
	startTime = 30 * time.Second
	// noticeTime is how long a connection can be dead before its watch closes.
	noticeTime = 12 * time.Second
)

// spansOfChanged takes whether the change gave the pod a record.
func (o *Observer) spansOfChanged(c nodewatch.Change, hasNewRecord bool) (facts []record.Line) {
	if !c.Pod.CanBeDown() {
		return nil
	}
	boot := c.Node.Boot
	justFound := c.WasPod == nil
	earlier := boot.Earlier.Pod(c.Pod.UID)
	// The kubelet may report an end from before the boot after the agent has started.
	lateNews := hasNewRecord && boot.RanBeforeBoot(c.Pod.UID) && c.Pod.FirstExit(earlier.ReadyFrom) != 0
	if justFound || lateNews {
		facts = spanOfEarlierAgent(c, earlier, c.Pod)
	}
	if justFound {
		if !boot.Resumed() && c.Pod.MayHaveBeenReady(boot.AtByNode) {
			facts = append(facts, notWatched(c, spanOf(c.Pod.Identity(), boot.At, c.Now)))
		}
		return facts
	}

	from := c.WasPod.ReadyFrom(boot.AtByNode)
	if from == 0 || from == c.Pod.ReadyFrom(boot.AtByNode) {
		return facts
	}
	return append(facts, o.unlessFlapping(c, closed(c, from))...)
}

// spanOfGone is for a pod that was Ready in its last version, as when only a list shows that it went.
func spanOfGone(c nodewatch.Change) []record.Line {
	from := c.Pod.ReadyFrom(c.Node.Boot.AtByNode)
	if from == 0 || !c.Pod.CanBeDown() {
		return nil
	}
	return []record.Line{closed(c, from)}
}

// closed ends a span at the first thing that the pod's new version shows, or else now.
func closed(c nodewatch.Change, from int64) record.Line {
	skew := int64(c.Skew.Seconds())
	pod := c.Pod
	to := c.Now.Unix() - skew
	signs := []int64{pod.FirstExit(from), pod.UnreadyAt, pod.ReadyFrom(c.Node.Boot.AtByNode)}
	if pod.DeletedAt != 0 {
		signs = append(signs, pod.DeletedAt-skew)
	}
	for _, at := range signs {
		if at > from {
			to = min(to, at)
		}
	}
	span := spanOf(pod.Identity(), time.Unix(from+skew, 0), time.Unix(to+skew, 0))
	span.Pod = record.IDOf(pod.UID)
	return nodeFact(c.Now, c.Node, record.PodWasReady, record.Change{Span: &span})
}

// spanOfEarlierAgent closes one that the last agent left open. Either pod may be nil.
func spanOfEarlierAgent(c nodewatch.Change, earlier *record.Running, pod *record.Pod) []record.Line {
	boot := c.Node.Boot
	if earlier == nil || earlier.ReadyFrom == 0 {
		return nil
	}
	if pod != nil && boot.Resumed() && pod.ReadyFrom(boot.AtByNode) == earlier.ReadyFrom {
		return nil // It is still open.
	}
	sign := &boot.Earlier
	span := spanOf(earlier.Identity, sign.ServerTime(earlier.ReadyFrom), sign.TS)
	span.Pod = record.IDOf(earlier.UID)
	span.UntilDown = boot.FollowsAnAgent()
	span.EndUnseen = true
	if pod != nil && pod.FirstExit(earlier.ReadyFrom) != 0 {
		span.To = sign.ServerTime(pod.FirstExit(earlier.ReadyFrom))
		span.EndUnseen = false
	}
	fact := nodeFact(c.Now, c.Node, record.PodWasReady, record.Change{Span: &span})
	fact.BootID = sign.BootID
	return []record.Line{fact}
}

func spanOf(pod record.Identity, from, to time.Time) record.Span {
	return record.Span{Namespace: pod.Namespace, Workload: pod.Workload, From: from.UTC(), To: to.UTC().Truncate(time.Second)}
}

// beforeThisAgent is the time before an agent's first list that no agent watched.
func beforeThisAgent(c nodewatch.Change) []record.Line {
	boot := c.Node.Boot
	span := record.Span{From: boot.Earlier.LastLooked(), To: c.Now}
	switch {
	case !boot.Earlier.HasSpans():
		span.First = true
		span.From = time.Time{}
		if boot.First {
			span.From = boot.At
		}
	case boot.FollowsAnAgent() && boot.Earlier.Watched():
		if startedPromptly(c) {
			return nil
		}
		span.From = boot.AtByNode.Add(c.Skew)
	}
	return []record.Line{notWatched(c, span)}
}

func startedPromptly(c nodewatch.Change) bool {
	soonAfter := func(byNode time.Time) bool { return c.Now.Sub(byNode.Add(c.Skew)) <= startTime }
	return !c.Node.Ready || soonAfter(c.Node.ReportedReady) || soonAfter(c.Node.Boot.AtByNode)
}

func whileCutOff(c nodewatch.Change) record.Line {
	return notWatched(c, record.Span{From: c.CutOffAt.Add(-noticeTime), To: c.Now})
}

func notWatched(c nodewatch.Change, span record.Span) record.Line {
	span.From = span.From.UTC().Truncate(time.Second)
	span.To = span.To.UTC().Truncate(time.Second)
	return nodeFact(c.Now, c.Node, record.NotWatched, record.Change{Span: &span})
}

// flaps counts each pod's spans, by its UID.
type flaps map[string]flap

type flap struct {
	count int
	until time.Time // when the count starts again
}

// unlessFlapping keeps a probe that flaps from filling the journal. What a reboot ends is always written.
func (o *Observer) unlessFlapping(c nodewatch.Change, span record.Line) []record.Line {
	if c.Node.Shutdown.UnderWay || c.Pod.Deleting {
		return []record.Line{span}
	}
	if o.flaps == nil {
		o.flaps = flaps{}
	}
	f := o.flaps[c.Pod.UID]
	if !c.Now.Before(f.until) {
		f = flap{until: c.Now.Add(flapTime)}
	}
	f.count++

	var facts []record.Line
	if f.count <= mostFlaps {
		facts = append(facts, span)
	}
	if f.count == mostFlaps {
		f.until = c.Now.Add(flapTime)
		facts = append(facts, notWatched(c, spanOf(c.Pod.Identity(), span.Span.To, f.until)))
	}
	o.flaps[c.Pod.UID] = f
	return facts
}
