package workload

import (
	"context"
	"maps"
	"path"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// Owners asks pods' controllers, and remembers what does not change. Several goroutines may use it.
type Owners struct {
	client *kube.Reader
	kinds  *kube.Discovery

	mu      sync.Mutex
	lineage Lineage
	// listed is nil unless the counts are read once.
	listed *listed
}

// NewOwners sends no request.
func NewOwners(client *kube.Reader) *Owners {
	return &Owners{client: client, kinds: kube.NewDiscovery(client), lineage: Lineage{}}
}

// ReadFor asks the controllers of the workloads that have a pod on the node, or with no name, on any.
func (o *Owners) ReadFor(ctx context.Context, pods []*Pod, node string) Controllers {
	for _, p := range Those(pods, (*Pod).isMeantToRun) {
		_ = o.learnLineage(ctx, &p.State.Identity) // Controller tries again, and reports the error.
	}
	o.mu.Lock()
	all := Controllers{Lineage: maps.Clone(o.lineage), ByKey: map[Key]Controller{}}
	o.mu.Unlock()

	var mu sync.Mutex
	note := func(key Key, c Controller) {
		mu.Lock()
		defer mu.Unlock()
		all.ByKey[key] = c
	}
	kube.InParallel(groupsOf(pods, all.Lineage), func(g *Group) {
		if g.Pods[0].Mirror || !g.hasPodOn(node) {
			return
		}
		note(g.Key, o.Controller(ctx, &g.Pods[0].State.Identity))
		for set := range g.siblingSets() {
			note(set.Key, o.read(ctx, set))
		}
	})
	return all
}

// KeyOf names a pod's workload. Where that takes a read of its ReplicaSet and the read fails, it names the ReplicaSet. A later call reads again.
func (o *Owners) KeyOf(ctx context.Context, p *Pod) Key {
	_ = o.learnLineage(ctx, &p.State.Identity)
	o.mu.Lock()
	defer o.mu.Unlock()
	return Of(&p.State.Identity, o.lineage).Key
}

// Controller reads the controller of a pod's workload.
func (o *Owners) Controller(ctx context.Context, pod *nodewatch.Identity) Controller {
	if err := o.learnLineage(ctx, pod); err != nil {
		return unread(err)
	}
	o.mu.Lock()
	top := Of(pod, o.lineage)
	o.mu.Unlock()
	c := o.read(ctx, top)
	if own := ControllerOf(pod); c.Gone && own != top {
		return o.read(ctx, own) // Its owner is gone, so the ReplicaSet is on its own.
	}
	return c
}

// learnLineage asks only where a pod does not show what made its ReplicaSet. A ReplicaSet that is gone, or may not be read, counts as having no owner.
func (o *Owners) learnLineage(ctx context.Context, pod *nodewatch.Identity) error {
	key := KeyOf(pod)
	kind, name := key.Split()
	o.mu.Lock()
	_, known := o.lineage[key]
	o.mu.Unlock()
	if kind != "ReplicaSet" || known {
		return nil
	}
	var set appsv1.ReplicaSet
	err := o.client.GetJSON(ctx, path.Join(kube.Path("/apis/apps/v1", key.Namespace, "replicasets"), name), &set)
	if err != nil && !kube.Is(err, kube.Gone) && !kube.Is(err, kube.Forbidden) {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lineage[key] = metav1.GetControllerOf(&set)
	return nil
}

func (o *Owners) read(ctx context.Context, owner Ref) Controller {
	if c, isListed := o.lookUp(ctx, owner); isListed {
		return c
	}
	c := o.get(ctx, owner)
	o.remember(owner, c)
	return c
}

func (o *Owners) get(ctx context.Context, owner Ref) Controller {
	kind, name := owner.Split()
	served, err := o.kinds.Find(ctx, owner.APIVersion, kind)
	if served == nil {
		return unread(err)
	}
	at := served.PathOf(owner.Namespace, name)
	var object unstructured.Unstructured
	err = o.client.GetJSON(ctx, at, &object)
	if kube.Is(err, kube.Gone) || object.GetDeletionTimestamp() != nil {
		return Controller{Gone: true}
	}
	if err != nil {
		return unread(err)
	}
	c, hasReplicas := newController(&object)
	if !hasReplicas && served.HasScale {
		c.Wants, c.Unread = o.readScale(ctx, at)
	}
	return c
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
