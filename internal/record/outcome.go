package record

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Outcome is how a pod took its end.
type Outcome string

// The outcomes.
const (
	OOMKilled      Outcome = "oom-killed"
	Killed         Outcome = "killed"
	Failed         Outcome = "failed"
	Lost           Outcome = "lost"
	Unknown        Outcome = "unknown"
	AlreadyFailing Outcome = "already-failing"
	Clean          Outcome = "clean"
	NeverStarted   Outcome = "never-started"
)

// Outcomes lists them, the worst first. A pod has the first that any of its app containers has.
func Outcomes() []Outcome {
	return []Outcome{OOMKilled, Killed, Failed, Lost, Unknown, AlreadyFailing, Clean, NeverStarted}
}

// Rank is the outcome's place in Outcomes.
func (o Outcome) Rank() int { return slices.Index(Outcomes(), o) }

// Unclean is true where the workload has something to mend.
func (o Outcome) Unclean() bool { return o == OOMKilled || o == Killed || o == Failed }

// A shell reports death by a signal as 128 plus its number.
const (
	sigint  = 130
	sigkill = 137
	sigterm = 143
)

// CleanExit names exit codes that are harmless in some pods.
type CleanExit struct {
	Match policy.Override
	Codes []int32
}

// Stop is what the agent saw of the shutdown or drain that ended a pod. Its zero value is none.
type Stop struct {
	// Began is by the node's clock, and zero where it is not known.
	Began             time.Time
	Shutdown, Drained bool
	// DeletionGrace is the seconds that the pod's deletion gave it, if the stop began with that. Otherwise it is 0.
	DeletionGrace int64

	// mayHaveFailedEarlier is true where nothing says that an error came with the stop, and not before it.
	mayHaveFailedEarlier bool
}

// judge gives each container of one pod its outcome.
type judge struct {
	*Pod
	Stop
	harmless []int32
}

func (o Options) judge(pod *Pod, cause policy.Cause, stop Stop) judge {
	j := judge{Pod: pod, Stop: stop, harmless: o.HarmlessExits(&pod.Pod)}
	j.Shutdown = stop.Shutdown || cause == policy.Shutdown
	if pod.Namespace == "kube-system" && pod.Workload() == "DaemonSet/kube-proxy" {
		j.harmless = append(j.harmless, 2) // It has no handler for SIGTERM, and nobody who runs it can add one.
	}
	return j
}

// HarmlessExits are the codes that the config lists for a pod.
func (o Options) HarmlessExits(pod *policy.Pod) (codes []int32) {
	for i := range o.CleanExits {
		if o.CleanExits[i].Match.Matches(pod) {
			codes = append(codes, o.CleanExits[i].Codes...)
		}
	}
	return codes
}

// OutcomeOf is a pod's outcome by its status alone, or empty if it has not ended.
func (o Options) OutcomeOf(pod *Pod) Outcome {
	if !pod.Terminated() {
		return ""
	}
	cause := policy.Ending(&pod.Pod, nil, time.Time{}).Cause
	outcome, _ := o.judge(pod, cause, Stop{}).pod()
	return outcome
}

// pod returns the pod's outcome, and the first container that has it. Native sidecars get 2 s after the app, so their codes say nothing.
func (j judge) pod() (worst Outcome, culprit *Run) {
	for i := range j.Runs {
		r := &j.Runs[i]
		if r.role != app {
			continue
		}
		outcome := j.run(r)
		if culprit == nil || outcome.Rank() < worst.Rank() {
			worst = outcome
			culprit = r
		}
	}
	if culprit == nil {
		return j.run(&Run{}), nil
	}
	return worst, culprit
}

func (j judge) run(r *Run) Outcome {
	switch {
	case j.neverRan(r):
		return NeverStarted
	case r.lostWithMachine():
		return Lost
	case r.looping:
		return AlreadyFailing
	case !r.Exited:
		return Unknown
	case j.exitedCleanly(r):
		return Clean
	case j.stopping() && j.endedBeforeTheStop(r):
		return AlreadyFailing
	case j.mayHaveFailedEarlier && r.failedByItself():
		return Unknown
	case r.reportsOOM():
		return OOMKilled
	case j.killedAtDeadline(r):
		return Killed
	}
	return Failed
}

func (j judge) stopping() bool { return j.Shutdown || j.Drained }

func (r *Run) reportsOOM() bool { return r.Reason == "OOMKilled" }

// lostWithMachine knows the end that the runtime reports for a container which it finds gone after a boot.
func (r *Run) lostWithMachine() bool { return r.ExitCode == 255 && r.Reason == "Unknown" }

func (j judge) neverRan(r *Run) bool {
	if r.ran {
		return false
	}
	if r.Exited { // It has an end and never ran, so it failed to start.
		return true
	}
	if j.endedBeforeItsApp() {
		return true
	}
	// A container with any other reason was waiting to start.
	waiting := r.Reason != "" && r.Reason != StatusUnknown
	return waiting && r.Restarts <= 0
}

// endedBeforeItsApp is true of a pod that ended before it came to start its app containers.
func (j judge) endedBeforeItsApp() bool {
	if !j.Terminated() {
		return false
	}
	if j.Refused() && !j.ranBeforeRefusal {
		return true
	}
	return slices.ContainsFunc(j.Runs, isFailedInit)
}

func isFailedInit(r Run) bool { return r.role == initial && r.Exited && r.ExitCode != 0 }

func (j judge) exitedCleanly(r *Run) bool {
	usual := r.ExitCode == 0 || r.ExitCode == sigterm
	if r.reportsOOM() {
		// containerd keeps the reason after any child's OOM, though the container itself lives on until it is stopped.
		return usual && j.stopping()
	}
	return usual || r.ExitCode == sigint || slices.Contains(j.harmless, r.ExitCode)
}

func (j judge) killedAtDeadline(r *Run) bool {
	if r.ExitCode != sigkill {
		return false
	}
	took := j.took(r.EndedAt)
	return took == nil || *took >= 2 // No deadline is shorter.
}

func (j judge) endedBeforeTheStop(r *Run) bool {
	if r.EndedAt == 0 {
		return false
	}
	if !j.Began.IsZero() {
		return r.EndedAt < j.Began.Unix()-secondsOfDoubt // The kubelet posts that it is shutting down a moment after it has begun.
	}
	// A shutdown marks a pod when its stop ends. Short runs that ended well before that were a crash loop.
	_, endedAt := j.Span()
	ranBriefly := r.EndedAt-r.StartedAt < 600
	wellBeforeTheMark := endedAt < j.DisruptedAt-10
	return r.Restarts > 0 && ranBriefly && wellBeforeTheMark
}

// took is the seconds from the start of the pod's stop to a time, or nil if that is not known.
func (j judge) took(until int64) *int64 {
	if j.Began.IsZero() || until == 0 {
		return nil
	}
	// A critical pod's stop begins when the last of the others has ended, which nothing reports.
	if j.Critical && j.Shutdown && j.Stop.DeletionGrace == 0 {
		return nil
	}
	return new(max(0, until-j.Began.Unix()))
}

// Limit is whose deadline a killed pod met.
type Limit string

// The limits.
const (
	PodLimit   Limit = "pod"   // it used up its own grace period
	NodeLimit  Limit = "node"  // the shutdown gave it less
	DrainLimit Limit = "drain" // it used up the time that its deletion gave it in place of its own
)

func (j judge) limit(took *int64) Limit {
	if took == nil || j.grace == nil {
		return ""
	}
	given := cmp.Or(j.Stop.DeletionGrace, *j.grace)
	usedItUp := *took >= given-1 // All are whole seconds.
	switch {
	case usedItUp && given != *j.grace:
		return DrainLimit
	case usedItUp:
		return PodLimit
	case j.Shutdown:
		return NodeLimit
	}
	return ""
}
