package nodewatch

import (
	"cmp"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// CriticalPriority and above are stopped after the other pods.
	CriticalPriority = 2_000_000_000
	// DefaultGrace is the seconds that a pod has to stop, if it asks for none.
	DefaultGrace = corev1.DefaultTerminationGracePeriodSeconds

	// NameLabel is on every object of an install.
	NameLabel = "app.kubernetes.io/name"
	// OurName is the value of NameLabel there.
	OurName = "nodesweep"

	// A pod's author chooses how much it holds, so its small form has bounds of its own.
	maxContainers = 64
	maxMessage    = 1024

	// noReason stands in where a container waits, and its status does not say why.
	noReason = "Waiting"
)

// NewPod shrinks a pod.
func NewPod(in *corev1.Pod) *Pod {
	p := &Pod{Pod: *policy.NewPod(in)}
	p.State = State{
		Identity:   identityOf(&p.Pod, in),
		CreatedAt:  unix(&in.CreationTimestamp),
		Grace:      in.Spec.TerminationGracePeriodSeconds,
		Critical:   in.Spec.Priority != nil && *in.Spec.Priority >= CriticalPriority,
		RunsOnce:   in.Spec.RestartPolicy == corev1.RestartPolicyNever || in.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
		IsAgent:    p.Owner.Kind == "DaemonSet" && in.Labels[NameLabel] == OurName,
		Deleting:   p.Deleting,
		Phase:      corev1.PodPhase(p.Phase),
		Reason:     p.StatusReason,
		Message:    p.StatusMessage,
		Cause:      p.StatedCause(),
		AdmittedAt: unix(in.Status.StartTime),
		Containers: containersOf(in),
	}
	if p.Refused() {
		p.State.RefusedAt = max(p.LastWrite().Unix(), p.State.CreatedAt)
	}
	if in.DeletionTimestamp != nil && in.DeletionGracePeriodSeconds != nil {
		p.State.DeletionGrace = *in.DeletionGracePeriodSeconds
		p.State.DeletedAt = unix(in.DeletionTimestamp) - p.State.DeletionGrace // The timestamp is the end of the grace period.
	}
	p.State.readConditions(in.Status.Conditions)
	return p
}

func (s *State) readConditions(conditions []corev1.PodCondition) {
	for _, c := range conditions {
		isTrue := c.Status == corev1.ConditionTrue
		switch {
		case c.Type == corev1.PodReady:
			s.Ready = isTrue
			s.ReadySince = unix(&c.LastTransitionTime)
		case c.Type == corev1.DisruptionTarget && isTrue:
			s.Mark = policy.Short(c.Reason)
			if s.Cause == policy.Shutdown {
				s.MarkedAt = unix(&c.LastTransitionTime)
			}
		}
	}
}

func containersOf(in *corev1.Pod) []Container {
	all := slices.Concat(
		join(in.Spec.InitContainers, in.Status.InitContainerStatuses, Init),
		join(in.Spec.Containers, in.Status.ContainerStatuses, App),
		join(nil, in.Status.EphemeralContainerStatuses, Ephemeral),
	)
	if len(all) <= maxContainers {
		return all
	}
	// The app containers come first, and of those the ones that did not exit 0.
	slices.SortStableFunc(all, func(a, b Container) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(b.exitCode(), a.exitCode()))
	})
	return slices.Clone(all[:maxContainers])
}

func (c *Container) exitCode() int32 {
	if c.Now == nil {
		return 0
	}
	return c.Now.Code
}

func join(specs []corev1.Container, statuses []corev1.ContainerStatus, role Role) (all []Container) {
	index := map[string]int{}
	for i := range statuses {
		index[statuses[i].Name] = len(all)
		all = append(all, fromStatus(&statuses[i], role))
	}
	for i := range specs {
		at, hasStatus := index[specs[i].Name]
		if !hasStatus {
			at = len(all)
			all = append(all, Container{Name: policy.Short(specs[i].Name), Role: role})
		}
		all[at].readSpec(&specs[i])
	}
	return all
}

func fromStatus(s *corev1.ContainerStatus, role Role) Container {
	c := Container{
		Name:     policy.Short(s.Name),
		Image:    policy.Short(s.Image),
		Role:     role,
		Restarts: s.RestartCount,
		Now:      runOf(s.State),
		Last:     runOf(s.LastTerminationState),
	}
	if s.State.Waiting != nil {
		c.Waiting = policy.Short(cmp.Or(s.State.Waiting.Reason, noReason))
	}
	return c
}

func (c *Container) readSpec(spec *corev1.Container) {
	c.Image = policy.Short(spec.Image) // A status may have only its digest.
	c.PreStop = spec.Lifecycle != nil && spec.Lifecycle.PreStop != nil
	restartsAlways := spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
	if c.Role == Init && restartsAlways {
		c.Role = Sidecar
	}
}

func runOf(state corev1.ContainerState) *Run {
	if state.Running != nil {
		return &Run{Start: unix(&state.Running.StartedAt)}
	}
	end := state.Terminated
	if end == nil {
		return nil
	}
	endOfMessage := strings.ToValidUTF8(end.Message[max(0, len(end.Message)-maxMessage):], "")
	return &Run{
		Start:   unix(&end.StartedAt),
		End:     unix(&end.FinishedAt),
		Ended:   true,
		Code:    end.ExitCode,
		Reason:  policy.Short(end.Reason),
		Message: unique.Make(endOfMessage).Value(), // The pods of one flood share it.
	}
}

// CannotStart is true of a container that waits for something other than its turn.
func CannotStart(reason string) bool {
	return !slices.Contains([]string{"", noReason, "ContainerCreating", "PodInitializing"}, reason)
}

// unix takes nil for none.
func unix(t *metav1.Time) int64 {
	if t == nil {
		return 0
	}
	return max(0, t.Unix())
}
