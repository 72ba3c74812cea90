package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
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
func ReadBudgets(ctx context.Context, r *kube.Reader, namespace string) (all []*policyv1.PodDisruptionBudget, _ error) {
	path := kube.Path("/apis/policy/v1", namespace, "poddisruptionbudgets")
	err := kube.Each(ctx, r, path, "", func(b *policyv1.PodDisruptionBudget) { all = append(all, b) })
	return all, err
}

// WithPods gives each budget those of the pods that it selects.
func WithPods(all []*policyv1.PodDisruptionBudget, pods []*Pod) (budgets []*Budget) {
	byNamespace := map[string][]*Pod{}
	for _, p := range pods {
		if p.Live() && !p.OfNode() {
			byNamespace[p.Namespace] = append(byNamespace[p.Namespace], p)
		}
	}
	for _, in := range all {
		b := &Budget{PodDisruptionBudget: in}
		selector := SelectorOf(in)
		for _, p := range byNamespace[in.Namespace] {
			if selector.Matches(labels.Set(p.Labels)) {
				b.Pods = append(b.Pods, p)
			}
		}
		budgets = append(budgets, b)
	}
	return budgets
}

// Key names it as a workload.
func (b *Budget) Key() Key { return Key{b.Namespace, "PodDisruptionBudget/" + b.Name} }

// wants is how many Ready pods it has when all is well. It takes those of its pods that are needed.
func (b *Budget) wants(needed []*Pod) int {
	lasting := Count(needed, func(p *Pod) bool { return !p.ofJob() || p.Ready() })
	// With a whole number in minAvailable, Kubernetes expects every pod that is selected, dead ones too.
	if least := b.Spec.MinAvailable; least != nil && least.Type == intstr.Int {
		return max(lasting, least.IntValue())
	}
	return max(lasting, int(b.Status.ExpectedPods))
}

// SyncFailure is its controller's word on why it cannot count a budget's pods, or empty. Every eviction is refused meanwhile.
func SyncFailure(b *policyv1.PodDisruptionBudget) string {
	for _, c := range b.Status.Conditions {
		if c.Reason == policyv1.SyncFailedReason {
			return cmp.Or(c.Message, c.Reason)
		}
	}
	return ""
}

// hasStatus is false until the budget's controller has been at it.
func (b *Budget) hasStatus() bool {
	return b.Status.ObservedGeneration > 0 || b.Status.ExpectedPods > 0 || SyncFailure(b.PodDisruptionBudget) != ""
}

// BrokenByARebootOf is true if the node holds more of its Ready pods than may be down.
func (b *Budget) BrokenByARebootOf(node string) bool {
	return b.hasStatus() && b.ReadyOn(node) > int(b.Status.DisruptionsAllowed)
}

// RefusesADrainOf is true if it allows no disruption now, and a Ready pod of it is on the node.
func (b *Budget) RefusesADrainOf(node string) bool {
	return b.BrokenByARebootOf(node) && b.Status.DisruptionsAllowed == 0
}

// StateOn is a few words on what it allows, and what the node holds.
func (b *Budget) StateOn(node string) string {
	holds := fmt.Sprintf("has %s on %s", printable.Count(b.ReadyOn(node), "Ready pod"), node)
	if failure := SyncFailure(b.PodDisruptionBudget); failure != "" {
		return fmt.Sprintf("%s, and refuses every eviction, as its status is SyncFailed (%.200q)", holds, failure)
	}
	return fmt.Sprintf("%s, and lets %d be down", holds, b.Status.DisruptionsAllowed)
}

// CanMoveFrom is false if no other node would take a pod of it, so that no drain helps.
func (b *Budget) CanMoveFrom(from string, nodes []*corev1.Node) bool {
	return slices.ContainsFunc(nodes, func(n *corev1.Node) bool {
		takesPods := n.Name != from && !n.Spec.Unschedulable && policy.NewNode(n).Ready
		return takesPods && slices.ContainsFunc(b.Pods, func(p *Pod) bool { return p.toleratesTaintsOf(n) })
	})
}

// toleratesTaintsOf passes over those that a node loses soon after its return.
func (p *Pod) toleratesTaintsOf(n *corev1.Node) bool {
	repels := func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !install.IsTaintOfAbsence(*t)
	}
	_, untolerated := scheduling.FindMatchingUntoleratedTaint(klog.Background(), n.Spec.Taints, p.tolerations, repels, true)
	return !untolerated
}

// TolerationsOf are those of the pod's that tolerate a taint.
func (p *Pod) TolerationsOf(taint corev1.Taint) []corev1.Toleration {
	doesNot := func(t corev1.Toleration) bool { return !t.ToleratesTaint(klog.Background(), &taint, true) }
	return slices.DeleteFunc(slices.Clone(p.tolerations), doesNot)
}

// ReadyOn counts its Ready pods on one node.
func (b *Budget) ReadyOn(node string) int {
	return Count(b.Pods, func(p *Pod) bool { return p.Node == node && p.Ready() })
}
