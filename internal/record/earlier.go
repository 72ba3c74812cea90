package record

import "github.com/nodesweep/nodesweep/internal/policy"

// This file is only for reading earlier journal formats, and the lines of earlier releases.

// Format1Floods is format 1's file of the pods that never started. It is read, and never written.
const Format1Floods = "never-started.jsonl"

// mayBeIncomplete is true of a record that does not name the container which gave its outcome.
// A pod that was clean, or never started, has none to name.
func (l *Line) mayBeIncomplete() bool {
	if l.Pods() == 0 || l.Container != "" {
		return false
	}
	return l.Outcome != Clean && l.Outcome != NeverStarted
}

// complete works out what earlier releases did not write, by their own rule. An outcome that they stored stays.
func (r *Record) complete() {
	r.dropMadeUpExitCodes()
	worst := Clean
	for _, c := range r.Containers {
		outcome := c.earlierOutcome()
		agreesWithStored := r.Outcome == "" || r.Outcome == outcome
		if agreesWithStored && outcome.Rank() < worst.Rank() {
			worst = outcome
			r.Container = c.Name
		}
	}
	if r.Outcome != "" {
		return
	}
	r.Workload = r.OwnerKind + "/" + r.OwnerName
	r.Outcome = r.earlierOutcome(worst)
	r.Seen = r.earlierSeen()
}

// dropMadeUpExitCodes takes out those that the kubelet gives to a container whose end it did not see.
func (r *Record) dropMadeUpExitCodes() {
	for i, c := range r.Containers {
		if c.Reason == StatusUnknown {
			r.Containers[i].ExitCode = nil
		}
	}
}

func (c Container) earlierOutcome() Outcome {
	switch {
	case c.Reason == "OOMKilled":
		return OOMKilled
	case c.ExitCode == nil:
		return Unknown
	case *c.ExitCode == sigkill:
		return Killed
	case *c.ExitCode == 0 || *c.ExitCode == sigterm:
		return Clean
	}
	return Failed
}

// earlierOutcome is the pod's, given the worst of its containers'.
func (r *Record) earlierOutcome(worst Outcome) Outcome {
	pod := policy.Pod{StatusReason: r.StatusReason, StatusMessage: r.StatusMessage}
	switch {
	case pod.Refused() && r.Ends() == 0:
		return NeverStarted
	case len(r.Containers) == 0:
		return Unknown
	}
	return worst
}

func (r *Record) earlierSeen() Seen {
	switch r.Cause {
	case policy.Shutdown, policy.Unmarked, policy.Rejected:
		return NodeBack
	}
	return NodeUp
}
