// Package record holds the facts: how a pod ended, and how a node changed. The evidence goes with the
// pod unless it is written down. The log and the journal write it, and history reads it back from either.
package record

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// A pod's author chooses how much it holds, so a record has bounds of its own.
const (
	maxContainers = 64
	maxName       = 512
	// maxMessages is the bytes, as written, of all termination messages but the culprit's.
	maxMessages = 16 << 10
)

// Identity names a pod and its controller.
type Identity struct {
	Namespace       string `json:"namespace"`
	Pod             string `json:"pod"`
	UID             string `json:"uid"`
	Workload        string `json:"workload"`
	OwnerKind       string `json:"ownerKind"`
	OwnerName       string `json:"ownerName"`
	OwnerUID        string `json:"ownerUID,omitempty"`
	OwnerAPIVersion string `json:"ownerAPIVersion,omitempty"`
}

// Subject is the workload, or for a pod with none, the pod.
func (i *Identity) Subject() string { return cmp.Or(i.Workload, "Pod/"+i.Pod) }

// Record is one pod's end.
type Record struct {
	Node string `json:"node"`
	Identity
	BootID        string       `json:"bootID"`
	Seen          Seen         `json:"seen"`
	Drained       bool         `json:"drained,omitempty"`
	Phase         string       `json:"phase"` // Running for a pod that restarted in place, or whose end was never seen
	Cause         policy.Cause `json:"cause"`
	Outcome       Outcome      `json:"outcome"`
	StatusReason  string       `json:"statusReason"`
	StatusMessage string       `json:"statusMessage"`
	StartedAt     string       `json:"startedAt,omitempty"` // of the run that ended
	FinishedAt    string       `json:"finishedAt"`          // empty where nothing says
	GraceSeconds  *int64       `json:"graceSeconds"`
	StopSeconds   *int64       `json:"stopSeconds"`
	Limit         Limit        `json:"limit,omitempty"`
	DrainSeconds  int64        `json:"drainSeconds,omitempty"` // what the drain gave it, with DrainLimit
	Critical      bool         `json:"critical,omitempty"`     // a shutdown stops it last, in a time of its own
	Container     string       `json:"container,omitempty"`    // the one that gave the outcome
	Containers    []Container  `json:"containers"`
	// LeftOut is true of a pod outside the config's namespaces or selector. It has no text, and gets no Event.
	LeftOut bool `json:"leftOut,omitempty"`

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

// Signal is the one behind its exit code, by Linux's numbers, or empty.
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

// Options are what an operator chooses about records.
type Options struct {
	// Policy says which owners' pods are followed between reboots, and which pods are left out.
	Policy policy.Policy
	// NoText leaves out all that any application wrote.
	NoText     bool
	CleanExits []CleanExit
}

// keepsTextOf is the one gate for a pod's termination messages and last lines.
func (o Options) keepsTextOf(pod *Pod) bool {
	return !o.NoText && !o.Policy.LeavesOut(&pod.Pod)
}

// New makes the record of a pod whose end has been placed, with the cause and finish time of a verdict.
func (o Options) New(pod *Pod, v policy.Verdict, bootID string, seen Seen, stop Stop) Record {
	j := o.judge(pod, v.Cause, stop)
	outcome, culprit := j.pod()
	startedAt, endedAt := pod.Span()
	r := Record{
		Node:         pod.Node,
		Identity:     pod.Identity(),
		BootID:       bootID,
		Seen:         seen,
		Drained:      stop.Drained,
		Phase:        pod.Phase,
		Cause:        v.Cause,
		Outcome:      outcome,
		StatusReason: clip(pod.StatusReason),
		StartedAt:    stamp(startedAt),
		FinishedAt:   cmp.Or(stamp(v.FinishedAt.Unix()), stamp(endedAt)),
		GraceSeconds: pod.grace,
		Critical:     pod.Critical,
		LeftOut:      o.Policy.LeavesOut(&pod.Pod),
	}
	if !r.LeftOut {
		r.StatusMessage = pod.StatusMessage
	}
	if outcome == Clean || outcome.Unclean() {
		r.StopSeconds = j.took(endedAt)
	}
	if outcome == Killed {
		r.Limit = j.limit(r.StopSeconds)
	}
	if r.Limit == DrainLimit {
		r.DrainSeconds = stop.DeletionGrace
	}
	hasACulprit := outcome != Clean && outcome != NeverStarted
	if culprit != nil && hasACulprit {
		r.Container = clip(culprit.Name)
	}
	// A lost pod's text says nothing of the crash, and a node's worth of it would push earlier reboots out of the journal.
	keepsText := o.keepsTextOf(pod) && outcome != Lost
	r.WantsLastLines = hasACulprit && keepsText
	r.Containers = containersOfRecord(pod, worstRuns(pod, j), r.Container, keepsText)
	return r
}

// RestartedInPlace makes the record of a pod as it was before a boot.
func (o Options) RestartedInPlace(before *Pod, boot *Boot) Record {
	r := o.New(before, policy.Verdict{}, boot.ID, NodeBack, boot.LastStop(before))
	if r.Outcome == Unknown && boot.LooksLikeACrash() {
		r.WantsLastLines = false // It will count as lost.
	}
	return r
}

// worstRuns is all of a pod's runs if they fit in a record. Otherwise the app containers come first, and of those the worst.
func worstRuns(pod *Pod, j judge) []Run {
	if len(pod.Runs) <= maxContainers {
		return pod.Runs
	}
	runs := slices.Clone(pod.Runs)
	slices.SortStableFunc(runs, func(a, b Run) int {
		return cmp.Or(cmp.Compare(a.role, b.role), cmp.Compare(j.run(&a).Rank(), j.run(&b).Rank()))
	})
	return runs[:maxContainers]
}

func containersOfRecord(pod *Pod, runs []Run, culprit string, keepsText bool) []Container {
	all := make([]Container, len(runs))
	room := maxMessages
	for i, run := range runs {
		c := Container{
			Name:     clip(run.Name),
			Image:    clip(run.Image),
			Reason:   clip(run.Reason),
			Restarts: max(0, run.Restarts),
			PreStop:  run.preStop,
		}
		if run.Exited {
			c.ExitCode = new(run.ExitCode)
		}
		if !pod.Terminated() {
			c.LogOfRun = new(run.Restarts)
		}
		switch {
		case !keepsText:
			c.Message = ""
		case c.Name == culprit:
			c.Message = run.Message
		default:
			message, size := printable.JSONTail(run.Message, room)
			c.Message = message
			room -= size
		}
		all[i] = c
	}
	return all
}

// Vanished is the record of a watched pod that went while it was running, and whose end never showed.
func (o Options) Vanished(pod *Pod, node *Node, seen Seen) Record {
	r := Unseen(pod.Running(node), seen)
	r.GraceSeconds = pod.grace
	r.Critical = pod.Critical
	r.LeftOut = o.Policy.LeavesOut(&pod.Pod)
	r.WantsLastLines = o.keepsTextOf(pod)
	return r
}

// Outlasted is the record of a watched pod that is still running when a shutdown's time for it is over. It is false if no app container is.
func (o Options) Outlasted(pod *Pod, node *Node, now time.Time) (_ Record, ok bool) {
	at := slices.IndexFunc(pod.live, func(c container) bool { return c.role == app && c.state.Running != nil })
	if at < 0 {
		return Record{}, false
	}
	r := o.Vanished(pod, node, NodeDown)
	r.Outcome = Killed
	if pod.DeletedAt+pod.DeletionGrace > now.Unix()+2*secondsOfDoubt {
		r.Limit = NodeLimit // Its own time was not about to end.
	}
	r.Container = clip(pod.live[at].name)
	return r, true
}

// Unseen is Vanished for a pod that only a sign of life names. Its labels are not known, so it gets no text.
func Unseen(pod Running, seen Seen) Record {
	r := Record{Identity: pod.Identity, Seen: seen, Drained: pod.Drained, Phase: "Running", Outcome: Unknown}
	if pod.wasFailing() {
		r.Outcome = AlreadyFailing
	}
	for _, name := range pod.Containers {
		r.Containers = append(r.Containers, Container{Name: name})
	}
	if len(r.Containers) > 0 {
		r.Container = r.Containers[0].Name
	}
	return r
}

// OfAReboot is true of a pod that a shutdown, a crash or a drain ended. Whether a reboot followed is for package reboot to say.
func (r *Record) OfAReboot() bool { return r.Seen != NodeUp || r.Drained }

// Terminated is false of a pod that restarted in place, or whose end was never seen.
func (r *Record) Terminated() bool { return r.Phase == "Succeeded" || r.Phase == "Failed" }

// Lingers is true of a terminated pod that neither its controller nor a sweep removes by default, as a Job's.
func (r *Record) Lingers() bool {
	return r.Terminated() && !slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet"}, r.OwnerKind)
}

// Ends counts the containers whose end is reported.
func (r *Record) Ends() (n int) {
	for _, c := range r.Containers {
		if c.ExitCode != nil {
			n++
		}
	}
	return n
}

// Evicted is true of an eviction under node pressure, or over a limit of the pod's own.
func (r *Record) Evicted() bool { return r.StatusReason == "Evicted" || r.StatusReason == "Preempting" }

// Culprit is the container that gave the pod its outcome. For a clean pod it is the zero value.
func (r *Record) Culprit() Container {
	for _, c := range r.Containers {
		if c.Name == r.Container && r.Container != "" {
			return c
		}
	}
	return Container{}
}

func stamp(seconds int64) string {
	if seconds <= 0 {
		return ""
	}
	return time.Unix(seconds, 0).UTC().Format(time.RFC3339)
}

// clip also makes the text valid UTF-8, which a metric's label must be.
func clip(s string) string {
	if len(s) > maxName {
		s = s[:maxName] + "…"
	}
	return strings.ToValidUTF8(s, "")
}
