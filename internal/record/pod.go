package record

import (
	"slices"
	"strings"
	"time"
	"unique"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// MaxSpecContainers is how many of a spec's app containers, and of its init containers, are looked at.
	MaxSpecContainers = 256
	// maxMessage bounds what a termination message can cost in memory and in the log.
	maxMessage = 1024
	// CriticalPriority and above are stopped after the other pods.
	CriticalPriority = 2_000_000_000
)

// StatusUnknown is the reason of the exit code 137 that the kubelet makes up for a container that never ran, or that it lost.
const StatusUnknown = "ContainerStatusUnknown"

// Pod is what the rule reads of a pod, and what a record needs beside that. Its times are Unix seconds
// by the node's clock, and 0 where nothing says.
type Pod struct {
	policy.Pod
	Runs []Run
	// AdmittedAt is when the kubelet took or refused it, UnreadyAt when it was last ready, and DisruptedAt its DisruptionTarget's time.
	AdmittedAt, UnreadyAt, DisruptedAt int64

	ownerUID, ownerAPIVersion, deployment string
	grace                                 *int64
	critical, ranBeforeRefusal            bool
}

// Run is one run of a container.
type Run struct {
	Name, Image, Reason string
	Message             string // the end of its termination message
	StartedAt, EndedAt  int64
	ExitCode, Restarts  int32
	Exited              bool // false where the kubelet never reported an end, so ExitCode means nothing

	role                  role
	ran, looping, preStop bool
}

type role uint8

const (
	app role = iota
	initial
	sidecar
	ephemeral
)

// NewPod shrinks a pod. One that has not terminated has no runs.
func NewPod(in *corev1.Pod) *Pod {
	p := newPod(in)
	if p.Terminated() {
		p.readRuns(in, p.lastRun)
	}
	return p
}

// NewPodBefore is a pod that lived through a boot, with each container's last run before it.
func NewPodBefore(in *corev1.Pod, boot time.Time) *Pod {
	p := newPod(in)
	p.readRuns(in, func(s *corev1.ContainerStatus) Run { return runBefore(s, boot.Unix()) })
	return p
}

func newPod(in *corev1.Pod) *Pod {
	p := &Pod{Pod: *policy.NewPod(in), grace: in.Spec.TerminationGracePeriodSeconds, critical: in.Spec.Priority != nil && *in.Spec.Priority >= CriticalPriority}
	if owner := metav1.GetControllerOfNoCopy(in); owner != nil {
		p.ownerUID, p.ownerAPIVersion = shared(clip(string(owner.UID))), shared(clip(owner.APIVersion))
	}
	// A Deployment names each ReplicaSet after itself and the hash that it labels the pods with.
	if name, ok := strings.CutSuffix(p.OwnerName, "-"+in.Labels["pod-template-hash"]); ok && p.Owner == policy.ReplicaSet() {
		p.deployment = name
	}
	if in.Status.StartTime != nil {
		p.AdmittedAt = unix(*in.Status.StartTime)
		// A pod that is refused at a boot loses its containers' statuses, and keeps its start time.
		p.ranBeforeRefusal = p.StatusReason != "NodeShutdown" && p.LastWrite().Unix()-max(p.AdmittedAt, unix(in.CreationTimestamp)) > 60
	}
	for _, c := range in.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse:
			p.UnreadyAt = unix(c.LastTransitionTime)
		case c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue:
			p.DisruptedAt = unix(c.LastTransitionTime)
		}
	}
	return p
}

// readRuns takes the image from the spec, since a status may have only its digest.
func (p *Pod) readRuns(in *corev1.Pod, pick func(*corev1.ContainerStatus) Run) {
	for _, kind := range []struct {
		specs    []corev1.Container
		statuses []corev1.ContainerStatus
		role     role
	}{
		{in.Spec.InitContainers, in.Status.InitContainerStatuses, initial},
		{in.Spec.Containers, in.Status.ContainerStatuses, app},
		{nil, in.Status.EphemeralContainerStatuses, ephemeral},
	} {
		first := len(p.Runs)
		p.Runs = slices.Grow(p.Runs, len(kind.statuses))
		for i := range kind.statuses {
			r := pick(&kind.statuses[i])
			r.Name, r.Image, r.role = shared(kind.statuses[i].Name), shared(kind.statuses[i].Image), kind.role
			p.Runs = append(p.Runs, r)
		}
		for i := range min(len(kind.specs), MaxSpecContainers) {
			spec := &kind.specs[i]
			at := slices.IndexFunc(p.Runs[first:], func(r Run) bool { return r.Name == spec.Name })
			if at < 0 {
				at, p.Runs = len(p.Runs)-first, append(p.Runs, Run{Name: shared(spec.Name), role: kind.role})
			}
			r := &p.Runs[first+at]
			r.Image, r.preStop = shared(spec.Image), spec.Lifecycle != nil && spec.Lifecycle.PreStop != nil
			if kind.role == initial && spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways {
				r.role = sidecar
			}
		}
	}
}

func (p *Pod) lastRun(s *corev1.ContainerStatus) Run {
	now, last := s.State.Terminated, s.LastTerminationState.Terminated
	switch {
	case reported(now):
		return ended(now, s.RestartCount, false)
	// The kubelet soon covers a crash loop's waiting with a made-up end. That the pod was never ready again still shows it.
	case reported(last) && (backingOff(s) || now != nil && last.ExitCode != 0 && p.UnreadyAt != 0 && p.UnreadyAt <= unix(last.FinishedAt)):
		return ended(last, s.RestartCount, true)
	}
	r := Run{Restarts: s.RestartCount, ran: s.State.Running != nil || reported(last)}
	switch {
	case now != nil:
		r.Reason = StatusUnknown
	case s.State.Waiting != nil:
		r.Reason = shared(s.State.Waiting.Reason)
	case s.State.Running != nil:
		r.StartedAt = unix(s.State.Running.StartedAt)
	}
	return r
}

// runBefore has no end if the kubelet has yet to report one, or a later restart has overwritten it. Its Restarts is then -1, if that is lost too.
func runBefore(s *corev1.ContainerStatus, boot int64) Run {
	before := func(t metav1.Time) bool { return unix(t) != 0 && unix(t) < boot }
	switch now, last := s.State.Terminated, s.LastTerminationState.Terminated; {
	case s.State.Running != nil && before(s.State.Running.StartedAt):
		return Run{Restarts: s.RestartCount, StartedAt: unix(s.State.Running.StartedAt), ran: true}
	case reported(now) && before(now.StartedAt):
		return ended(now, s.RestartCount, false)
	case reported(last) && before(last.StartedAt) && s.State.Waiting != nil:
		return ended(last, s.RestartCount, backingOff(s))
	case reported(last) && before(last.StartedAt):
		return ended(last, max(0, s.RestartCount-1), false)
	default:
		return Run{Restarts: -1, ran: s.RestartCount > 0 || last != nil}
	}
}

func ended(end *corev1.ContainerStateTerminated, restarts int32, looping bool) Run {
	return Run{
		Reason: shared(end.Reason), Message: shared(strings.ToValidUTF8(end.Message[max(0, len(end.Message)-maxMessage):], "")),
		StartedAt: unix(end.StartedAt), EndedAt: unix(end.FinishedAt), ExitCode: end.ExitCode, Restarts: restarts,
		Exited: true, ran: end.Reason != "StartError", looping: looping,
	}
}

func reported(end *corev1.ContainerStateTerminated) bool {
	return end != nil && end.Reason != StatusUnknown
}

func backingOff(s *corev1.ContainerStatus) bool {
	return s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff"
}

func unix(t metav1.Time) int64 { return max(0, t.Unix()) }

// shared lets the pods of one flood hold one copy of the strings that they have in common.
func shared(s string) string { return unique.Make(s).Value() }

// Workload is what an operator calls the pod's owner: Deployment/web, or else Kind/name. A bare pod has none.
func (p *Pod) Workload() string {
	switch {
	case p.deployment != "":
		return "Deployment/" + p.deployment
	case p.Owner == policy.Owner{}:
		return ""
	}
	return p.Owner.Kind + "/" + p.OwnerName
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
			startedAt, endedAt = max(startedAt, r.StartedAt), max(endedAt, r.EndedAt)
		}
	}
	return startedAt, endedAt
}

// Size is roughly the bytes that the pod holds, counting shared strings as its own.
func (p *Pod) Size() int {
	size := int(unsafe.Sizeof(*p)) + p.Pod.Size() + len(p.ownerUID) + len(p.ownerAPIVersion) + cap(p.Runs)*int(unsafe.Sizeof(Run{}))
	for i := range p.Runs {
		size += len(p.Runs[i].Name) + len(p.Runs[i].Image) + len(p.Runs[i].Reason) + len(p.Runs[i].Message)
	}
	return size
}
