package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	// systemPodAge is how long the autoscaler leaves a kube-system pod that has no budget.
	systemPodAge = time.Hour
	// Pods below expendablePriority hold no node against the autoscaler.
	expendablePriority = -10
)

// hold is one reason, and the one object to look at for it.
type hold struct {
	node, why string
	target    target
	// mendable is true where marking the pods safe to evict overrules nobody and loses only scratch data.
	mendable bool
}

// autoscalerHolds follows the autoscaler's drainability rules at its default flags, and then the eviction API's.
func autoscalerHolds(s *State, o Options) (findings []Finding) {
	budgetsOf := workload.BudgetsByPod(s.budgets)
	owners := s.owners()
	podsOf := map[hold][]string{}
	var holds []hold // in the order in which they were found
	for _, p := range s.pods {
		if !mustBeMoved(p) || !o.covers(p.Node) {
			continue
		}
		own := hold{node: p.Node, target: owners.ownerOf(p)}
		own.why, own.mendable = whyUnevictable(p, len(budgetsOf[p]) > 0, o)
		for _, h := range []hold{own, budgetHold(p, budgetsOf[p], o.Now)} {
			if h.why == "" {
				continue
			}
			if podsOf[h] == nil {
				holds = append(holds, h)
			}
			podsOf[h] = append(podsOf[h], p.Name)
		}
	}
	for _, h := range holds {
		findings = append(findings, h.finding(podsOf[h], o))
	}
	return slices.Concat(findings, karpenterHolds(s, o), disabledNodes(s, o))
}

// mustBeMoved is true of a pod for which the autoscaler must find another node before it removes this one.
func mustBeMoved(p *workload.Pod) bool {
	goesWithItsNode := p.OfNode() || p.MarkedAsDaemon || p.Priority < expendablePriority
	return p.Node != "" && p.Live() && !goesWithItsNode
}

func (h hold) finding(pods []string, o Options) Finding {
	f := h.target.findingOn(h.node, o, fmt.Sprintf(
		"It keeps the autoscaler from removing %s, where it has %s (%s): %s", h.node, printable.Count(len(pods), "pod"), printable.Few(pods), h.why))
	if h.mendable && h.target.mayBeMarked() {
		command, effect := h.target.markSafeToEvict(o)
		f.Command = command
		f = f.saying(effect)
	}
	return f
}

func whyUnevictable(p *workload.Pod, hasBudget bool, o Options) (why string, mendable bool) {
	switch {
	case p.SafeToEvict == "true":
		return "", false
	case p.Bare():
		return "it has no controller, so nothing would re-create it once evicted.", false
	case !slices.Contains([]string{"ReplicaSet", "StatefulSet", "Job", "ReplicationController"}, p.Owner.Kind):
		return fmt.Sprintf("the autoscaler does not count a %s as a controller that would re-create it.", p.Owner.Kind), false
	case p.Namespace == metav1.NamespaceSystem && !hasBudget:
		// That passes by itself, so it is told only to someone who asks about this node.
		if o.Node != "" && o.Now.Sub(createdAt(p)) < systemPodAge {
			return "it is in kube-system with no PodDisruptionBudget, which counts until the pod is an hour old.", false
		}
	case p.SafeToEvict == "false" || p.SafeToEvict == "on-completion":
		return fmt.Sprintf("safe-to-evict is %q, which somebody chose.", p.SafeToEvict), false
	case len(p.LocalVolumes) > 0:
		return fmt.Sprintf("it has local storage (%s), which an eviction leaves behind.", strings.Join(p.LocalVolumes, ", ")), true
	}
	return "", false
}

// budgetHold is what the eviction API would refuse, which no annotation overrides.
func budgetHold(p *workload.Pod, budgets []*workload.Budget, now time.Time) hold {
	if len(budgets) == 0 || !p.Started() {
		return hold{}
	}
	b := budgets[0]
	h := hold{node: p.Node, target: targetOf(b.Key())}
	switch {
	case len(budgets) > 1:
		h.why = fmt.Sprintf("the budget %s selects them too, and a pod under two cannot be evicted. Narrow one selector.", budgets[1].Name)
	case p.Ready() || !b.LetsUnreadyGo():
		h.why = lastingRefusal(b, now)
	}
	return h
}
