package workload

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// listed has the counts of a command that reads each only once.
type listed struct {
	namespace string
	// whole has each kind that was tried, and whether its list could be read.
	whole  map[string]bool
	counts map[Ref]Controller
}

// ListTheCommonKinds has every Deployment read in one list when the first is asked for, and so too StatefulSets and DaemonSets.
// Each count is then read only once. It takes a namespace, or no name for all. Where a list is refused, each is read by itself.
func (o *Owners) ListTheCommonKinds(namespace string) {
	o.listed = &listed{namespace: namespace, whole: map[string]bool{}, counts: map[Ref]Controller{}}
}

func (o *Owners) lookUp(ctx context.Context, owner Ref) (_ Controller, isListed bool) {
	o.mu.Lock()
	defer o.mu.Unlock() // The others would only ask the same.
	if o.listed == nil {
		return Controller{}, false
	}
	kind, _ := owner.Split()
	isCommon := owner.APIVersion == "apps/v1" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, kind)
	if _, wasTried := o.listed.whole[kind]; isCommon && !wasTried {
		o.listed.whole[kind] = o.list(ctx, kind) == nil
	}
	c, isListed := o.listed.counts[owner]
	if !isListed && isCommon && o.listed.whole[kind] {
		return Controller{Gone: true}, true
	}
	return c, isListed
}

func (o *Owners) list(ctx context.Context, kind string) error {
	path := kube.Path("/apis/apps/v1", o.listed.namespace, strings.ToLower(kind)+"s")
	return kube.Each(ctx, o.client, path, "", func(item *json.RawMessage) {
		var object unstructured.Unstructured
		if utiljson.Unmarshal(*item, &object.Object) == nil && object.GetDeletionTimestamp() == nil {
			ref := Ref{Key{object.GetNamespace(), kind + "/" + object.GetName()}, "apps/v1"}
			o.listed.counts[ref], _ = newController(&object)
		}
	})
}

func (o *Owners) remember(owner Ref, c Controller) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.listed != nil && (c.Unread == nil || kube.Is(c.Unread, kube.Forbidden)) {
		o.listed.counts[owner] = c
	}
}
