package kube

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Discovery asks the server which kinds it has, once for each API. Several goroutines may use it.
type Discovery struct {
	client *Reader

	mu     sync.Mutex
	served map[string][]metav1.APIResource // by API version
}

// Kind says where the server serves a kind of object.
type Kind struct {
	api      string
	resource metav1.APIResource
	HasScale bool
}

// PathOf is the URL path of one object.
func (k *Kind) PathOf(namespace, name string) string {
	if !k.resource.Namespaced {
		namespace = ""
	}
	return path.Join(Path(k.api, namespace, k.resource.Name), name)
}

// NewDiscovery sends no request.
func NewDiscovery(client *Reader) *Discovery {
	return &Discovery{client: client, served: map[string][]metav1.APIResource{}}
}

// Find returns nil for a kind that the server does not have.
func (d *Discovery) Find(ctx context.Context, apiVersion, kind string) (*Kind, error) {
	api := path.Join("/apis", apiVersion)
	if apiVersion == "v1" {
		api = "/api/v1"
	}
	served, err := d.resourcesOf(ctx, api)
	at := slices.IndexFunc(served, func(r metav1.APIResource) bool { return r.Kind == kind && !strings.Contains(r.Name, "/") })
	if at < 0 {
		return nil, err
	}
	hasScale := slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == served[at].Name+"/scale" })
	return &Kind{api: api, resource: served[at], HasScale: hasScale}, nil
}

// Serves is true if any version of a group has the kind.
func (d *Discovery) Serves(ctx context.Context, group, kind string) (bool, error) {
	var found metav1.APIGroup
	if err := d.get(ctx, "/apis/"+group, &found); err != nil {
		return false, err
	}
	for _, version := range found.Versions {
		if served, err := d.Find(ctx, version.GroupVersion, kind); served != nil || err != nil {
			return served != nil, err
		}
	}
	return false, nil
}

func (d *Discovery) resourcesOf(ctx context.Context, api string) ([]metav1.APIResource, error) {
	d.mu.Lock()
	defer d.mu.Unlock() // The others would only ask the same.
	if resources, known := d.served[api]; known {
		return resources, nil
	}
	var list metav1.APIResourceList
	if err := d.get(ctx, api, &list); err != nil {
		return nil, err
	}
	d.served[api] = list.APIResources
	return list.APIResources, nil
}

// get leaves the value empty for a group that the server lacks. It answers for those in plain text, with no Status.
func (d *Discovery) get(ctx context.Context, path string, into any) error {
	if err := d.client.GetJSON(ctx, path, into); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
