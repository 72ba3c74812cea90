package policy

import (
	"slices"
	"strings"
	"time"
)

// Cause is how a pod came to end. It sets how long the pod stays, and never makes it a candidate.
type Cause string

// The causes.
const (
	Shutdown Cause = "shutdown"
	Unmarked Cause = "unmarked"
	Rejected Cause = "rejected"
	Evicted  Cause = "evicted"
	Other    Cause = "other"
)

// Causes lists every cause.
func Causes() []Cause { return []Cause{Shutdown, Unmarked, Rejected, Evicted, Other} }

// Ending is how and when any terminated pod ended. Its action is always to keep.
func Ending(pod *Pod, node *Node, now time.Time) Verdict {
	finishedAt := pod.finishedAt(node, now)
	return Verdict{Cause: causeOf(pod, node, finishedAt), FinishedAt: finishedAt}
}

// causeOf goes by what the kubelet wrote on the pod, and else by when the pod ended.
func causeOf(pod *Pod, node *Node, finishedAt time.Time) Cause {
	switch {
	case pod.StatedCause() != "":
		return pod.StatedCause()
	case endedBeforeReady(node, finishedAt):
		return Unmarked
	}
	return Other
}

// StatedCause is empty where the pod's status names none. The reason comes before the DisruptionTarget condition.
func (p *Pod) StatedCause() Cause {
	reason := p.StatusReason
	ofAShutdown := reason == "Terminated" || reason == "NodeShutdown" || reason == "Shutdown"
	switch {
	case ofAShutdown && !p.ranSinceItsMark():
		return Shutdown
	case p.Refused():
		return Rejected
	case reason == "Evicted" || reason == "Preempting":
		return Evicted
	case p.ranSinceItsMark():
		return ""
	}
	return p.disruption
}

// ranSinceItsMark is true of a pod that was marked, and then started again. The kubelet leaves the mark on it.
func (p *Pod) ranSinceItsMark() bool { return p.marked > 0 && p.marked < p.lastStart }

// endedBeforeReady is true if the pod had ended by the time that its node last became Ready.
func endedBeforeReady(node *Node, finishedAt time.Time) bool {
	if node == nil || !node.Ready {
		return false
	}
	return !finishedAt.IsZero() && !finishedAt.After(node.ReadySince)
}

// Refused is true if the kubelet did not admit the pod.
func (p *Pod) Refused() bool {
	return p.StatusReason == "NodeShutdown" || strings.HasPrefix(p.StatusMessage, "Pod was rejected") || isRejection(p.StatusReason)
}

// isRejection knows the kubelet's admission failures, for kubelets that word the message otherwise.
func isRejection(reason string) bool {
	switch reason {
	case "UnexpectedAdmissionError", "NodeAffinity", "NodeName", "NodePorts", "TaintToleration",
		"TopologyAffinityError", "SMTAlignmentError", "InvalidNodeInfo", "SysctlForbidden", "AppArmor",
		"PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch":
		return true
	}
	return strings.HasPrefix(reason, "OutOf")
}

// disruptionCause reads the message because shutdown and eviction share the condition's reason.
func disruptionCause(message string) Cause {
	message = strings.ToLower(message)
	if strings.Contains(message, "node shutdown") || strings.Contains(message, "node is shutting down") {
		return Shutdown
	}
	return Evicted
}

// finishedAt is the latest credible sign of the pod's end, by the server's clock. The node may be nil.
func (p *Pod) finishedAt(node *Node, now time.Time) time.Time {
	at := p.reportedEnd(now)
	if node != nil && node.Behind > 0 {
		at = Later(at, p.correctedEnd(node.Behind, now))
	}
	if Credible(p.Seen.Running, now) {
		at = Later(at, p.Seen.Running)
	}
	return at
}

// agesFrom allows for a server whose clock is ahead, so that an age must have passed by the asker's clock too.
// Since that may be the wrong one, the age counts from no later than when the pod was first seen to have ended.
func (p *Pod) agesFrom(finishedAt, now time.Time) time.Time {
	if p.Seen.Lead <= SameMoment {
		return finishedAt
	}
	byTheAsker := p.reportedEnd(now).Add(p.Seen.Lead) // finishedAt may have the same difference added already, as the node's skew.
	return Later(finishedAt, Earlier(byTheAsker, p.Seen.Ended))
}

// correctedEnd allows for a node whose clock is behind. That clock may have been right at the time,
// so the end is put no later than the status write that reported it.
func (p *Pod) correctedEnd(behind time.Duration, now time.Time) time.Time {
	var corrected []int64
	for _, end := range p.ends {
		end += int64(behind.Seconds())
		if len(p.statusWrites) > 0 {
			end = min(end, p.LastWrite().Unix())
		}
		corrected = append(corrected, end)
	}
	return latestCredible(now, corrected...)
}

// reportedEnd is the latest credible sign of the pod's end in its own status.
func (p *Pod) reportedEnd(now time.Time) time.Time {
	ended := latestCredible(now, p.ends...)
	// A pod may have been unready for days before a container's end whose time the kubelet has since lost.
	datedByItsMark := p.disruption != "" && !p.ranSinceItsMark()
	mayBeTooEarly := p.endLost && !datedByItsMark
	// If its last end is not credible, what is left may be an init container's.
	isIgnored := func(end int64) bool { return end > 0 && !Credible(time.Unix(end, 0), now) }
	if ended.IsZero() || mayBeTooEarly || slices.ContainsFunc(p.ends, isIgnored) {
		// A server dated that write. If it lies ahead, then the clock that is wrong may be the one that gave now.
		ended = Later(ended, latestCredible(Later(now, p.LastWrite()), p.statusWrites...))
	}
	return Later(ended, latestCredible(now, p.created))
}

// latestCredible is zero if none of the times is credible.
func latestCredible(now time.Time, unixSeconds ...int64) time.Time {
	var latest time.Time
	for _, seconds := range unixSeconds {
		t := time.Unix(seconds, 0).UTC()
		if Credible(t, now) {
			latest = Later(latest, t)
		}
	}
	return latest
}

// LastWrite is when the pod's status was last written, by the server's clock; zero if that is not known.
func (p *Pod) LastWrite() (last time.Time) {
	for _, seconds := range p.statusWrites {
		last = Later(last, time.Unix(seconds, 0).UTC())
	}
	return last
}

// Credible is false for a time that a wrong clock wrote. A board with no hardware clock boots in
// 1970 and counts up from there.
func Credible(t, now time.Time) bool {
	return t.UTC().Year() > 1970 && !t.After(now.Add(24*time.Hour))
}
