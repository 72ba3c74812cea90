package workload

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// This file foretells a drain. It does not know of volumes, of the room on a node, or of the affinity between pods.

// Obstacle is a budget at which a drain would stop for good, or that no drain would keep.
type Obstacle struct {
	Budget *Budget
	// Why follows the budget's name.
	Why string
}

// OthersTakePods is false where a drain has nowhere to move any pod, as in a cluster of one node.
func (c *Cluster) OthersTakePods(node string) bool { return len(c.destinationsFrom(node)) > 0 }

func (c *Cluster) destinationsFrom(node string) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *corev1.Node) bool {
		return n.Name == node || n.Spec.Unschedulable || c.IsDown(n.Name)
	})
}

// ObstaclesToADrainOf is empty if a drain of the node is worth beginning.
func (c *Cluster) ObstaclesToADrainOf(node string) (obstacles []Obstacle) {
	for _, b := range c.Budgets {
		if why := c.WhyNoDrainPasses(b, node); why != "" {
			obstacles = append(obstacles, Obstacle{b, why})
		}
	}
	return obstacles
}

// WhyNoDrainPasses is empty for a budget that is no obstacle. It is worded to follow the budget's name.
func (c *Cluster) WhyNoDrainPasses(b *Budget, node string) string {
	evicted := b.evictedFrom(node)
	if len(evicted) == 0 || !b.hasStatus() || c.IsOperators(b) {
		return ""
	}
	return cmp.Or(c.overlap(b, evicted), c.tooFewCanLeave(b, node), holdsUnready(b, evicted))
}

// IsOperators is true if a custom resource owns the budget, its pods or their workload. What its controller does to the budget
// during a drain cannot be foretold: Longhorn lifts its own once the other pods have left, and Rook relaxes its own.
func (c *Cluster) IsOperators(b *Budget) bool {
	isOperators := func(p *Pod) bool {
		g := c.groupOf[p]
		return g != nil && (isCustom(p.State.OwnerAPIVersion) || hasCustomOwner(g.Controller.Owners))
	}
	return hasCustomOwner(b.OwnerReferences) || slices.ContainsFunc(b.Pods, isOperators)
}

func (c *Cluster) overlap(b *Budget, evicted []*Pod) string {
	for _, p := range evicted {
		for _, other := range c.budgetsOf[p] {
			if other != b && !c.IsOperators(other) {
				return fmt.Sprintf("selects the pod %s, as %s does, and a pod under two budgets cannot be evicted", p.Name, other.Name)
			}
		}
	}
	return ""
}

// tooFewCanLeave knows that a drain evicts in any order. Each pod that does not become Ready elsewhere uses up one disruption for good.
func (c *Cluster) tooFewCanLeave(b *Budget, node string) string {
	if !b.NeedsADrainOf(node) {
		return ""
	}
	ready := Those(b.evictedFrom(node), (*Pod).Ready)
	tied := Those(ready, func(p *Pod) bool { return c.whyTied(p) != "" })
	switch {
	case b.Allows() == 0:
		return b.StateOn(node) + ", so it would stop a drain"
	case len(tied) >= b.Allows():
		return fmt.Sprintf("%s, and no drain helps, as the pod %s %s", b.StateOn(node), tied[0].Name, c.whyTied(tied[0]))
	}
	return ""
}

// whyTied is empty for a pod whose replacement would go to another node.
func (c *Cluster) whyTied(p *Pod) string {
	switch {
	case len(p.TolerationsOf(corev1.TaintNodeUnschedulable)) > 0:
		return "tolerates a cordon, and can come back"
	case !slices.ContainsFunc(c.destinationsFrom(p.Node), p.fits):
		return "can run on no other node"
	}
	return ""
}

func holdsUnready(b *Budget, evicted []*Pod) string {
	unready := Those(evicted, func(p *Pod) bool { return !p.Ready() })
	if len(unready) == 0 || b.LetsUnreadyGo() {
		return ""
	}
	return fmt.Sprintf("would stop a drain at the pod %s, which is not Ready (%s)", unready[0].Name, Trouble(unready[:1], ""))
}
