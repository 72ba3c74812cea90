package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// DeletePod deletes exactly the version of the pod that was judged, or nothing.
func (c *Client) DeletePod(ctx context.Context, pod *policy.Pod) error {
	// With no name this would be a deletecollection.
	if pod.Namespace == "" || pod.Name == "" || pod.UID == "" || pod.ResourceVersion == "" {
		return &Error{Failure: Refused, Err: fmt.Errorf("pod %s/%s lacks a name, UID or resourceVersion", pod.Namespace, pod.Name)}
	}
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{
		// The UID stops us from deleting a StatefulSet's replacement, which has the same name.
		UID: new(types.UID(pod.UID)),
		// The version stops us from deleting a pod that was opted out or orphaned since the verdict.
		ResourceVersion: &pod.ResourceVersion,
	}}
	return do(ctx, deleteTimeout, c.rest.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(options), nil)
}

// CreateNodeEvent posts a Normal Event on a Node.
func (c *Client) CreateNodeEvent(ctx context.Context, node, reason, message string) error {
	now := metav1.NewTime(c.Now())
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "nodesweep-"},
		// The kubelet gives the name as the UID too, and kubectl describe looks for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node, UID: types.UID(node)},
		Type:           corev1.EventTypeNormal, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "nodesweep", Host: node},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	return do(ctx, deleteTimeout, c.rest.Post().Namespace(event.Namespace).Resource("events").Body(event), nil)
}
