package doctor

import (
	"fmt"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// startTime is how long a Pending pod that shows no error counts as starting and not as failing.
const startTime = 5 * time.Minute

func staleBudgets(s *State, o Options) (findings []Finding) {
	viable := func(p *pod) bool {
		return p.ready || p.Phase == string(corev1.PodPending) && !p.broken && o.Now.Sub(p.created.Time) < startTime
	}
	for b, selected := range s.budgetPods() {
		m := b.Metadata
		if m.DeletionTimestamp != nil || slices.ContainsFunc(selected, viable) {
			continue
		}
		why := "It selects no pod. Unless its workload is only scaled to zero, it guards nothing and will bind any pod that reuses its labels."
		if len(selected) > 0 {
			why = fmt.Sprintf("It selects only failing pods (%s, none Ready), and can stop a drain from evicting them. "+
				"Repair the workload, or delete the budget if that is abandoned.", printable.Count(len(selected), "pod"))
		}
		findings = append(findings, Finding{
			Kind: "PodDisruptionBudget", Namespace: m.Namespace, Name: m.Name, Why: why,
			Command: o.kubectl("delete", "-n", m.Namespace, "poddisruptionbudget/"+m.Name),
		})
	}
	return findings
}

// budgetPods yields each budget with its pods. A null selector selects none, and an empty one the whole namespace.
func (s *State) budgetPods() iter.Seq2[*budget, []*pod] {
	return func(yield func(*budget, []*pod) bool) {
		byNamespace := map[string][]*pod{}
		for _, p := range s.pods {
			byNamespace[p.Namespace] = append(byNamespace[p.Namespace], p)
		}
		for i := range s.budgets {
			b := &s.budgets[i]
			var selected []*pod
			if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil {
				for _, p := range byNamespace[b.Metadata.Namespace] {
					if selector.Matches(labels.Set(p.labels)) {
						selected = append(selected, p)
					}
				}
			}
			if !yield(b, selected) {
				return
			}
		}
	}
}
