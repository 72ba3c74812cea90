package policy

import (
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Policy is the part of the rule that an operator can change. The zero value deletes nothing.
type Policy struct {
	Owners     []Owner
	MinAge     Ages
	Overrides  []Override // the first that matches counts
	SettleTime time.Duration
	Namespaces Namespaces
	Selector   labels.Selector // nil selects every pod
}

// Default is the policy that applies with no configuration.
func Default() Policy {
	return Policy{
		Owners: []Owner{ReplicaSet(), {"apps", "StatefulSet"}, {"apps", "DaemonSet"}},
		MinAge: Ages{
			Shutdown: 0,
			Unmarked: 0,
			Rejected: time.Minute,
			Evicted:  time.Hour,
			Other:    time.Hour,
		},
		SettleTime: 30 * time.Second,
	}
}

// LeavesOut is true of a pod that is outside the namespaces or the selector, or whose labels would matter and were not kept.
func (p Policy) LeavesOut(pod *Pod) bool {
	if pod.tooManyLabels && p.readsLabels() {
		return true
	}
	selected := p.Selector == nil || p.Selector.Matches(pod.labels)
	return !selected || !p.Namespaces.Allow(pod.Namespace)
}

func (p Policy) readsLabels() bool {
	narrows := func(s labels.Selector) bool { return s != nil && !s.Empty() }
	return narrows(p.Selector) || slices.ContainsFunc(p.Overrides, func(o Override) bool { return narrows(o.Selector) })
}

// Owner is the group and kind of a controller. Other groups reuse the built-in kinds' names.
type Owner struct{ Group, Kind string }

// ReplicaSet is the owner of every Deployment's pods.
func ReplicaSet() Owner { return Owner{"apps", "ReplicaSet"} }

// Job is the owner whose pods are history.
func Job() Owner { return Owner{"batch", "Job"} }

func (o Owner) String() string {
	if o.Group == "" {
		return o.Kind
	}
	return o.Kind + "." + o.Group
}

// Namespaces limits the rule by globs. An empty Include means all, and Exclude wins.
type Namespaces struct {
	Include, Exclude []string
}

// Allow is true of a namespace that they leave in.
func (n Namespaces) Allow(namespace string) bool {
	if matchesAny(n.Exclude, namespace) {
		return false
	}
	return len(n.Include) == 0 || matchesAny(n.Include, namespace)
}

func matchesAny(globs []string, namespace string) bool {
	for _, glob := range globs {
		matched, _ := path.Match(glob, namespace) // Malformed globs are refused when the file is read.
		if matched {
			return true
		}
	}
	return false
}
