// Package workload is the one model of a cluster's workloads that doctor, follow and history share: a pod, whether it is Ready,
// the workload that it belongs to, a budget, and when a reboot or a drain would make things worse.
package workload

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// Key names a workload, as in shop and Deployment/web.
type Key struct{ Namespace, Workload string }

func (k Key) String() string { return k.Namespace + "/" + k.Workload }

// Compare orders keys.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Workload, other.Workload))
}

// Split is its kind and its name.
func (k Key) Split() (kind, name string) {
	kind, name, _ = strings.Cut(k.Workload, "/")
	return kind, name
}

// Ref is a Key, and the API that serves its kind.
type Ref struct {
	Key
	APIVersion string
}

// Lineage has what controls each of the ReplicaSets and Jobs that have been read, or nil where nothing does.
type Lineage map[Key]*metav1.OwnerReference

// Of is a pod's workload: what made its controller, or else that controller, or else the pod itself. A static pod is its own.
// For a controller that the lineage lacks, it goes by what the pod shows. That is all that an agent knows, and so all that a record has.
func Of(pod *nodewatch.Identity, lineage Lineage) Ref {
	shown := KeyOf(pod)
	controller := ControllerOf(pod)
	above, wasRead := lineage[controller.Key]
	switch {
	case pod.IsStatic():
		return Ref{shown, "v1"}
	case above != nil:
		return Ref{Key{pod.Namespace, above.Kind + "/" + above.Name}, above.APIVersion}
	case wasRead || shown == controller.Key:
		return controller
	}
	return Ref{shown, apiOfShown(shown)}
}

// apiOfShown knows the kinds that a pod can show beside its controller's.
func apiOfShown(key Key) string {
	switch kind, _ := key.Split(); kind {
	case "Deployment":
		return "apps/v1"
	case "CronJob":
		return "batch/v1"
	case "Rollout":
		return "argoproj.io/v1alpha1"
	}
	return "v1"
}

// KeyOf is what Of gives with no lineage: the workload that the pod itself shows.
func KeyOf(pod *nodewatch.Identity) Key { return Key{pod.Namespace, pod.Subject()} }

// ControllerOf is a pod's own. Older records have no API version.
func ControllerOf(pod *nodewatch.Identity) Ref {
	return Ref{Key{pod.Namespace, pod.OwnerKind + "/" + pod.OwnerName}, cmp.Or(pod.OwnerAPIVersion, "apps/v1")}
}

// IsKeptRunning is false of a Job's pod, a static pod and a bare pod.
func IsKeptRunning(pod *nodewatch.Identity) bool {
	return pod.Workload != "" && !pod.IsStatic() && !pod.OfJob()
}

// isCustom goes by an API's group. The groups of Kubernetes' own workloads have no dot, and a custom resource's group must have one.
func isCustom(apiVersion string) bool { return strings.Contains(apiVersion, ".") }

func hasCustomOwner(owners []metav1.OwnerReference) bool {
	return slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return isCustom(owner.APIVersion) })
}

// shortNames are kubectl's.
var shortNames = map[string]string{
	"Pod": "po", "Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs", "ReplicationController": "rc",
	"CronJob": "cj", "PodDisruptionBudget": "pdb", "Node": "no",
}

// IsKind is true if kubectl would take the word for that kind.
func IsKind(word, kind string) bool {
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	kindAsWord := strings.ToLower(kind)
	return word != "" && slices.Contains([]string{shortNames[kind], kindAsWord, kindAsWord + "s"}, word)
}
