package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// pageSize takes a full node's pods in one page. The server answers only a first page from its index of pods by node.
	pageSize = 250
	// maxPageBytes bounds the memory of a list. Any tenant can make a pod of over 1 MB, and a page is decoded whole.
	maxPageBytes = 4 << 20
)

var errPageTooLarge = errors.New("the page is too large")

// EachPod pages through pods, and returns the list's resourceVersion.
func (c *Reader) EachPod(ctx context.Context, q PodQuery, each func(*corev1.Pod)) (string, error) {
	return list(ctx, c, q.Query(), each)
}

// EachNode pages through the nodes, or reads the named one, and returns the list's resourceVersion.
func (c *Reader) EachNode(ctx context.Context, name string, each func(*corev1.Node)) (string, error) {
	return list(ctx, c, NodeQuery(name), each)
}

// EachName pages through the names of the nodes or the namespaces.
func (c *Reader) EachName(ctx context.Context, resource string, each func(string)) error {
	_, err := list(ctx, c, Query{Resource: resource}, func(object metav1.Object) { each(object.GetName()) })
	return err
}

// List pages through what a query picks.
func List[O any](ctx context.Context, c *Reader, q Query, each func(O)) error {
	_, err := list(ctx, c, q, each)
	return err
}

// Nodes maps every node, or the named one if it exists, by name.
func (c *Reader) Nodes(ctx context.Context, name string) (map[string]policy.Node, error) {
	nodes := map[string]policy.Node{}
	_, err := c.EachNode(ctx, name, func(node *corev1.Node) { nodes[node.Name] = policy.NewNode(node) })
	return nodes, err
}

// list holds one page at a time. It asks for no resourceVersion: "0" may be stale, and makes the server
// ignore the limit. After a page that is too large it asks for a tenth as many, and after a small one for ten times as many.
func list[O any](ctx context.Context, c *Reader, q Query, each func(O)) (resourceVersion string, _ error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, size, err := c.readPage(ctx, q, options)
		if errors.Is(err, errPageTooLarge) {
			options.Limit = max(1, options.Limit/10)
			continue
		}
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", q.Resource, err)
		}
		// This copies each item, so that one which is kept does not keep its whole page.
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			object, ok := item.(O)
			if !ok {
				return fmt.Errorf("the server sent a %T", item)
			}
			each(object)
			return nil
		})
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", q.Resource, err)
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
		if size < maxPageBytes/10 {
			options.Limit = min(pageSize, options.Limit*10)
		}
	}
}

// listPage is a PodList or the like.
type listPage interface {
	runtime.Object
	metav1.ListInterface
}

func (c *Reader) readPage(ctx context.Context, q Query, options metav1.ListOptions) (_ listPage, size int, _ error) {
	most := int64(maxPageBytes)
	if options.Limit == 1 { // The server bounds one object.
		most = math.MaxInt64
	}
	var object runtime.Object
	err := read(ctx, c.request(q, options), func(r *reply) error {
		decoder, err := c.formats.Decoder(r.mediaType, nil)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(io.LimitReader(r, most))
		if err != nil {
			return err
		}
		size = len(body)
		if int64(size) == most {
			return errPageTooLarge
		}
		object, err = runtime.Decode(decoder, body)
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	page, ok := object.(listPage)
	if !ok {
		return nil, 0, fmt.Errorf("the server sent a %T", object)
	}
	return page, size, nil
}

// Each pages through a list outside the core group, for which the client has no scheme.
func Each[T any](ctx context.Context, c *Reader, path, labels string, each func(*T)) error {
	options := metav1.ListOptions{LabelSelector: labels, Limit: pageSize}
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []*T
		}
		err := readJSON(ctx, c.jsonRequest(path).VersionedParams(&options, c.params), &page)
		if err != nil {
			return fmt.Errorf("listing %s: %w", path, err)
		}
		for _, item := range page.Items {
			each(item)
		}
		options.Continue = page.Metadata.Continue
		if options.Continue == "" {
			return nil
		}
	}
}

// Path is that of a resource in an API, such as /apis/batch/v1, within a namespace unless that is empty.
func Path(api, namespace, resource string) string {
	if namespace == "" {
		return path.Join(api, resource)
	}
	return path.Join(api, "namespaces", namespace, resource)
}

// GetJSON reads one path.
func (c *Reader) GetJSON(ctx context.Context, path string, into any) error {
	if err := readJSON(ctx, c.jsonRequest(path), into); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}

func (c *Reader) jsonRequest(path string) *rest.Request {
	return c.rest.Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON)
}

func readJSON(ctx context.Context, req *rest.Request, into any) error {
	return read(ctx, req, func(r *reply) error { return json.NewDecoder(r).Decode(into) })
}
