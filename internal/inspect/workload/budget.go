package workload

import (
	"cmp"
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Budget is a PodDisruptionBudget, with every pod that it selects, as Kubernetes counts them.
type Budget struct {
	*policyv1.PodDisruptionBudget
	Pods []*Pod
}

// ReadBudgets lists those of one namespace, or with no name of all.
func ReadBudgets(ctx context.Context, r *kube.Reader, namespace string) (all []*policyv1.PodDisruptionBudget, _ error) {
	path := kube.Path("/apis/policy/v1", namespace, "poddisruptionbudgets")
	err := kube.Each(ctx, r, path, "", func(b *policyv1.PodDisruptionBudget) {
		b.ManagedFields = nil
		all = append(all, b)
	})
	return all, err
}

// WithPods gives each budget those of the pods that it selects.
func WithPods(all []*policyv1.PodDisruptionBudget, pods []*Pod) (budgets []*Budget) {
	index := newPodIndex(pods)
	for _, in := range all {
		b := &Budget{PodDisruptionBudget: in}
		b.Pods = index.selectedBy(in.Namespace, b.Selector())
		budgets = append(budgets, b)
	}
	return budgets
}

// BudgetsByPod has those that select each pod.
func BudgetsByPod(budgets []*Budget) map[*Pod][]*Budget {
	byPod := map[*Pod][]*Budget{}
	for _, b := range budgets {
		for _, p := range b.Pods {
			byPod[p] = append(byPod[p], b)
		}
	}
	return byPod
}

// Key names it as a workload.
func (b *Budget) Key() Key { return Key{b.Namespace, "PodDisruptionBudget/" + b.Name} }

// Selector selects nothing if the budget's is null, and the whole namespace if it is empty.
func (b *Budget) Selector() labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// wants is how many Ready pods it has when all is well. It takes those of its pods that are needed.
func (b *Budget) wants(needed []*Pod) int {
	lasting := Count(needed, func(p *Pod) bool { return !p.OfJob() || p.Ready() })
	// With a whole number in minAvailable, Kubernetes expects every pod that is selected, dead ones too.
	if least := b.Spec.MinAvailable; least != nil && least.Type == intstr.Int {
		return max(lasting, least.IntValue())
	}
	return max(lasting, int(b.Status.ExpectedPods))
}

// SyncFailure is its controller's word on why it cannot count the budget's pods, or empty. Every eviction is refused meanwhile.
func (b *Budget) SyncFailure() string {
	for _, c := range b.Status.Conditions {
		if c.Reason == policyv1.SyncFailedReason {
			return cmp.Or(c.Message, c.Reason)
		}
	}
	return ""
}

// hasStatus is false until the budget's controller has been at it.
func (b *Budget) hasStatus() bool {
	return b.Status.ObservedGeneration > 0 || b.Status.ExpectedPods > 0 || b.SyncFailure() != ""
}

// Allows is how many more of its pods may be down. Its status lags, and counts a dead node's pods for 50 s, so they are counted again.
func (b *Budget) Allows() int {
	editUnseen := b.Generation > max(1, b.Status.ObservedGeneration)
	if editUnseen {
		return 0 // So says the eviction API.
	}
	spare := Count(b.Pods, (*Pod).Ready) - int(b.Status.DesiredHealthy)
	return max(0, min(spare, int(b.Status.DisruptionsAllowed)))
}

// LetsUnreadyGo is true if the eviction API would take a pod of it that is running and not Ready.
func (b *Budget) LetsUnreadyGo() bool {
	if rule := b.Spec.UnhealthyPodEvictionPolicy; rule != nil && *rule == policyv1.AlwaysAllow {
		return true
	}
	isHealthy := b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
	return isHealthy || b.Status.DisruptionsAllowed > 0
}

// BrokenByARebootOf is true if the node holds more of its Ready pods than may be down.
func (b *Budget) BrokenByARebootOf(node string) bool {
	return b.hasStatus() && b.readyOn(node) > b.Allows()
}

// NeedsADrainOf is true if the node has more Ready pods than the budget allows to go, counting only those that a drain evicts.
func (b *Budget) NeedsADrainOf(node string) bool {
	return b.hasStatus() && Count(b.evictedFrom(node), (*Pod).Ready) > b.Allows()
}

// StateOn is a few words on what it allows, and what the node holds.
func (b *Budget) StateOn(node string) string {
	holds := fmt.Sprintf("has %s on %s", printable.Count(b.readyOn(node), "Ready pod"), node)
	if failure := b.SyncFailure(); failure != "" {
		return fmt.Sprintf("%s, and refuses every eviction, as its status is SyncFailed (%.200q)", holds, failure)
	}
	return fmt.Sprintf("%s, and allows %s", holds, printable.Count(b.Allows(), "disruption"))
}

func (b *Budget) readyOn(node string) int {
	return Count(b.Pods, func(p *Pod) bool { return p.Node == node && p.Ready() })
}

// evictedFrom are the pods for which a drain of the node would ask the budget. A Pending pod goes unasked.
func (b *Budget) evictedFrom(node string) []*Pod {
	return Those(b.Pods, func(p *Pod) bool { return p.Node == node && p.Started() && !p.OfNode() })
}
