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
)

// One page is the most that is ever held whole, so it sets the peak of memory. Pods differ tenfold
// in size, so each page is sized from the one before.
const (
	firstPage, smallestPage, largestPage = 100, 10, 500
	pageBytes                            = 2 << 20
)

// PodQuery picks pods on the server. Its zero value is every pod.
type PodQuery struct {
	Node, Namespace, Name string
	// Ended leaves out Running and Pending pods. A selector cannot say "Succeeded or Failed".
	Ended bool
}

func (q PodQuery) selector() string {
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
	return fields.AndSelectors(terms...).String()
}

func nodeSelector(name string) string {
	if name == "" {
		return ""
	}
	return fields.OneTermEqualSelector("metadata.name", name).String()
}

// EachPod pages through pods, and returns the list's resourceVersion.
func (c *Client) EachPod(ctx context.Context, q PodQuery, each func(*corev1.Pod)) (string, error) {
	request := func() *rest.Request {
		return c.rest.Get().NamespaceIfScoped(q.Namespace, q.Namespace != "").Resource("pods")
	}
	return c.pages(ctx, "pods", q.selector(), request, func(r rest.Result) (metav1.ListMeta, error) {
		var page corev1.PodList
		err := r.Into(&page)
		for i := range page.Items {
			each(&page.Items[i])
		}
		return page.ListMeta, err
	})
}

// EachNode pages through the nodes, or reads the named one, and returns the list's resourceVersion.
func (c *Client) EachNode(ctx context.Context, name string, each func(*corev1.Node)) (string, error) {
	request := func() *rest.Request { return c.rest.Get().Resource("nodes") }
	return c.pages(ctx, "nodes", nodeSelector(name), request, func(r rest.Result) (metav1.ListMeta, error) {
		var page corev1.NodeList
		err := r.Into(&page)
		for i := range page.Items {
			each(&page.Items[i])
		}
		return page.ListMeta, err
	})
}

// Pods lists pods in their small form.
func (c *Client) Pods(ctx context.Context, q PodQuery) (pods []*policy.Pod, err error) {
	_, err = c.EachPod(ctx, q, func(pod *corev1.Pod) { pods = append(pods, policy.NewPod(pod)) })
	return pods, err
}

// Nodes maps every node, or the named one if it exists, by name.
func (c *Client) Nodes(ctx context.Context, name string) (map[string]policy.Node, error) {
	nodes := map[string]policy.Node{}
	_, err := c.EachNode(ctx, name, func(node *corev1.Node) { nodes[node.Name] = policy.NewNode(node) })
	return nodes, err
}

// EachJSON pages through a list of any kind, so that its Go types need not be linked.
func (c *Client) EachJSON(ctx context.Context, path string, each func(json.RawMessage) error) error {
	request := func() *rest.Request { return c.jsonRequest(path) }
	_, err := c.pages(ctx, path, "", request, func(r rest.Result) (metav1.ListMeta, error) {
		var page struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		err := decodeJSON(r, &page)
		for i := 0; err == nil && i < len(page.Items); i++ {
			err = each(page.Items[i])
		}
		return page.Metadata, err
	})
	return err
}

// GetJSON reads one path.
func (c *Client) GetJSON(ctx context.Context, path string, into any) error {
	if err := read(ctx, c.jsonRequest(path), func(r rest.Result) error { return decodeJSON(r, into) }); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}

func (c *Client) jsonRequest(path string) *rest.Request {
	return c.rest.Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON)
}

func decodeJSON(r rest.Result, into any) error {
	body, err := r.Raw()
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// pages asks for no resourceVersion: "0" may be stale, and makes the server ignore the limit.
func (c *Client) pages(ctx context.Context, what, selector string, request func() *rest.Request,
	page func(rest.Result) (metav1.ListMeta, error),
) (string, error) {
	var meta metav1.ListMeta
	for limit := int64(firstPage); ; {
		options := &metav1.ListOptions{FieldSelector: selector, Limit: limit, Continue: meta.Continue}
		err := read(ctx, request().VersionedParams(options, c.params), func(r rest.Result) (err error) {
			body, _ := r.Raw()
			limit = min(max(limit*pageBytes/int64(len(body)+1), smallestPage), largestPage)
			meta, err = page(r)
			return err
		})
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", what, err)
		}
		if meta.Continue == "" {
			return meta.ResourceVersion, nil
		}
	}
}

// read sits out a few short requests to wait, so that one 429 does not lose the pages before it.
func read(ctx context.Context, req *rest.Request, decode func(rest.Result) error) error {
	const attempts, longest = 4, 10 * time.Second
	for attempt := 1; ; attempt++ {
		err := do(ctx, readTimeout, req, decode)
		if err == nil || attempt == attempts {
			return err
		}
		if wait := AsError(err).RetryAfter; wait == 0 || wait > longest || !Sleep(ctx, wait) {
			return err
		}
	}
}
