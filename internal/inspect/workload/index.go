package workload

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// podIndex keeps thousands of selectors in one namespace from each being tried on every pod of it.
type podIndex struct {
	byNamespace map[string][]*Pod
	// byLabel is filled in for a key when a selector first has it.
	byLabel map[labelKey]map[string][]*Pod
}

type labelKey struct{ namespace, key string }

func newPodIndex(pods []*Pod) podIndex {
	index := podIndex{byNamespace: map[string][]*Pod{}, byLabel: map[labelKey]map[string][]*Pod{}}
	for _, p := range pods {
		index.byNamespace[p.Namespace] = append(index.byNamespace[p.Namespace], p)
	}
	return index
}

func (index podIndex) selectedBy(namespace string, selector labels.Selector) []*Pod {
	candidates := index.byNamespace[namespace]
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Operator() != selection.Equals && r.Operator() != selection.In {
			continue
		}
		byValue := index.byValue(labelKey{namespace, r.Key()})
		var having []*Pod
		for _, value := range r.Values().List() {
			having = append(having, byValue[value]...)
		}
		if len(having) < len(candidates) {
			candidates = having
		}
	}
	return Those(candidates, func(p *Pod) bool { return selector.Matches(p.Labels) })
}

func (index podIndex) byValue(label labelKey) map[string][]*Pod {
	if index.byLabel[label] != nil {
		return index.byLabel[label]
	}
	byValue := map[string][]*Pod{}
	for _, p := range index.byNamespace[label.namespace] {
		if value, has := p.Labels.Lookup(label.key); has {
			byValue[value] = append(byValue[value], p)
		}
	}
	index.byLabel[label] = byValue
	return byValue
}
