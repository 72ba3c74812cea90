// Package policy holds the rule that decides whether a pod is a leftover.
// It does no I/O and reads no clock.
package policy

import (
	"slices"
	"time"
)

// Action is what to do with a pod. The zero value keeps it.
type Action uint8

// The actions, from the most careful to the least.
const (
	Keep Action = iota
	Wait
	Delete
)

func (a Action) String() string {
	switch a {
	case Delete:
		return "delete"
	case Wait:
		return "wait"
	default:
		return "keep"
	}
}

// Reason names the row of the rule that applied.
type Reason string

// The reasons, in the order in which Decide tries them.
const (
	NotTerminated   Reason = "not-terminated"
	AlreadyDeleting Reason = "already-deleting"
	MirrorPod       Reason = "mirror-pod"
	NoController    Reason = "no-controller"
	JobHistory      Reason = "job-history"
	OtherOwner      Reason = "other-owner"
	NotOnANode      Reason = "not-on-a-node"
	OptedOut        Reason = "opted-out"
	Excluded        Reason = "excluded"
	NodePaused      Reason = "node-paused"
	NodeNotReady    Reason = "node-not-ready"
	NodeSettling    Reason = "node-settling"
	TooYoung        Reason = "too-young"
	Leftover        Reason = "leftover"
)

// Verdict is the rule's answer for one pod.
type Verdict struct {
	Action     Action
	Reason     Reason
	Cause      Cause     // empty where the pod could never be a leftover
	FinishedAt time.Time // zero where the pod has not ended, or nothing says when it did
	DueAt      time.Time // when a wait ends; zero where time alone will not end it
}

// Decide is the rule. A nil node holds no pod back: it is only for a snapshot that lacks its Nodes, which nothing deletes from.
func Decide(pod *Pod, node *Node, p Policy, now time.Time) Verdict {
	if !pod.Terminated() {
		return Verdict{Reason: NotTerminated}
	}
	v := Verdict{FinishedAt: pod.finishedAt(node, now)}
	v.Reason = protection(pod, p)
	if v.Reason != "" {
		return v
	}

	v.Cause = causeOf(pod, node, v.FinishedAt)
	minAge := longestAge(pod, node, v.Cause, p, now)
	if p.LeavesOut(pod) || minAge == Never {
		v.Reason = Excluded
		return v
	}

	var settled, aged time.Time
	if node != nil {
		settled = node.SettleFrom.Add(p.SettleTime)
	}
	if minAge > 0 {
		aged = pod.agesFrom(v.FinishedAt, now).Add(minAge)
	}
	ageUnknown := minAge > 0 && v.FinishedAt.IsZero()

	v.Action = Wait
	switch {
	case node != nil && node.Paused:
		v.Reason = NodePaused
		return v
	case node != nil && !node.Ready:
		v.Reason = NodeNotReady
		return v
	case now.Before(settled):
		v.Reason = NodeSettling
	case now.Before(aged) || ageUnknown:
		v.Reason = TooYoung
	default:
		v.Action = Delete
		v.Reason = Leftover
		return v
	}
	if !ageUnknown {
		v.DueAt = Later(settled, aged)
	}
	return v
}

// longestAge is the longest minimum age among the causes that the pod may have, so that no doubt shortens its stay.
func longestAge(pod *Pod, node *Node, cause Cause, p Policy, now time.Time) time.Duration {
	age := p.MinAgeOf(pod, cause)
	// Having seen a pod run, or knowing its node's clock, can change its cause.
	age = max(age, p.MinAgeOf(pod, causeOf(pod, node, pod.reportedEnd(now))))
	if pod.ranSinceItsMark() { // A second shutdown leaves the first one's mark as it is.
		age = max(age, p.MinAgeOf(pod, pod.disruption))
	}

	bootUnknown := node != nil && node.Ready && node.ReadySince.IsZero()
	if cause == Other && bootUnknown {
		age = max(age, p.MinAgeOf(pod, Unmarked))
	}
	return age
}

// protection says why a terminated pod stays whatever its cause, age and node.
func protection(pod *Pod, p Policy) Reason {
	switch {
	case pod.Deleting:
		return AlreadyDeleting
	case pod.Mirror:
		return MirrorPod
	case pod.Owner == Owner{}:
		return NoController
	case pod.Owner == Job():
		return JobHistory
	case !slices.Contains(p.Owners, pod.Owner):
		return OtherOwner
	case pod.Node == "":
		return NotOnANode
	case pod.OptedOut:
		return OptedOut
	}
	return ""
}

// Later is the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Earlier is the earlier of two times.
func Earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
