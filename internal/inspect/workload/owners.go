package workload

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// Unknown is the count of a controller that has none, or could not be asked.
const Unknown = -1

// Desired is what a workload's controller asks for.
type Desired struct {
	Pods     int
	MinReady time.Duration
	// Gone is true if the controller is. It then wants no pod.
	Gone bool
	// Failure is the message of its ReplicaFailure condition: why it cannot make a pod.
	Failure string
}

// Owners asks pods' controllers, and remembers what does not change. Several goroutines may use it.
type Owners struct {
	client *kube.Reader

	mu sync.Mutex
	// above has each ReplicaSet's controller, or nil for none.
	above  map[Key]*metav1.OwnerReference
	served map[string][]metav1.APIResource // by API path
	// listed is nil unless the counts are read once.
	listed *listed
}

// NewOwners sends no request.
func NewOwners(client *kube.Reader) *Owners {
	return &Owners{client: client, above: map[Key]*metav1.OwnerReference{}, served: map[string][]metav1.APIResource{}}
}

// KeyOf counts a ReplicaSet's pod with the ReplicaSet's owner. It asks the server only where the pod's labels do not say.
// With an error, it is the ReplicaSet's own key.
func (o *Owners) KeyOf(ctx context.Context, p *Pod) (Key, error) {
	if p.Mirror {
		return Key{p.Namespace, "Pod/" + p.Name}, nil
	}
	key := Key{p.Namespace, cmp.Or(p.State.Workload, "Pod/"+p.Name)}
	if !strings.HasPrefix(key.Workload, "ReplicaSet/") {
		return key, nil
	}
	owner, err := o.ownerOfReplicaSet(ctx, p.Namespace, p.OwnerName)
	if owner != nil {
		key.Workload = owner.Kind + "/" + owner.Name
	}
	return key, err
}

// ownerOfReplicaSet is nil if it has none, or is gone. It is so too if the caller may not read it, which Desired then reports.
func (o *Owners) ownerOfReplicaSet(ctx context.Context, namespace, name string) (*metav1.OwnerReference, error) {
	key := Key{namespace, name}
	o.mu.Lock()
	owner, known := o.above[key]
	o.mu.Unlock()
	if known {
		return owner, nil
	}

	var set appsv1.ReplicaSet
	err := o.client.GetJSON(ctx, path.Join(kube.Path("/apis/apps/v1", namespace, "replicasets"), name), &set)
	if err != nil && !kube.Is(err, kube.Gone) && !kube.Is(err, kube.Forbidden) {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.above[key] = metav1.GetControllerOf(&set)
	return o.above[key], nil
}

// Desired reads what a pod's workload asks for. With an error, its count is Unknown.
func (o *Owners) Desired(ctx context.Context, pod nodewatch.Identity) (Desired, error) {
	top, err := o.topOwner(ctx, pod)
	if err != nil {
		return Desired{Pods: Unknown}, err
	}
	if top != nil {
		desired, err := o.read(ctx, pod.Namespace, *top)
		if err != nil || !desired.Gone {
			return desired, err
		}
		// Its owner is gone, so the ReplicaSet is on its own.
	}
	controller := metav1.OwnerReference{APIVersion: cmp.Or(pod.OwnerAPIVersion, "apps/v1"), Kind: pod.OwnerKind, Name: pod.OwnerName}
	return o.read(ctx, pod.Namespace, controller)
}

// topOwner is nil unless the pod's controller is a ReplicaSet that has one of its own.
func (o *Owners) topOwner(ctx context.Context, pod nodewatch.Identity) (*metav1.OwnerReference, error) {
	kind, name, _ := strings.Cut(pod.Workload, "/")
	switch {
	case pod.OwnerKind != "ReplicaSet":
		return nil, nil
	case kind == "Deployment":
		return &metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Name: name}, nil
	}
	owner, err := o.ownerOfReplicaSet(ctx, pod.Namespace, pod.OwnerName)
	if owner == nil && kind == "Rollout" {
		return &metav1.OwnerReference{APIVersion: "argoproj.io/v1alpha1", Kind: kind, Name: name}, nil
	}
	return owner, err
}

// read takes a controller of any kind, by the fields that most have in common.
func (o *Owners) read(ctx context.Context, namespace string, owner metav1.OwnerReference) (Desired, error) {
	if desired, isListed := o.lookUp(ctx, namespace, owner); isListed {
		return desired, nil
	}
	desired, err := o.get(ctx, namespace, owner)
	o.remember(namespace, owner, desired, err)
	return desired, err
}

func (o *Owners) get(ctx context.Context, namespace string, owner metav1.OwnerReference) (Desired, error) {
	desired := Desired{Pods: Unknown}
	at, hasScale, err := o.pathOf(ctx, namespace, owner)
	if err != nil || at == "" {
		return desired, err
	}
	var controller unstructured.Unstructured
	err = o.client.GetJSON(ctx, at, &controller)
	if kube.Is(err, kube.Gone) || controller.GetDeletionTimestamp() != nil {
		return Desired{Gone: true}, nil
	}
	if err != nil {
		return desired, err
	}

	desired, hasReplicas := desiredOf(&controller)
	if !hasReplicas && hasScale {
		desired.Pods, err = o.readScale(ctx, at)
	}
	return desired, err
}

func desiredOf(controller *unstructured.Unstructured) (desired Desired, hasReplicas bool) {
	// A field that is not a number counts as absent.
	minReady, _, _ := unstructured.NestedInt64(controller.Object, "spec", "minReadySeconds")
	replicas, hasReplicas, _ := unstructured.NestedInt64(controller.Object, "spec", "replicas")
	scheduled, isLikeADaemonSet, _ := unstructured.NestedInt64(controller.Object, "status", "desiredNumberScheduled")
	desired = Desired{Pods: Unknown, MinReady: time.Duration(minReady) * time.Second, Failure: replicaFailure(controller)}
	switch {
	case hasReplicas:
		desired.Pods = int(replicas)
	case isLikeADaemonSet:
		desired.Pods = int(scheduled)
	}
	return desired, hasReplicas
}

func (o *Owners) readScale(ctx context.Context, controller string) (pods int, _ error) {
	var scale autoscalingv1.Scale
	err := o.client.GetJSON(ctx, controller+"/scale", &scale)
	// The server answers 500 for a custom resource that leaves its count out.
	hasNoCount := kube.Is(err, kube.ServerError) && strings.Contains(err.Error(), "spec replicas field")
	switch {
	case hasNoCount:
		return Unknown, nil
	case err != nil:
		return Unknown, err
	}
	return int(scale.Spec.Replicas), nil
}

func replicaFailure(controller *unstructured.Unstructured) string {
	conditions, _, _ := unstructured.NestedSlice(controller.Object, "status", "conditions")
	for _, each := range conditions {
		c, _ := each.(map[string]any)
		if c["type"] == "ReplicaFailure" && c["status"] == "True" {
			message, _ := c["message"].(string)
			return message
		}
	}
	return ""
}

// pathOf is empty for a kind that the server does not have.
func (o *Owners) pathOf(ctx context.Context, namespace string, owner metav1.OwnerReference) (_ string, hasScale bool, _ error) {
	api := path.Join("/apis", owner.APIVersion)
	if owner.APIVersion == "v1" {
		api = "/api/v1"
	}
	served, err := o.resourcesOf(ctx, api)
	at := slices.IndexFunc(served, func(r metav1.APIResource) bool { return r.Kind == owner.Kind && !strings.Contains(r.Name, "/") })
	if at < 0 {
		return "", false, err
	}
	resource := served[at]
	if !resource.Namespaced {
		namespace = ""
	}
	hasScale = slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/scale" })
	return path.Join(kube.Path(api, namespace, resource.Name), owner.Name), hasScale, nil
}

func (o *Owners) resourcesOf(ctx context.Context, api string) ([]metav1.APIResource, error) {
	o.mu.Lock()
	defer o.mu.Unlock() // The others would only ask the same.
	if resources, known := o.served[api]; known {
		return resources, nil
	}
	var list metav1.APIResourceList
	err := o.client.GetJSON(ctx, api, &list)
	if err != nil && !apierrors.IsNotFound(err) { // The server answers for a group that it lacks in plain text, with no Status.
		return nil, err
	}
	o.served[api] = list.APIResources
	return list.APIResources, nil
}
