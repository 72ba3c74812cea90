package policy

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Container is how one container ended.
type Container struct {
	Name, Image, Reason string
	Message             string // the end of its termination message
	ExitCode, Restarts  int32
	Exited              bool // false where the kubelet never reported an end, so ExitCode means nothing
	Ran, Ephemeral      bool
}

// readContainers takes the image from the spec, since a status may have only its digest.
func (p *Pod) readContainers(in *corev1.Pod) {
	for _, kind := range []struct {
		specs     []corev1.Container
		statuses  []corev1.ContainerStatus
		ephemeral bool
	}{
		{in.Spec.InitContainers, in.Status.InitContainerStatuses, false},
		{in.Spec.Containers, in.Status.ContainerStatuses, false},
		{nil, in.Status.EphemeralContainerStatuses, true},
	} {
		first := len(p.Containers)
		p.Containers = slices.Grow(p.Containers, len(kind.statuses))
		for i := range kind.statuses {
			p.Containers = append(p.Containers, p.readContainer(&kind.statuses[i], kind.ephemeral))
		}
		for i := range min(len(kind.specs), MaxSpecContainers) {
			name, image := kind.specs[i].Name, shared(kind.specs[i].Image)
			if at := slices.IndexFunc(p.Containers[first:], func(c Container) bool { return c.Name == name }); at >= 0 {
				p.Containers[first+at].Image = image
			} else {
				p.Containers = append(p.Containers, Container{Name: shared(name), Image: image})
			}
		}
	}
}

func (p *Pod) readContainer(s *corev1.ContainerStatus, ephemeral bool) Container {
	c := Container{Name: shared(s.Name), Image: shared(s.Image), Restarts: s.RestartCount, Ephemeral: ephemeral}
	if end := s.State.Terminated; end != nil {
		c.Reason = shared(end.Reason)
		p.ends, p.endLost = append(p.ends, end.FinishedAt.Unix()), p.endLost || end.FinishedAt.IsZero()
		if reported(end) {
			c.Exited, c.ExitCode = true, end.ExitCode
			c.Message = shared(strings.ToValidUTF8(end.Message[max(0, len(end.Message)-maxMessage):], ""))
		}
	} else if s.State.Waiting != nil {
		c.Reason = shared(s.State.Waiting.Reason)
	}
	c.Ran = c.Exited || s.State.Running != nil || reported(s.LastTerminationState.Terminated)
	return c
}

// StatusUnknown is the reason of the exit code 137 that the kubelet makes up for a container that
// never ran, or that it lost.
const StatusUnknown = "ContainerStatusUnknown"

func reported(end *corev1.ContainerStateTerminated) bool {
	return end != nil && end.Reason != StatusUnknown
}
