package workload

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// listed has the counts of a command that reads each only once.
type listed struct {
	namespace string
	// whole has each kind that was tried, and whether its list could be read.
	whole  map[string]bool
	counts map[controllerKey]Desired
}

type controllerKey struct{ apiVersion, kind, namespace, name string }

// ListTheCommonKinds has every Deployment read in one list when the first is asked for, and so too StatefulSets and DaemonSets.
// Each count is then read only once. It takes a namespace, or no name for all. Where a list is refused, each is read by itself.
func (o *Owners) ListTheCommonKinds(namespace string) {
	o.listed = &listed{namespace: namespace, whole: map[string]bool{}, counts: map[controllerKey]Desired{}}
}

func (o *Owners) lookUp(ctx context.Context, namespace string, owner metav1.OwnerReference) (_ Desired, isListed bool) {
	o.mu.Lock()
	defer o.mu.Unlock() // The others would only ask the same.
	if o.listed == nil {
		return Desired{}, false
	}
	isCommon := owner.APIVersion == "apps/v1" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, owner.Kind)
	if _, wasTried := o.listed.whole[owner.Kind]; isCommon && !wasTried {
		o.listed.whole[owner.Kind] = o.list(ctx, owner.Kind) == nil
	}
	desired, isListed := o.listed.counts[controllerKey{owner.APIVersion, owner.Kind, namespace, owner.Name}]
	if !isListed && isCommon && o.listed.whole[owner.Kind] {
		return Desired{Gone: true}, true
	}
	return desired, isListed
}

func (o *Owners) list(ctx context.Context, kind string) error {
	path := kube.Path("/apis/apps/v1", o.listed.namespace, strings.ToLower(kind)+"s")
	return kube.Each(ctx, o.client, path, "", func(item *json.RawMessage) {
		var controller unstructured.Unstructured
		if utiljson.Unmarshal(*item, &controller.Object) == nil && controller.GetDeletionTimestamp() == nil {
			key := controllerKey{"apps/v1", kind, controller.GetNamespace(), controller.GetName()}
			o.listed.counts[key], _ = desiredOf(&controller)
		}
	})
}

func (o *Owners) remember(namespace string, owner metav1.OwnerReference, desired Desired, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.listed != nil && (err == nil || kube.Is(err, kube.Forbidden)) {
		o.listed.counts[controllerKey{owner.APIVersion, owner.Kind, namespace, owner.Name}] = desired
	}
}
