package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// budget is one with the pods that it selects.
type budget struct {
	*policyv1.PodDisruptionBudget
	selected []*pod
}

func (s *State) selectBudgetsPods() {
	byNamespace := map[string][]*pod{}
	for _, p := range s.pods {
		byNamespace[p.Namespace] = append(byNamespace[p.Namespace], p)
	}
	for _, b := range s.budgets {
		selector := workload.SelectorOf(b.PodDisruptionBudget)
		for _, p := range byNamespace[b.Namespace] {
			if selector.Matches(labels.Set(p.labels)) {
				b.selected = append(b.selected, p)
			}
		}
	}
}

func staleBudgets(s *State, o Options) (findings []Finding) {
	for _, b := range s.budgets {
		if b.DeletionTimestamp != nil {
			continue
		}
		if failing := b.onlyFailingPods(o.Now); failing > 0 && !b.letsUnreadyGo() {
			findings = append(findings, b.target().finding(o, fmt.Sprintf(
				"It selects only failing pods (%s, none Ready), and can stop a drain from evicting them. "+
					"Repair the workload, or set the budget's unhealthyPodEvictionPolicy to AlwaysAllow.", printable.Count(failing, "pod"))))
		}
		// With no pod, its workload may be scaled to zero or between runs, or an operator may keep it for pods to come.
		idle := len(b.selected) == 0 && len(b.OwnerReferences) == 0
		if idle && !b.selectsATemplate(s.workloads()) {
			findings = append(findings, b.guardsNothing(o))
		}
	}
	return findings
}

func (b *budget) target() target {
	return target{kind: "PodDisruptionBudget", namespace: b.Namespace, name: b.Name}
}

func (b *budget) guardsNothing(o Options) Finding {
	f := b.target().finding(o, "It selects no pod and no workload's template, so it guards nothing and will bind any pod that reuses its labels.")
	if managed(b) {
		f.Why += " A tool manages it, so remove it there."
	} else {
		f.Command = o.kubectl("delete", "-n", b.Namespace, b.target().object())
	}
	return f
}

// onlyFailingPods counts its live pods if all of those are failing. Otherwise it is 0.
func (b *budget) onlyFailingPods(now time.Time) (n int) {
	for _, p := range b.selected {
		if p.failing(now) {
			n++
		} else if p.live() {
			return 0
		}
	}
	return n
}

func (b *budget) selectsATemplate(workloads []*object) bool {
	requirements, selects := workload.SelectorOf(b.PodDisruptionBudget).Requirements()
	if !selects {
		return false
	}
	selector := labels.NewSelector().Add(slices.DeleteFunc(requirements, addedToPods)...)
	return slices.ContainsFunc(workloads, func(w *object) bool {
		return w.Namespace == b.Namespace && selector.Matches(labels.Set(w.template.Labels))
	})
}

// addedToPods is true of a label that a controller gives its pods, and that their template therefore lacks.
func addedToPods(r labels.Requirement) bool {
	prefix, _, _ := strings.Cut(r.Key(), "/")
	known := []string{"job-name", "controller-uid", "statefulset.kubernetes.io", "apps.kubernetes.io", "batch.kubernetes.io"}
	return slices.Contains(known, prefix) || strings.HasSuffix(r.Key(), "-hash")
}

// lastingRefusal says why the budget allows no disruption. It is empty where that passes by itself: a pod is being
// moved, or the budget's controller has yet to count its pods.
func (b *budget) lastingRefusal(now time.Time) string {
	status := b.Status
	switch {
	case status.DisruptionsAllowed > 0:
		return ""
	case status.ExpectedPods == 0 && b.cannotBeCounted(now):
		return "it allows no disruption, since Kubernetes cannot count its pods. A Job's or ownerless pods need a whole number in minAvailable."
	case status.ExpectedPods == 0:
		return ""
	}
	noRoomByDesign := status.DesiredHealthy >= status.ExpectedPods
	if noRoomByDesign || slices.ContainsFunc(b.selected, func(p *pod) bool { return p.failing(now) }) {
		return "it allows no disruption. Add a healthy replica, or ask its owner for a looser budget."
	}
	return ""
}

func (b *budget) cannotBeCounted(now time.Time) bool {
	syncFailed := workload.SyncFailure(b.PodDisruptionBudget) != ""
	return slices.ContainsFunc(b.selected, func(p *pod) bool {
		hadItsTime := p.live() && now.Sub(p.created) > startTime
		return hadItsTime && (syncFailed || p.ownerUID == "")
	})
}

// letsUnreadyGo follows the eviction API.
func (b *budget) letsUnreadyGo() bool {
	if rule := b.Spec.UnhealthyPodEvictionPolicy; rule != nil && *rule == policyv1.AlwaysAllow {
		return true
	}
	return b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}
