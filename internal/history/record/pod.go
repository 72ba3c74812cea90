package record

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Pod is one pod's end. Its boot ID names the boot that it ended in, or with NodeBack the next boot.
type Pod struct {
	Header
	nodewatch.Identity
	Seen    Seen `json:"seen"`
	Drained bool `json:"drained,omitempty"`
	// Earlier is true if it ended in some shutdown before the reboot that led to its boot ID.
	Earlier       bool         `json:"earlier,omitempty"`
	Phase         string       `json:"phase"` // Running for a pod that restarted in place, or whose end was never seen
	Cause         policy.Cause `json:"cause"`
	Outcome       Outcome      `json:"outcome"`
	StatusReason  string       `json:"statusReason"`
	StatusMessage string       `json:"statusMessage"`
	StartedAt     string       `json:"startedAt,omitempty"` // of the run that ended, by the node's clock
	FinishedAt    string       `json:"finishedAt"`          // empty where nothing says
	GraceSeconds  *int64       `json:"graceSeconds"`
	StopSeconds   *int64       `json:"stopSeconds"`
	Limit         Limit        `json:"limit,omitempty"`
	DrainSeconds  int64        `json:"drainSeconds,omitempty"` // what the drain gave it, with DrainLimit
	Critical      bool         `json:"critical,omitempty"`     // a shutdown stops it last, in a time of its own
	Container     string       `json:"container,omitempty"`    // the container that gave the outcome
	Containers    []Container  `json:"containers"`
	// LeftOut is true of a pod outside the config's namespaces or selector. It has no text, and gets no Event.
	LeftOut bool `json:"leftOut,omitempty"`
	// SweptAt is when the server confirmed nodesweep's delete. With Unconfirmed there was no answer, and it is the time of the delete's record.
	SweptAt     time.Time `json:"sweptAt,omitzero"`
	Unconfirmed bool      `json:"unconfirmed,omitempty"`
	Fold

	// WantsLastLines is true if a journal may add the end of the pod's logs.
	WantsLastLines bool `json:"-"`
}

// Container is how one container ended.
type Container struct {
	Name      string   `json:"name"`
	Image     string   `json:"image"`
	ExitCode  *int32   `json:"exitCode"` // nil where the kubelet reported no end
	Reason    string   `json:"reason"`
	Restarts  int32    `json:"restarts"`
	PreStop   bool     `json:"preStop,omitempty"`
	Message   string   `json:"message,omitempty"`
	LastLines []string `json:"lastLines,omitempty"` // in the journal only

	// LogOfRun, where the container has started again, is the number of the run that ended, or -1 if that is lost.
	LogOfRun *int32 `json:"-"`
}

// Seen is when the agent saw a pod end.
type Seen string

// The three places.
const (
	NodeDown Seen = "node-down" // in a shutdown that began under this boot ID
	NodeBack Seen = "node-back" // in a shutdown or a crash before this boot
	NodeUp   Seen = "node-up"   // at any other time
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

// Limit is whose deadline a killed pod met.
type Limit string

// The limits.
const (
	PodLimit   Limit = "pod"   // it used up its own grace period
	NodeLimit  Limit = "node"  // the shutdown gave it less
	DrainLimit Limit = "drain" // it used up the time that its deletion gave it in place of its own
)

// A shell reports death by a signal as 128 plus its number.
const (
	SIGINT  = 130
	SIGKILL = 137
	SIGTERM = 143
)

// Signal names the signal behind its exit code, by Linux's numbers, or empty.
func (c *Container) Signal() string {
	if c.ExitCode == nil {
		return ""
	}
	names := map[int32]string{
		1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE",
		9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 14: "SIGALRM", 15: "SIGTERM", 31: "SIGSYS",
	}
	return names[*c.ExitCode-128]
}

// OfAReboot is true of a pod that a shutdown, a crash or a drain ended, whether or not a boot has followed.
func (r *Pod) OfAReboot() bool { return r.Seen != NodeUp || r.Drained }

// Terminated is false of a pod that restarted in place, or whose end was never seen.
func (r *Pod) Terminated() bool { return r.Phase == "Succeeded" || r.Phase == "Failed" }

// Pods is how many the record stands for.
func (r *Pod) Pods() int { return max(1, r.Count) }

// Ends counts the containers whose end is reported.
func (r *Pod) Ends() (n int) {
	for _, c := range r.Containers {
		if c.ExitCode != nil {
			n++
		}
	}
	return n
}

// Evicted is true of an eviction under node pressure, or over a limit of the pod's own.
func (r *Pod) Evicted() bool { return r.StatusReason == "Evicted" || r.StatusReason == "Preempting" }

// Culprit is the container that gave the pod its outcome. For a clean pod it is the zero value.
func (r *Pod) Culprit() Container {
	for _, c := range r.Containers {
		if c.Name == r.Container && r.Container != "" {
			return c
		}
	}
	return Container{}
}
