package policy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// These questions are for those who hold pods, or report on them. Only Decide lets a pod go.

// Candidate is true of a terminated pod of a listed owner, whatever may keep it.
func (p Policy) Candidate(pod *Pod) bool {
	if !pod.Terminated() {
		return false
	}
	if pod.Mirror || pod.Node == "" {
		return false
	}
	if pod.Owner == (Owner{}) || pod.Owner == Job() {
		return false
	}
	return slices.Contains(p.Owners, pod.Owner)
}

// Sweeps is true if the pod is to go at some time, should its node allow. It is also true of such a pod that is being deleted already.
func (p Policy) Sweeps(pod *Pod) bool {
	if !p.Candidate(pod) || pod.OptedOut || p.LeavesOut(pod) {
		return false
	}
	cause := causeOf(pod, nil, time.Time{})
	if p.MinAgeOf(pod, cause) != Never {
		return true
	}
	// An other pod becomes unmarked at its node's next boot.
	return cause == Other && p.MinAgeOf(pod, Unmarked) != Never
}

// Within narrows the policy to a namespace, unless that is empty, and to a selector.
func (p Policy) Within(namespace string, selector labels.Selector) Policy {
	if p.Selector != nil {
		requirements, _ := p.Selector.Requirements()
		selector = selector.Add(requirements...)
	}
	p.Selector = selector
	if namespace == "" {
		return p
	}
	if p.Namespaces.Allow(namespace) {
		p.Namespaces = Namespaces{Include: []string{namespace}}
	} else {
		p.Namespaces = Namespaces{Exclude: []string{"*"}}
	}
	return p
}
