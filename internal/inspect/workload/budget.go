package workload

import (
	"context"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// Budget is a PodDisruptionBudget, with the live pods that it selects. A DaemonSet's are left out, since a drain leaves them.
type Budget struct {
	*policyv1.PodDisruptionBudget
	Pods []*Pod
}

// SelectorOf selects nothing if the budget's is null, and the whole namespace if it is empty.
func SelectorOf(b *policyv1.PodDisruptionBudget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// ReadBudgets lists those of one namespace, or with no name of all.
func ReadBudgets(ctx context.Context, r *kube.Reader, namespace string, pods []*Pod) (budgets []*Budget, _ error) {
	byNamespace := map[string][]*Pod{}
	for _, p := range pods {
		if p.Live() && !p.OfNode() {
			byNamespace[p.Namespace] = append(byNamespace[p.Namespace], p)
		}
	}
	err := kube.Each(ctx, r, kube.Path("/apis/policy/v1", namespace, "poddisruptionbudgets"), "", func(in *policyv1.PodDisruptionBudget) {
		b := &Budget{PodDisruptionBudget: in}
		selector := SelectorOf(in)
		for _, p := range byNamespace[in.Namespace] {
			if selector.Matches(labels.Set(p.Labels)) {
				b.Pods = append(b.Pods, p)
			}
		}
		budgets = append(budgets, b)
	})
	return budgets, err
}

// Key names it as a workload.
func (b *Budget) Key() Key { return Key{b.Namespace, "PodDisruptionBudget/" + b.Name} }

// wants is how many Ready pods it has when all is well. It takes those of its pods that are needed.
func (b *Budget) wants(needed []*Pod) int {
	lasting := Count(needed, func(p *Pod) bool { return !p.RunsOnce || p.Ready() })
	// With a whole number in minAvailable, Kubernetes expects every pod that is selected, dead ones too.
	if least := b.Spec.MinAvailable; least != nil && least.Type == intstr.Int {
		return max(lasting, least.IntValue())
	}
	return max(lasting, int(b.Status.ExpectedPods))
}

// Counted is false until the budget's controller has been at it.
func (b *Budget) Counted() bool { return b.Status.ObservedGeneration > 0 || b.Status.ExpectedPods > 0 }

// RefusesADrainOf is true if it allows no disruption, and a Ready pod of it is on the node.
func (b *Budget) RefusesADrainOf(node string) bool {
	return b.Counted() && b.Status.DisruptionsAllowed == 0 && b.ReadyOn(node) > 0
}

// ReadyOn counts its Ready pods on one node.
func (b *Budget) ReadyOn(node string) int {
	return Count(b.Pods, func(p *Pod) bool { return p.Node == node && p.Ready() })
}
