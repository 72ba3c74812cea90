package simulation

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// object is the pod as the server would send it.
func (m *machine) object(p *pod) *corev1.Pod {
	o := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: p.uid, UID: types.UID(p.uid), ResourceVersion: strconv.Itoa(p.version), CreationTimestamp: metav1.Unix(p.created, 0),
	}}
	o.Spec = corev1.PodSpec{NodeName: m.name, Containers: []corev1.Container{{Name: "app"}}, TerminationGracePeriodSeconds: &p.grace}
	if p.kind != "" {
		o.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: p.kind, Name: p.name, Controller: new(true)}}
	}
	if p.runsOnce() {
		o.OwnerReferences[0].APIVersion = "batch/v1"
		o.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if p.isAgent {
		o.Labels = map[string]string{"app.kubernetes.io/name": "nodesweep"}
	}
	if p.critical {
		o.Spec.Priority = new(int32(2_000_001_000))
	}
	if p.deletedAt != 0 {
		o.DeletionTimestamp, o.DeletionGracePeriodSeconds = new(metav1.Unix(p.deletedAt+p.deletionGrace, 0)), new(p.deletionGrace)
	}
	if p.postedAt != 0 {
		o.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet", Subresource: "status", Time: new(metav1.Unix(p.postedAt, 0))}}
	}
	o.Status = m.statusOf(p)
	m.addInitContainers(o, p)
	return o
}

func (m *machine) statusOf(p *pod) corev1.PodStatus {
	s := &p.stored
	out := corev1.PodStatus{Phase: s.phase, Reason: s.reason}
	if s.admitted == 0 {
		return out
	}
	out.StartTime = new(m.byNode(s.admitted))
	if s.reason == "NodeShutdown" || s.reason == "UnexpectedAdmissionError" {
		return out
	}

	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: m.byNode(max(s.readySince, s.admitted))}
	if s.ready {
		ready.Status = corev1.ConditionTrue
	}
	out.Conditions = []corev1.PodCondition{ready}
	mark := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}
	if s.markedAt != 0 {
		mark.Reason, mark.Message, mark.LastTransitionTime = "TerminationByKubelet", "Pod was terminated in response to imminent node shutdown.", m.byNode(s.markedAt)
		out.Conditions = append(out.Conditions, mark)
	} else if p.evictedBy != "" {
		mark.Reason, mark.LastTransitionTime = p.evictedBy, metav1.Unix(p.deletedAt, 0)
		out.Conditions = append(out.Conditions, mark)
	}

	c := corev1.ContainerStatus{Name: "app", RestartCount: s.restarts, State: m.stateOf(s.state, s.stateMadeUp), LastTerminationState: m.stateOf(s.last, s.lastMadeUp)}
	switch {
	case s.backingOff:
		c.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	case s.state == nil && !s.stateMadeUp:
		c.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	}
	out.ContainerStatuses = []corev1.ContainerStatus{c}
	return out
}

func (m *machine) stateOf(r *run, madeUp bool) (s corev1.ContainerState) {
	switch {
	case madeUp:
		s.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown"}
	case r == nil:
	case r.ended == 0:
		s.Running = &corev1.ContainerStateRunning{StartedAt: m.byNode(r.started)}
	default:
		s.Terminated = &corev1.ContainerStateTerminated{ExitCode: r.code, Reason: "Error", StartedAt: m.byNode(r.started), FinishedAt: m.byNode(r.ended)}
		if r.code == lostCode {
			s.Terminated.Reason = "Unknown"
		}
	}
	return s
}

// addInitContainers gives them the statuses that go with the app's latest run. A sidecar is killed when the app has been stopped.
func (m *machine) addInitContainers(o *corev1.Pod, p *pod) {
	var initRun, sidecarRun *run
	if app := cmp.Or(p.stored.state, p.stored.last); app != nil {
		initRun = &run{started: app.sandbox, ended: app.sandbox}
		sidecarRun = &run{started: app.sandbox}
		if app.code == lostCode {
			sidecarRun.ended, sidecarRun.code = app.ended, lostCode
		} else if app.stopBegan != 0 || p.stored.terminated() {
			sidecarRun.ended, sidecarRun.code = app.ended, 137
		}
	}
	add := func(c corev1.Container, r *run) {
		o.Spec.InitContainers = append(o.Spec.InitContainers, c)
		status := corev1.ContainerStatus{Name: c.Name, State: m.stateOf(r, false)}
		if r == nil {
			status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "PodInitializing"}
		}
		if len(o.Status.ContainerStatuses) > 0 {
			o.Status.InitContainerStatuses = append(o.Status.InitContainerStatuses, status)
		}
	}
	if p.hasInit {
		add(corev1.Container{Name: "init"}, initRun)
	}
	if p.hasSidecar {
		add(corev1.Container{Name: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}, sidecarRun)
	}
}
