package record

import (
	"slices"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Outcome is how a pod took its end.
type Outcome string

// The outcomes.
const (
	NeverStarted Outcome = "never-started"
	OOMKilled    Outcome = "oom-killed"
	Killed       Outcome = "killed"
	Failed       Outcome = "failed"
	Unknown      Outcome = "unknown"
	Clean        Outcome = "clean"
)

// A shell reports death by a signal as 128 plus its number.
const sigkill, sigterm = 137, 143

// Outcomes lists them in the order in which they are tried.
func Outcomes() []Outcome { return []Outcome{NeverStarted, OOMKilled, Killed, Failed, Unknown, Clean} }

// Unclean is true where the workload has something to mend.
func (o Outcome) Unclean() bool { return o == OOMKilled || o == Killed || o == Failed }

// OutcomeOf is the worst among a pod's containers, or empty if the pod has not ended.
func OutcomeOf(pod *policy.Pod) Outcome {
	switch {
	case !pod.Terminated():
		return ""
	case pod.Refused() && !slices.ContainsFunc(pod.Containers, func(c policy.Container) bool { return c.Ran }):
		return NeverStarted
	case len(pod.Containers) == 0:
		return Unknown
	}
	return Outcomes()[rank(slices.MinFunc(pod.Containers, func(a, b policy.Container) int { return rank(a) - rank(b) }))]
}

func rank(c policy.Container) int {
	if c.Ephemeral { // Somebody's debugging shell is not the workload.
		return slices.Index(Outcomes(), Clean)
	}
	return slices.Index(Outcomes(), outcome(c))
}

func outcome(c policy.Container) Outcome {
	switch {
	case c.Reason == "OOMKilled":
		return OOMKilled
	case !c.Exited:
		return Unknown
	case c.ExitCode == sigkill:
		return Killed
	case c.ExitCode != 0 && c.ExitCode != sigterm:
		return Failed
	}
	return Clean
}

func (c Container) ending() policy.Container {
	if c.ExitCode == nil {
		return policy.Container{Reason: c.Reason}
	}
	return policy.Container{Reason: c.Reason, ExitCode: *c.ExitCode, Exited: true, Ran: true}
}

// Ends counts the containers whose end is reported. A busy kubelet can report the pod's end before theirs.
func (r *Record) Ends() (n int) {
	for _, c := range r.Containers {
		if c.ExitCode != nil {
			n++
		}
	}
	return n
}

// Culprit is the first container that gave the pod its outcome. For a clean pod it is the zero value.
func (r *Record) Culprit() Container {
	for _, c := range r.Containers {
		if r.Outcome != Clean && outcome(c.ending()) == r.Outcome {
			return c
		}
	}
	return Container{}
}
