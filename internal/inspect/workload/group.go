package workload

import (
	"context"
	"maps"
	"slices"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// Group is a workload and its pods, on every node.
type Group struct {
	Key
	Pods []*Pod
	// Desired has a count of Unknown until it has been read.
	Desired Desired
	// Unread is why its controller could not be read.
	Unread error
}

// Groups sorts the pods that are meant to be running into their workloads, by name.
func (o *Owners) Groups(ctx context.Context, pods []*Pod) []*Group {
	groups := map[Key]*Group{}
	for _, p := range pods {
		if !p.isMeantToRun() {
			continue
		}
		key, err := o.KeyOf(ctx, p)
		if groups[key] == nil {
			groups[key] = &Group{Key: key, Desired: Desired{Pods: Unknown}, Unread: err}
		}
		groups[key].Pods = append(groups[key].Pods, p)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *Group) int { return a.Compare(b.Key) })
}

// ReadDesired sets each group's Desired, or else its Unread.
func (o *Owners) ReadDesired(ctx context.Context, groups []*Group) {
	kube.InParallel(groups, func(g *Group) {
		hasController := !g.Pods[0].Mirror
		if hasController && g.Unread == nil {
			g.Desired, g.Unread = o.Desired(ctx, g.Pods[0].Identity())
		}
	})
}

// Wants is the controller's count. Where there is none, it is the number of pods that exist.
func (g *Group) Wants() int {
	if g.Desired.Pods == Unknown {
		return len(g.Pods)
	}
	return g.Desired.Pods
}

// NotReplaced is true of pods that run once, and whose owner has no count of them to keep up.
func (g *Group) NotReplaced() bool {
	if g.Unread != nil && !kube.AsError(g.Unread).IsDenied() {
		return false // The next attempt may find a count.
	}
	hasNoCount := g.Desired.Pods == Unknown || g.Desired.Gone
	return g.Pods[0].RunsOnce && hasNoCount
}

// HasPodOn is true if one of its pods is on the node, or with no name, on any.
func (g *Group) HasPodOn(node string) bool {
	return slices.ContainsFunc(g.Pods, func(p *Pod) bool { return p.Node != "" && (node == "" || p.Node == node) })
}

// hasSiblings is true if its pods stand in for each other, so that it can be short of them.
func (g *Group) hasSiblings() bool { return !g.Pods[0].OfNode() && !g.NotReplaced() }
