package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
)

// Query picks objects of the core group on the server.
type Query struct{ Resource, Namespace, Fields, Labels string }

// NodeQuery picks the named node, or with no name every one.
func NodeQuery(name string) Query {
	if name == "" {
		return Query{Resource: "nodes"}
	}
	return Query{Resource: "nodes", Fields: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// PodQuery picks pods on the server. Its zero value is every pod.
type PodQuery struct {
	Node, Namespace, Name string
	Labels                string // a label selector
	// Ended leaves out Running and Pending pods. A selector cannot say "Succeeded or Failed".
	Ended bool
}

// Query spells the selectors out.
func (q PodQuery) Query() Query {
	var terms []fields.Selector
	if q.Node != "" {
		terms = append(terms, fields.OneTermEqualSelector("spec.nodeName", q.Node))
	}
	if q.Name != "" {
		terms = append(terms, fields.OneTermEqualSelector("metadata.name", q.Name))
	}
	if q.Ended {
		terms = append(terms,
			fields.OneTermNotEqualSelector("status.phase", string(corev1.PodRunning)),
			fields.OneTermNotEqualSelector("status.phase", string(corev1.PodPending)))
	}
	return Query{Resource: "pods", Namespace: q.Namespace, Fields: fields.AndSelectors(terms...).String(), Labels: q.Labels}
}

// request is a list or a watch of what the query picks.
func (c *Reader) request(q Query, options metav1.ListOptions) *rest.Request {
	options.FieldSelector = q.Fields
	options.LabelSelector = q.Labels
	return c.rest.Get().NamespaceIfScoped(q.Namespace, q.Namespace != "").Resource(q.Resource).VersionedParams(&options, c.params)
}
