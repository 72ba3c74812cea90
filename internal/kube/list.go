package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// The server holds a page whole, and pods differ a hundredfold in size, so each page is sized from the one before.
const (
	firstPage, smallestPage, largestPage = 100, 10, 500
	pageBytes                            = 8 << 20
)

// PodQuery picks pods on the server. Its zero value is every pod.
type PodQuery struct {
	Node, Namespace, Name string
	Labels                string // a label selector
	// Ended leaves out Running and Pending pods. A selector cannot say "Succeeded or Failed".
	Ended bool
}

// Query picks objects of the core group on the server.
type Query struct{ Resource, Namespace, Fields, Labels string }

func (c *Reader) get(q Query) *rest.Request {
	return c.rest.Get().NamespaceIfScoped(q.Namespace, q.Namespace != "").Resource(q.Resource)
}

func (c *Reader) each(ctx context.Context, q Query, each func(item) error) (string, error) {
	return c.list(ctx, q.Resource, metav1.ListOptions{FieldSelector: q.Fields, LabelSelector: q.Labels}, each, func() *rest.Request { return c.get(q) })
}

// Query spells the selectors out.
func (q PodQuery) Query() Query {
	var terms []fields.Selector
	for _, term := range [][2]string{{"spec.nodeName", q.Node}, {"metadata.name", q.Name}} {
		if term[1] != "" {
			terms = append(terms, fields.OneTermEqualSelector(term[0], term[1]))
		}
	}
	if q.Ended {
		terms = append(terms,
			fields.OneTermNotEqualSelector("status.phase", string(corev1.PodRunning)),
			fields.OneTermNotEqualSelector("status.phase", string(corev1.PodPending)))
	}
	return Query{Resource: "pods", Namespace: q.Namespace, Fields: fields.AndSelectors(terms...).String(), Labels: q.Labels}
}

func nodeQuery(name string) Query {
	if name == "" {
		return Query{Resource: "nodes"}
	}
	return Query{Resource: "nodes", Fields: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// EachPod pages through pods in their small form, and returns the list's resourceVersion.
func (c *Reader) EachPod(ctx context.Context, q PodQuery, each func(*record.Pod)) (string, error) {
	return c.each(ctx, q.Query(), decoding(func(pod *leanPod) { each(record.NewPod(&pod.Pod)) }))
}

// EachWholePod is EachPod for those who need more than the rule does.
func (c *Reader) EachWholePod(ctx context.Context, q PodQuery, each func(*corev1.Pod)) (string, error) {
	return c.each(ctx, q.Query(), decoding(each))
}

// EachNode pages through the nodes, or reads the named one, and returns the list's resourceVersion.
func (c *Reader) EachNode(ctx context.Context, name string, each func(*corev1.Node)) (string, error) {
	return c.each(ctx, nodeQuery(name), decoding(each))
}

// EachName pages through the names of a resource. Every object has its metadata in the same place.
func (c *Reader) EachName(ctx context.Context, resource string, each func(string)) error {
	_, err := c.each(ctx, Query{Resource: resource}, decoding(func(o *metav1.PartialObjectMetadata) { each(o.Name) }))
	return err
}

// Object is a pointer to one of the API's types.
type Object[T any] interface {
	*T
	metav1.Object
	runtime.Object
	Unmarshal([]byte) error
}

func decoding[T any, O Object[T]](each func(O)) func(item) error {
	return func(i item) error {
		object := O(new(T))
		err := i.into(object)
		if err == nil {
			each(object)
		}
		return err
	}
}

// Nodes maps every node, or the named one if it exists, by name.
func (c *Reader) Nodes(ctx context.Context, name string) (map[string]policy.Node, error) {
	nodes := map[string]policy.Node{}
	_, err := c.EachNode(ctx, name, func(node *corev1.Node) { nodes[node.Name] = policy.NewNode(node) })
	return nodes, err
}

// EachJSON pages through a list of any kind, so that its Go types need not be linked.
func (c *Reader) EachJSON(ctx context.Context, path, labels string, each func(json.RawMessage) error) error {
	_, err := c.list(ctx, path, metav1.ListOptions{LabelSelector: labels}, func(i item) error { return each(i.raw) },
		func() *rest.Request { return c.jsonRequest(path) })
	return err
}

// GetJSON reads one path.
func (c *Reader) GetJSON(ctx context.Context, path string, into any) error {
	if err := read(ctx, c.jsonRequest(path), func(r *reply) error { return json.NewDecoder(r).Decode(into) }); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}

func (c *Reader) jsonRequest(path string) *rest.Request {
	return c.rest.Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON)
}

// list asks for no resourceVersion: "0" may be stale, and makes the server ignore the limit. Nor does
// it ask for a streaming list, which walks every pod in the cluster.
func (c *Reader) list(ctx context.Context, what string, options metav1.ListOptions, each func(item) error, request func() *rest.Request) (string, error) {
	var meta metav1.ListMeta
	for limit := int64(firstPage); ; {
		size := 1
		options.Limit, options.Continue = limit, meta.Continue
		err := read(ctx, request().VersionedParams(&options, c.params), func(r *reply) (err error) {
			meta, err = readPage(r, r.mediaType, func(i item) error {
				r.deadline.Reset(readTimeout)
				size += len(i.raw)
				return each(i)
			})
			return err
		})
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", what, err)
		}
		if meta.Continue == "" {
			return meta.ResourceVersion, nil
		}
		limit = min(max(limit*pageBytes/int64(size), smallestPage), largestPage)
	}
}

// read sits out a few short requests to wait, so that one 429 does not lose the pages before it.
func read(ctx context.Context, req *rest.Request, decode func(*reply) error) error {
	const attempts, longest = 4, 10 * time.Second
	r, err := open(ctx, readTimeout, req)
	for attempt := 1; err != nil; attempt++ {
		if wait := AsError(err).RetryAfter; attempt == attempts || wait == 0 || wait > longest || !sleep(ctx, wait) {
			return err
		}
		r, err = open(ctx, readTimeout, req)
	}
	defer r.end()
	if err := decode(r); err != nil {
		return r.failed(err)
	}
	return nil
}
