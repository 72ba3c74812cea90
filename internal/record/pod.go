package record

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// CriticalPriority and above are stopped after the other pods.
	CriticalPriority = 2_000_000_000
	// secondsOfDoubt is how far apart two times of one moment can be. They are whole seconds, and are posted a little later.
	secondsOfDoubt = 2
)

// Pod is what the rule reads of a pod, and what a record needs beside that. One that has been shared never
// changes. Its times are Unix seconds, by the node's clock unless they say otherwise, and 0 where nothing says.
type Pod struct {
	policy.Pod
	// Runs has each container's last run. A pod that has not terminated has none.
	Runs      []Run
	Witnessed Witnessed

	CreatedAt   int64 // by the server's clock
	AdmittedAt  int64 // when the kubelet took or refused it
	UnreadyAt   int64 // when it was last ready
	readyAt     int64 // when it became ready, if it is
	DisruptedAt int64 // its DisruptionTarget's time
	// When its deletion began, by the server's clock, and the seconds that this gave it. The kubelet's own delete overwrites both.
	DeletedAt, DeletionGrace int64

	live                                []container // of a watched pod that has not terminated
	ownerUID, ownerAPIVersion, topOwner string
	grace                               *int64

	IsAgent          bool // It is one of nodesweep's own.
	Critical         bool
	RunsOnce         bool // Its containers are not started again after a clean exit.
	ranBeforeRefusal bool
}

// NewPod shrinks a pod.
func NewPod(in *corev1.Pod) *Pod {
	p := &Pod{
		Pod:       *policy.NewPod(in),
		CreatedAt: unix(in.CreationTimestamp),
		grace:     in.Spec.TerminationGracePeriodSeconds,
		Critical:  in.Spec.Priority != nil && *in.Spec.Priority >= CriticalPriority,
		RunsOnce:  in.Spec.RestartPolicy == corev1.RestartPolicyNever || in.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
	}
	p.readOwner(in)
	p.readAdmission(in)
	p.readDeletion(in)
	p.readConditions(in.Status.Conditions)
	if p.Terminated() {
		p.readLastRuns(containersOf(in))
	}
	return p
}

// NewWatchedPod is NewPod for an agent, which must also account for the pods that have not terminated.
func NewWatchedPod(in *corev1.Pod) *Pod {
	p := NewPod(in)
	if !p.Terminated() {
		p.live = containersOf(in)
	}
	return p
}

func (p *Pod) readLastRuns(containers []container) {
	p.Runs = make([]Run, len(containers))
	for i, c := range containers {
		p.Runs[i] = c.lastRun(p.UnreadyAt)
	}
}

func (p *Pod) readOwner(in *corev1.Pod) {
	if owner := metav1.GetControllerOfNoCopy(in); owner != nil {
		p.ownerUID = shared(clip(string(owner.UID)))
		p.ownerAPIVersion = shared(clip(owner.APIVersion))
	}
	p.topOwner = shared(topOwner(&p.Pod, in.Labels, in.CreationTimestamp.Time))
	p.IsAgent = p.Owner.Kind == "DaemonSet" && in.Labels["app.kubernetes.io/name"] == "nodesweep"
}

func (p *Pod) readAdmission(in *corev1.Pod) {
	if in.Status.StartTime == nil {
		return
	}
	p.AdmittedAt = unix(*in.Status.StartTime)
	// A pod that is refused at a boot loses its containers' statuses, and keeps its start time.
	secondsOnTheNode := p.LastWrite().Unix() - max(p.AdmittedAt, p.CreatedAt)
	p.ranBeforeRefusal = p.StatusReason != "NodeShutdown" && secondsOnTheNode > 60
}

func (p *Pod) readDeletion(in *corev1.Pod) {
	if in.DeletionTimestamp == nil || in.DeletionGracePeriodSeconds == nil {
		return
	}
	// The timestamp is the end of the grace period.
	if grace := *in.DeletionGracePeriodSeconds; grace > 0 {
		p.DeletedAt = in.DeletionTimestamp.Unix() - grace
		p.DeletionGrace = grace
	}
}

func (p *Pod) readConditions(conditions []corev1.PodCondition) {
	for _, c := range conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue:
			p.readyAt = max(1, unix(c.LastTransitionTime))
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse:
			p.UnreadyAt = unix(c.LastTransitionTime)
		case c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue:
			p.DisruptedAt = unix(c.LastTransitionTime)
		}
	}
}

// knownRuns are all of which the pod still shows something.
func (p *Pod) knownRuns() []Run {
	if p.Terminated() {
		return p.Runs
	}
	var all []Run
	for i := range p.live {
		all = append(all, p.live[i].runs()...)
	}
	return all
}

// Identity names the pod.
func (p *Pod) Identity() Identity {
	return Identity{
		Namespace:       p.Namespace,
		Pod:             p.Name,
		UID:             p.UID,
		Workload:        shared(clip(p.Workload())),
		OwnerKind:       clip(p.Owner.Kind),
		OwnerName:       clip(p.OwnerName),
		OwnerUID:        p.ownerUID,
		OwnerAPIVersion: p.ownerAPIVersion,
	}
}

// Ends counts the containers whose end is reported. A busy kubelet can report the pod's end before theirs.
func (p *Pod) Ends() (n int) {
	for i := range p.Runs {
		if p.Runs[i].Exited {
			n++
		}
	}
	return n
}

// Ran is true if an app container is known to have.
func (p *Pod) Ran() bool {
	return slices.ContainsFunc(p.Runs, func(r Run) bool { return r.role == app && r.ran })
}

// Span is when the last of its app containers started, and when the last ended.
func (p *Pod) Span() (startedAt, endedAt int64) {
	for i := range p.Runs {
		if r := &p.Runs[i]; r.role == app {
			startedAt = max(startedAt, r.StartedAt)
			endedAt = max(endedAt, r.EndedAt)
		}
	}
	return startedAt, endedAt
}

// LivedAt is the latest time at which a terminated pod is known to have been on its node, or 0.
func (p *Pod) LivedAt() int64 {
	if startedAt, _ := p.Span(); startedAt != 0 {
		return startedAt
	}
	return max(p.DisruptedAt, p.AdmittedAt) // One that never ran has only the times of its mark and its admission.
}

func unix(t metav1.Time) int64 { return max(0, t.Unix()) }

// shared lets the pods of one flood hold one copy of the strings that they have in common.
func shared(s string) string { return unique.Make(s).Value() }
