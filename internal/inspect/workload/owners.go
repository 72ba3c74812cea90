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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Unknown is the count of a controller that has none, or could not be asked.
const Unknown = -1

// Wish is what a workload's controller asks for.
type Wish struct {
	Pods     int
	MinReady time.Duration
	// Gone is true if the controller is. It then wants no pod.
	Gone bool
}

// Owners asks pods' controllers, and remembers what does not change. Several goroutines may use it.
type Owners struct {
	client *kube.Reader

	mu sync.Mutex
	// above has each ReplicaSet's controller, or nil for none.
	above  map[Key]*metav1.OwnerReference
	served map[string][]metav1.APIResource // by API path
}

// NewOwners sends no request.
func NewOwners(client *kube.Reader) *Owners {
	return &Owners{client: client, above: map[Key]*metav1.OwnerReference{}, served: map[string][]metav1.APIResource{}}
}

// KeyOf counts a ReplicaSet's pod with the ReplicaSet's owner. It asks the server only where the pod's labels do not say.
func (o *Owners) KeyOf(ctx context.Context, p *Pod) Key {
	if p.Mirror {
		return Key{p.Namespace, "Pod/" + p.Name}
	}
	key := Key{p.Namespace, cmp.Or(p.Workload(), "Pod/"+p.Name)}
	if !strings.HasPrefix(key.Workload, "ReplicaSet/") {
		return key
	}
	if owner := o.ownerOfReplicaSet(ctx, p.Namespace, p.OwnerName); owner != nil {
		key.Workload = owner.Kind + "/" + owner.Name
	}
	return key
}

// ownerOfReplicaSet is nil if it has none, is gone, or cannot be read.
func (o *Owners) ownerOfReplicaSet(ctx context.Context, namespace, name string) *metav1.OwnerReference {
	key := Key{namespace, name}
	o.mu.Lock()
	owner, known := o.above[key]
	o.mu.Unlock()
	if known {
		return owner
	}

	var set appsv1.ReplicaSet
	err := o.client.GetJSON(ctx, path.Join(kube.Path("/apis/apps/v1", namespace, "replicasets"), name), &set)
	owner = metav1.GetControllerOf(&set)
	if err == nil || kube.Is(err, kube.Gone) || kube.Is(err, kube.Forbidden) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.above[key] = owner
	}
	return owner
}

// Wish asks the workload of a pod. With an error, its count is Unknown.
func (o *Owners) Wish(ctx context.Context, pod record.Identity) (Wish, error) {
	controller := metav1.OwnerReference{APIVersion: cmp.Or(pod.OwnerAPIVersion, "apps/v1"), Kind: pod.OwnerKind, Name: pod.OwnerName}
	if top := o.topOwner(ctx, pod); top != nil {
		wish, err := o.ask(ctx, pod.Namespace, *top)
		if err != nil || !wish.Gone {
			return wish, err
		}
		// Without that, the ReplicaSet is on its own.
	}
	return o.ask(ctx, pod.Namespace, controller)
}

// topOwner is nil unless the pod's controller is a ReplicaSet that has one of its own.
func (o *Owners) topOwner(ctx context.Context, pod record.Identity) *metav1.OwnerReference {
	kind, name, _ := strings.Cut(pod.Workload, "/")
	switch {
	case pod.OwnerKind != "ReplicaSet":
		return nil
	case kind == "Deployment":
		return &metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Name: name}
	}
	owner := o.ownerOfReplicaSet(ctx, pod.Namespace, pod.OwnerName)
	if owner == nil && kind == "Rollout" {
		return &metav1.OwnerReference{APIVersion: "argoproj.io/v1alpha1", Kind: kind, Name: name}
	}
	return owner
}

// controller is the fields that those of every kind have in common.
type controller struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Replicas        *int
		MinReadySeconds int
	}
	Status struct{ DesiredNumberScheduled *int }
}

func (o *Owners) ask(ctx context.Context, namespace string, owner metav1.OwnerReference) (Wish, error) {
	unknown := Wish{Pods: Unknown}
	at, hasScale, err := o.pathOf(ctx, namespace, owner)
	if err != nil || at == "" {
		return unknown, err
	}
	var c controller
	err = o.client.GetJSON(ctx, at, &c)
	if kube.Is(err, kube.Gone) || c.Metadata.DeletionTimestamp != nil {
		return Wish{Gone: true}, nil
	}
	if err != nil {
		return unknown, err
	}

	wish := Wish{Pods: Unknown, MinReady: time.Duration(c.Spec.MinReadySeconds) * time.Second}
	switch {
	case c.Spec.Replicas != nil:
		wish.Pods = *c.Spec.Replicas
	case hasScale:
		var scale autoscalingv1.Scale
		if err := o.client.GetJSON(ctx, at+"/scale", &scale); err != nil {
			return wish, err
		}
		wish.Pods = int(scale.Spec.Replicas)
	case c.Status.DesiredNumberScheduled != nil:
		wish.Pods = *c.Status.DesiredNumberScheduled
	}
	return wish, nil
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
	if err != nil && !kube.Is(err, kube.Gone) {
		return nil, err
	}
	o.served[api] = list.APIResources
	return list.APIResources, nil
}
