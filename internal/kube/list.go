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

	"github.com/nodesweep/nodesweep/internal/decode"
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

// eachPage holds one page at a time, and passes it to take, which returns the page's metadata. It asks for no resourceVersion: "0" may be stale,
// and makes the server ignore the limit. After a page that is too large it asks for a tenth as many, and after a small one for ten times as many.
func eachPage(ctx context.Context, request func(metav1.ListOptions) *rest.Request, take func(page) (metav1.ListInterface, error)) (resourceVersion string, _ error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		p, err := readPage(ctx, request(options), options.Limit)
		if errors.Is(err, errPageTooLarge) {
			options.Limit = max(1, options.Limit/10)
			continue
		}
		if err != nil {
			return "", err
		}
		size := len(p.body)
		metadata, err := take(p)
		if err != nil {
			return "", err
		}
		options.Continue = metadata.GetContinue()
		if options.Continue == "" {
			return metadata.GetResourceVersion(), nil
		}
		if size < maxPageBytes/10 {
			options.Limit = min(pageSize, options.Limit*10)
		}
	}
}

type page struct {
	mediaType string
	body      []byte
}

func readPage(ctx context.Context, request *rest.Request, limit int64) (p page, _ error) {
	most := int64(maxPageBytes)
	if limit == 1 { // The server bounds one object.
		most = math.MaxInt64
	}
	err := read(ctx, request, func(r *reply) (err error) {
		p.mediaType = r.mediaType
		p.body, err = io.ReadAll(io.LimitReader(r, most))
		if err == nil && int64(len(p.body)) == most {
			return errPageTooLarge
		}
		return err
	})
	return p, err
}

// list pages through objects of the core group.
func list[O any](ctx context.Context, c *Reader, q Query, each func(O)) (resourceVersion string, _ error) {
	request := func(options metav1.ListOptions) *rest.Request { return c.request(q, options) }
	resourceVersion, err := eachPage(ctx, request, func(p page) (metav1.ListInterface, error) {
		decoded, err := c.decodeList(p)
		if err != nil {
			return nil, undecodable(err)
		}
		// This copies each item, so that an item which is kept does not keep its whole page.
		return decoded, meta.EachListItemWithAlloc(decoded, func(item runtime.Object) error {
			object, ok := item.(O)
			if !ok {
				return fmt.Errorf("the server sent a %T", item)
			}
			each(object)
			return nil
		})
	})
	if err != nil {
		return "", fmt.Errorf("listing %s: %w", q.Resource, err)
	}
	return resourceVersion, nil
}

// typedList is a PodList or the like.
type typedList interface {
	runtime.Object
	metav1.ListInterface
}

func (c *Reader) decodeList(p page) (typedList, error) {
	decoder, err := c.formats.Decoder(p.mediaType, nil)
	if err != nil {
		return nil, err
	}
	object, err := runtime.Decode(decoder, p.body)
	if err != nil {
		return nil, err
	}
	decoded, ok := object.(typedList)
	if !ok {
		return nil, fmt.Errorf("the server sent a %T", object)
	}
	return decoded, nil
}

// undecodable counts a page that cannot be read as no answer.
func undecodable(err error) error { return &Error{Failure: Unreachable, Err: err} }

// Each pages through a list outside the core group, for which the client has no scheme.
func Each[T any](ctx context.Context, c *Reader, path, labels string, each func(*T)) error {
	request := func(options metav1.ListOptions) *rest.Request {
		options.LabelSelector = labels
		return c.jsonRequest(path).VersionedParams(&options, c.params)
	}
	_, err := eachPage(ctx, request, func(p page) (metav1.ListInterface, error) {
		var decoded struct {
			Metadata metav1.ListMeta
			Items    []*T
		}
		if err := decode.JSON(p.body, &decoded); err != nil {
			return nil, undecodable(err)
		}
		for _, item := range decoded.Items {
			each(item)
		}
		return &decoded.Metadata, nil
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", path, err)
	}
	return nil
}

// Path is the URL path of a resource in an API, such as /apis/batch/v1, within a namespace unless that is empty.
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
