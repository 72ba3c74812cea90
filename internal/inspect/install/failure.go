package install

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// FailuresQuery picks the Events in which the DaemonSet's controller says why it could not make a pod.
func (i *Install) FailuresQuery() kube.Query {
	fields := "reason=FailedCreate,involvedObject.kind=" + i.Kind + ",involvedObject.name=" + i.Name
	return kube.Query{Resource: "events", Namespace: i.Namespace, Fields: fields}
}

// ReadFailure is Failure for Events that have yet to be read. They only add to a message, so it does without any that cannot be.
func (i *Install) ReadFailure(ctx context.Context, r *kube.Reader, agents map[string][]*corev1.Pod) string {
	if !i.HasAgents() {
		return ""
	}
	var events []*corev1.Event
	_ = kube.List(ctx, r, i.FailuresQuery(), func(e *corev1.Event) { events = append(events, e) })
	return i.Failure(events, agents)
}

// Failure is the controller's latest word on why it cannot make a pod. It is empty if there is none since it last made one.
func (i *Install) Failure(events []*corev1.Event, agents map[string][]*corev1.Pod) string {
	var latest time.Time
	for _, pods := range agents {
		if made := pods[0].CreationTimestamp.Time; made.After(latest) {
			latest = made
		}
	}
	message := i.replicaFailure
	for _, e := range events {
		if !e.LastTimestamp.Time.Before(latest) {
			latest = e.LastTimestamp.Time
			message = e.Message
		}
	}
	return message
}
