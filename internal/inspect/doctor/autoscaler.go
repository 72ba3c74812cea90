package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	autoscalerPrefix  = "cluster-autoscaler.kubernetes.io/"
	safeToEvict       = autoscalerPrefix + "safe-to-evict"
	scaleDownDisabled = autoscalerPrefix + "scale-down-disabled"
)

// autoscalerHolds follows the autoscaler's drainability rules, at its default flags.
func autoscalerHolds(s *State, o Options) (findings []Finding) {
	budgetsOf := map[*pod][]*budget{}
	for b, selected := range s.budgetPods() {
		for _, p := range selected {
			budgetsOf[p] = append(budgetsOf[p], b)
		}
	}
	// Pods are grouped by what one command would mend.
	type hold struct {
		node, why string
		target    target
		budget    *budget
	}
	held := map[hold][]string{}
	var order []hold
	add := func(h hold, p *pod) {
		if held[h] == nil {
			order = append(order, h)
		}
		held[h] = append(held[h], p.Name)
	}
	owners := s.workloadsByUID()
	for _, p := range s.pods {
		if p.Node == "" || o.Node != "" && p.Node != o.Node || p.Mirror || p.daemon || p.Terminated() || p.Deleting {
			continue
		}
		if why := whyUnevictable(p, len(budgetsOf[p]) > 0); why != "" {
			add(hold{node: p.Node, why: why, target: targetOf(p, owners)}, p)
		}
		// No annotation overrides a budget: the eviction API enforces it.
		for _, b := range budgetsOf[p] {
			if b.Status.DisruptionsAllowed < 1 {
				add(hold{node: p.Node, budget: b}, p)
			}
		}
	}

	for _, h := range order {
		f := Finding{Node: h.node, Why: fmt.Sprintf("It holds %s against the autoscaler through %s (%s): ",
			h.node, printable.Count(len(held[h]), "pod"), strings.Join(held[h], ", "))}
		if b := h.budget; b != nil {
			f.Kind, f.Namespace, f.Name = "PodDisruptionBudget", b.Metadata.Namespace, b.Metadata.Name
			f.Why += "it allows no disruption. Add a healthy replica, or loosen it."
			f.Command = o.kubectl("patch", "-n", f.Namespace, "poddisruptionbudget/"+f.Name, "--type=merge", "-p", fmt.Sprintf(
				`{"spec":{"minAvailable":%d,"maxUnavailable":null}}`, max(0, b.Status.CurrentHealthy-1)))
		} else {
			f.Kind, f.Namespace, f.Name = h.target.kind, h.target.namespace, h.target.name
			f.Why += h.why
			f.Command = h.target.markSafeToEvict(held[h], o)
		}
		findings = append(findings, f)
	}
	return append(findings, disabledNodes(s, o)...)
}

func whyUnevictable(p *pod, hasBudget bool) string {
	switch {
	case p.safeToEvict == "true":
		return ""
	case p.safeToEvict == "false" || p.safeToEvict == "on-completion":
		return fmt.Sprintf("safe-to-evict is %q.", p.safeToEvict)
	case p.ownerUID == "":
		return "it has no controller, so nothing would re-create it once evicted."
	case !slices.Contains([]string{"ReplicaSet", "StatefulSet", "Job", "ReplicationController"}, p.Owner.Kind):
		return fmt.Sprintf("the autoscaler does not count a %s as a controller that would re-create it.", p.Owner.Kind)
	case len(p.localVolumes) > 0:
		return fmt.Sprintf("it has local storage (%s), which an eviction leaves behind.", strings.Join(p.localVolumes, ", "))
	case p.Namespace == metav1.NamespaceSystem && !hasBudget:
		return "it is in kube-system with no PodDisruptionBudget. Newer autoscalers wait only until such a pod is an hour old."
	}
	return ""
}

func localVolumes(p *corev1.Pod) (names []string) {
	exempt := strings.Split(p.Annotations[safeToEvict+"-local-volumes"], ",")
	for _, v := range p.Spec.Volumes {
		local := v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		if local && !slices.Contains(exempt, v.Name) {
			names = append(names, v.Name)
		}
	}
	return names
}
