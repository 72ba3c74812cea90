package doctor

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// labelIndex finds what a selector selects without trying everything in its namespace.
type labelIndex[T any] map[indexKey][]labelled[T]

// indexKey is a namespace, a label in it, or one value of that.
type indexKey struct {
	namespace, label string
	value            string
	anyValue         bool
}

type labelled[T any] struct {
	item   T
	labels labels.Set
}

func (x labelIndex[T]) add(item T, namespace string, set map[string]string) {
	keys := []indexKey{{namespace: namespace}}
	for label, value := range set {
		keys = append(keys, indexKey{namespace, label, value, false}, indexKey{namespace, label, "", true})
	}
	for _, key := range keys {
		x[key] = append(x[key], labelled[T]{item, set})
	}
}

// find tries only what meets the narrowest requirement.
func (x labelIndex[T]) find(namespace string, requirements labels.Requirements) (found []T) {
	narrowest, least := []indexKey{{namespace: namespace}}, len(x[indexKey{namespace: namespace}])
	for _, r := range requirements {
		var keys []indexKey
		switch r.Operator() {
		case selection.Exists:
			keys = []indexKey{{namespace, r.Key(), "", true}}
		case selection.Equals, selection.In:
			for value := range r.Values() {
				keys = append(keys, indexKey{namespace, r.Key(), value, false})
			}
		default:
			continue
		}
		size := 0
		for _, key := range keys {
			size += len(x[key])
		}
		if size < least {
			narrowest, least = keys, size
		}
	}
	for _, key := range narrowest {
		for _, candidate := range x[key] {
			if !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return !r.Matches(candidate.labels) }) {
				found = append(found, candidate.item)
			}
		}
	}
	return found
}
