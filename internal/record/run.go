package record

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// maxSpecContainers is how many of a spec's app containers, and of its init containers, are looked at.
	maxSpecContainers = 256
	// maxMessage bounds what a termination message can cost in memory and in the log.
	maxMessage = 1024
)

// StatusUnknown is the reason of the exit code 137 that the kubelet makes up for a container that never ran, or that it lost.
const StatusUnknown = "ContainerStatusUnknown"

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

// container joins what a pod's spec and its status say of one.
type container struct {
	name, image string
	role        role
	preStop     bool

	hasStatus   bool
	restarts    int32
	state, last corev1.ContainerState
}

func containersOf(in *corev1.Pod) []container {
	return slices.Concat(
		join(in.Spec.InitContainers, in.Status.InitContainerStatuses, initial),
		join(in.Spec.Containers, in.Status.ContainerStatuses, app),
		join(nil, in.Status.EphemeralContainerStatuses, ephemeral),
	)
}

func join(specs []corev1.Container, statuses []corev1.ContainerStatus, role role) (all []container) {
	for i := range statuses {
		s := &statuses[i]
		failed := s.State.Terminated != nil && s.State.Terminated.ExitCode != 0
		if len(all) >= maxSpecContainers && !failed {
			continue
		}
		if s.State.Waiting != nil { // Its message can quote any part of the spec.
			s = s.DeepCopy()
			s.State.Waiting.Message = ""
		}
		all = append(all, container{
			name: shared(s.Name), image: policy.Short(s.Image), role: role,
			hasStatus: true, restarts: s.RestartCount, state: s.State, last: s.LastTerminationState,
		})
	}
	for i := range min(len(specs), maxSpecContainers) {
		spec := &specs[i]
		at := slices.IndexFunc(all, func(c container) bool { return c.name == spec.Name })
		if at < 0 {
			at = len(all)
			all = append(all, container{name: shared(spec.Name), role: role})
		}
		all[at].readSpec(spec)
	}
	return all
}

func (c *container) readSpec(spec *corev1.Container) {
	c.image = policy.Short(spec.Image) // A status may have only its digest.
	c.preStop = spec.Lifecycle != nil && spec.Lifecycle.PreStop != nil
	restartsAlways := spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
	if c.role == initial && restartsAlways {
		c.role = sidecar
	}
}

// lastRun is for a container of a terminated pod, which was last ready at the given time.
func (c *container) lastRun(unreadyAt int64) Run {
	if reported(c.state.Terminated) {
		return c.ended(c.state.Terminated)
	}
	if c.wasInCrashLoop(unreadyAt) {
		r := c.ended(c.last.Terminated)
		r.looping = true
		return r
	}

	r := c.newRun()
	r.ran = c.state.Running != nil || reported(c.last.Terminated)
	switch {
	case c.state.Terminated != nil:
		r.Reason = StatusUnknown
	case c.state.Waiting != nil:
		r.Reason = shared(c.state.Waiting.Reason)
	case c.state.Running != nil:
		r.StartedAt = unix(c.state.Running.StartedAt)
	}
	return r
}

func (c *container) wasInCrashLoop(unreadyAt int64) bool {
	last := c.last.Terminated
	if !reported(last) {
		return false
	}
	if c.backingOff() {
		return true
	}
	// The kubelet soon covers a crash loop's waiting with a made-up end. That the pod was never ready again still shows it.
	hasMadeUpEnd := c.state.Terminated != nil
	neverReadyAgain := unreadyAt != 0 && unreadyAt <= unix(last.FinishedAt)
	return hasMadeUpEnd && last.ExitCode != 0 && neverReadyAgain
}

// runs are those of which its status has a time: the present one, and the one before.
func (c *container) runs() (all []Run) {
	if c.state.Running != nil {
		r := c.newRun()
		r.StartedAt = unix(c.state.Running.StartedAt)
		all = append(all, r)
	}
	for _, end := range []*corev1.ContainerStateTerminated{c.state.Terminated, c.last.Terminated} {
		if reported(end) {
			all = append(all, c.ended(end))
		}
	}
	return all
}

func (c *container) newRun() Run {
	return Run{Name: c.name, Image: c.image, Restarts: c.restarts, role: c.role, preStop: c.preStop}
}

func (c *container) ended(end *corev1.ContainerStateTerminated) Run {
	endOfMessage := end.Message[max(0, len(end.Message)-maxMessage):]
	r := c.newRun()
	r.Reason = shared(end.Reason)
	r.Message = shared(strings.ToValidUTF8(endOfMessage, ""))
	r.StartedAt = unix(end.StartedAt)
	r.EndedAt = unix(end.FinishedAt)
	r.ExitCode = end.ExitCode
	r.Exited = true
	r.ran = end.Reason != "StartError"
	return r
}

func (c *container) backingOff() bool {
	return c.state.Waiting != nil && c.state.Waiting.Reason == "CrashLoopBackOff"
}

// CannotStart is true of a container that waits for something other than its turn.
func CannotStart(waiting *corev1.ContainerStateWaiting) bool {
	if waiting == nil {
		return false
	}
	return !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason)
}

// reported is false of an end that the kubelet made up.
func reported(end *corev1.ContainerStateTerminated) bool {
	return end != nil && end.Reason != StatusUnknown
}
