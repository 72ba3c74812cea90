// Package workload says how many Ready pods a workload has and wants, whatever its controller.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Key names a workload, as in Deployment/web.
type Key struct{ Namespace, Workload string }

func (k Key) String() string { return k.Namespace + "/" + k.Workload }

// Compare orders keys.
func (k Key) Compare(other Key) int { return strings.Compare(k.String(), other.String()) }

// KeyOf is false for a pod that nothing keeps running: a Job's, a static one or a bare one.
func KeyOf(pod record.Identity) (Key, bool) {
	job := pod.OwnerKind == "Job" && (pod.OwnerAPIVersion == "" || strings.HasPrefix(pod.OwnerAPIVersion, "batch/"))
	return Key{pod.Namespace, pod.Workload}, pod.Workload != "" && pod.OwnerKind != "Node" && !job
}

// Pod is one that has neither terminated nor been deleted.
type Pod struct {
	record.Identity
	Node  string
	Ready bool
	// Trouble is why it is not.
	Trouble string
	// Runs changes when a container starts again.
	Runs string
}

// NewPod is nil for any other.
func NewPod(in *corev1.Pod) *Pod {
	if in.DeletionTimestamp != nil || in.Status.Phase == corev1.PodSucceeded || in.Status.Phase == corev1.PodFailed {
		return nil
	}
	p := &Pod{Identity: record.NewPod(in).Identity(), Node: in.Spec.NodeName}
	for _, c := range slices.Concat(in.Status.InitContainerStatuses, in.Status.ContainerStatuses) {
		switch p.Runs += c.ContainerID; {
		case c.State.Waiting != nil && c.State.Waiting.Reason != "PodInitializing":
			p.Trouble = cmp.Or(p.Trouble, c.State.Waiting.Reason)
		case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
			p.Trouble = cmp.Or(p.Trouble, fmt.Sprintf("%s exited %d", c.Name, c.State.Terminated.ExitCode))
		}
	}
	for _, c := range in.Status.Conditions {
		p.Ready = p.Ready || c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			message, _, _ := strings.Cut(c.Message, ". ") // The rest is about preemption.
			p.Trouble = strings.TrimSuffix(cmp.Or(c.Reason, "Unschedulable")+": "+message, ": ")
		}
	}
	return p
}

// Trouble is why a workload with these pods is short of Ready ones.
func Trouble(pods []*Pod) string {
	var reasons []string
	for _, p := range pods {
		if !p.Ready {
			reasons = append(reasons, cmp.Or(p.Trouble, "running, and not ready"))
		}
	}
	return cmp.Or(strings.Join(slices.Compact(slices.Sorted(slices.Values(reasons))), "; "), "no pod has been made")
}

// Unknown is the wish of a controller that does not say.
const Unknown = -1

// Wants asks a pod's controller how many it wants. One that is gone wants none.
func Wants(ctx context.Context, r *kube.Reader, pod record.Identity) (int, error) {
	var object struct {
		Metadata struct{ DeletionTimestamp string }
		Spec     struct{ Replicas *int }
		Status   struct{ DesiredNumberScheduled *int }
	}
	get := func(parts ...string) (found bool, err error) {
		if err = r.GetJSON(ctx, path.Join(parts...), &object); err != nil && kube.AsError(err).Failure == kube.Gone {
			return false, nil
		}
		return err == nil, err
	}
	api := path.Join("/apis", cmp.Or(pod.OwnerAPIVersion, "apps/v1"))
	if pod.OwnerAPIVersion == "v1" {
		api = "/api/v1"
	}
	in, found, err := path.Join(api, "namespaces", pod.Namespace), false, error(nil)
	if name, ok := strings.CutPrefix(pod.Workload, "Deployment/"); ok && pod.OwnerKind == "ReplicaSet" {
		found, err = get(in, "deployments", name) // Without it, the ReplicaSet is on its own.
	}
	if !found && err == nil {
		var served metav1.APIResourceList
		if err := r.GetJSON(ctx, api, &served); err != nil {
			return Unknown, err
		}
		at := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == pod.OwnerKind && !strings.Contains(r.Name, "/") })
		if at < 0 {
			return Unknown, nil
		}
		resource := served.APIResources[at]
		if !resource.Namespaced {
			in = api
		}
		found, err = get(in, resource.Name, pod.OwnerName)
		if found && object.Spec.Replicas == nil && slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/scale" }) {
			object.Spec.Replicas = new(0) // A Scale leaves that out.
			_, err = get(in, resource.Name, pod.OwnerName, "scale")
		}
	}
	switch {
	case err != nil:
		return Unknown, err
	case !found || object.Metadata.DeletionTimestamp != "":
		return 0, nil
	}
	return *cmp.Or(object.Spec.Replicas, object.Status.DesiredNumberScheduled, new(Unknown)), nil
}
