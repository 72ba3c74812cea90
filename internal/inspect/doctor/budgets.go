package doctor

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/printable"
)

func staleBudgets(s *State, o Options) (findings []Finding) {
	templates := labelIndex[bool]{}
	for _, w := range s.workloads() {
		templates.add(true, w.Metadata.Namespace, w.template().Metadata.Labels)
	}
	for b, selected := range s.budgetPods() {
		m := b.Metadata
		f := Finding{Kind: "PodDisruptionBudget", Namespace: m.Namespace, Name: m.Name, Command: b.describe(o)}
		live := slices.DeleteFunc(slices.Clone(selected), func(p *pod) bool { return !p.live() })
		requirements, selects := b.requirements()
		switch {
		case m.DeletionTimestamp != nil || slices.ContainsFunc(live, func(p *pod) bool { return !p.failing(o.Now) }):
			continue
		case len(live) > 0 && !b.letsUnreadyGo():
			f.Why = fmt.Sprintf("It selects only failing pods (%s, none Ready), and can stop a drain from evicting them. "+
				"Repair the workload, or set the budget's unhealthyPodEvictionPolicy to AlwaysAllow.", printable.Count(len(live), "pod"))
		// Its workload is scaled to zero or between runs, or an operator keeps it for pods to come.
		case len(selected) > 0 || len(m.OwnerReferences) > 0 || selects && len(templates.find(m.Namespace, slices.DeleteFunc(requirements, addedToPods))) > 0:
			continue
		default:
			f.Why = "It selects no pod and no workload's template, so it guards nothing and will bind any pod that reuses its labels."
			if m.managed() {
				f.Why += " A tool manages it, so remove it there."
			} else {
				f.Command = o.kubectl("delete", "-n", m.Namespace, "poddisruptionbudget/"+m.Name)
			}
		}
		findings = append(findings, f)
	}
	return findings
}

// addedToPods is true of a label that a controller gives its pods, and that their template therefore lacks.
func addedToPods(r labels.Requirement) bool {
	key := r.Key()
	return strings.HasSuffix(key, "-hash") || key == "job-name" || key == "controller-uid" ||
		slices.ContainsFunc([]string{"statefulset", "apps", "batch"}, func(group string) bool { return strings.HasPrefix(key, group+".kubernetes.io/") })
}

func (b *budget) describe(o Options) string {
	return o.kubectl("describe", "-n", b.Metadata.Namespace, "poddisruptionbudget/"+b.Metadata.Name)
}

// lastingRefusal says why the budget allows no disruption. It is empty where that passes by itself: a pod is being
// moved, or the budget's controller has yet to count its pods.
func (b *budget) lastingRefusal(selected []*pod, now time.Time) string {
	syncFailed := slices.ContainsFunc(b.Status.Conditions, func(c condition) bool { return c.Reason == "SyncFailed" })
	uncountable := func(p *pod) bool {
		return p.live() && (syncFailed || p.ownerUID == "") && now.Sub(p.created) > startTime
	}
	switch s := b.Status; {
	case s.DisruptionsAllowed > 0:
	case s.ExpectedPods == 0:
		if slices.ContainsFunc(selected, uncountable) {
			return "it allows no disruption, since Kubernetes cannot count its pods. A Job's or ownerless pods need a whole number in minAvailable."
		}
	case s.DesiredHealthy >= s.ExpectedPods || slices.ContainsFunc(selected, func(p *pod) bool { return p.failing(now) }):
		return "it allows no disruption. Add a healthy replica, or ask its owner for a looser budget."
	}
	return ""
}

// letsUnreadyGo follows the eviction API.
func (b *budget) letsUnreadyGo() bool {
	return b.Spec.UnhealthyPodEvictionPolicy == "AlwaysAllow" || b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

// requirements is false for a null selector, which selects nothing. An empty one selects the whole namespace.
func (b *budget) requirements() (labels.Requirements, bool) {
	selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
	if err != nil {
		return nil, false
	}
	return selector.Requirements()
}

// budgetPods yields each budget with its pods.
func (s *State) budgetPods() iter.Seq2[*budget, []*pod] {
	return func(yield func(*budget, []*pod) bool) {
		if len(s.budgets) == 0 {
			return
		}
		index := labelIndex[*pod]{}
		for _, p := range s.pods {
			index.add(p, p.Namespace, p.labels)
		}
		for i := range s.budgets {
			var selected []*pod
			if requirements, selects := s.budgets[i].requirements(); selects {
				selected = index.find(s.budgets[i].Metadata.Namespace, requirements)
			}
			if !yield(&s.budgets[i], selected) {
				return
			}
		}
	}
}
