package workload

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Group is a workload and its pods, on every node.
type Group struct {
	Key
	Pods []*Pod
	// HasBudget is true if a PodDisruptionBudget covers one of them.
	HasBudget bool
	Counts
}

// Counts are what a workload's controllers ask for.
type Counts struct {
	// Desired has a count of Unknown until it has been read.
	Desired Desired
	// Unread is why a controller could not be read.
	Unread error
	// ofSets has each ReplicaSet's own count, by name, where the workload has several.
	ofSets map[string]int
}

// Groups sorts the pods that are meant to be running into their workloads, by name.
func (o *Owners) Groups(ctx context.Context, pods []*Pod, budgets []*Budget) []*Group {
	covered := map[*Pod]bool{}
	for _, b := range budgets {
		for _, p := range b.Pods {
			covered[p] = true
		}
	}
	groups := map[Key]*Group{}
	for _, p := range pods {
		if !p.isMeantToRun() {
			continue
		}
		key, err := o.KeyOf(ctx, p)
		if groups[key] == nil {
			groups[key] = &Group{Key: key, Counts: Counts{Desired: Desired{Pods: Unknown}, Unread: err}}
		}
		g := groups[key]
		g.Pods = append(g.Pods, p)
		g.HasBudget = g.HasBudget || covered[p]
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *Group) int { return a.Compare(b.Key) })
}

// ReadCounts sets each group's.
func (o *Owners) ReadCounts(ctx context.Context, groups []*Group) {
	kube.InParallel(groups, func(g *Group) {
		hasController := !g.Pods[0].Mirror
		if !hasController || g.Unread != nil {
			return
		}
		g.Desired, g.Unread = o.Desired(ctx, g.Pods[0].State.Identity)
		g.ofSets = map[string]int{}
		for name := range g.siblingSets() {
			desired, err := o.read(ctx, g.Namespace, metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name})
			g.ofSets[name] = desired.Pods
			g.Unread = cmp.Or(g.Unread, err)
		}
	})
}

// siblingSets has the pods of each of its ReplicaSets, if it has several, as in a rollout.
func (g *Group) siblingSets() map[string][]*Pod {
	sets := map[string][]*Pod{}
	for _, p := range g.Pods {
		if p.Owner == policy.ReplicaSet() {
			sets[p.OwnerName] = append(sets[p.OwnerName], p)
		}
	}
	if len(sets) < 2 {
		return nil
	}
	return sets
}

// Wants is the controller's count. Where there is none, it is the number of pods that exist.
func (g *Group) Wants() int {
	if g.Desired.Pods == Unknown {
		return len(g.Pods)
	}
	return g.Desired.Pods
}

// NotReplaced is true of pods that run once, and whose owner has no count of them to keep up.
// A budget is its owner's word that they are meant to keep running, whatever their restartPolicy.
func (g *Group) NotReplaced() bool {
	if g.Unread != nil && !kube.AsError(g.Unread).IsDenied() {
		return false // The next attempt may find a count.
	}
	hasNoCount := g.Desired.Pods == Unknown || g.Desired.Gone
	return g.Pods[0].State.RunsOnce && hasNoCount && !g.HasBudget
}

// HasPodOn is true if one of its pods is on the node, or with no name, on any.
func (g *Group) HasPodOn(node string) bool {
	return slices.ContainsFunc(g.Pods, func(p *Pod) bool { return p.Node != "" && (node == "" || p.Node == node) })
}

// OnlyNode is the one that has all of its Ready pods, or empty. What goes down with its node by design has none.
func (g *Group) OnlyNode() string {
	nodes := ReadyNodes(g.Pods)
	if len(nodes) != 1 || !g.hasSiblings() {
		return ""
	}
	return nodes[0]
}

// hasSiblings is true if its pods stand in for each other, so that it can be short of them.
func (g *Group) hasSiblings() bool { return !g.Pods[0].OfNode() && !g.NotReplaced() }
