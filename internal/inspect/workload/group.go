package workload

import (
	"context"
	"maps"
	"slices"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// Group is a workload and its live pods, on every node.
type Group struct {
	Key
	Pods []*Pod
	// Wish has a count of Unknown until it has been asked for.
	Wish Wish
}

// Groups sorts the live pods that come back into their workloads, by name.
func (o *Owners) Groups(ctx context.Context, pods []*Pod) []*Group {
	groups := map[Key]*Group{}
	for _, p := range pods {
		if !p.Live() || !p.ComesBack() {
			continue
		}
		key := o.KeyOf(ctx, p)
		if groups[key] == nil {
			groups[key] = &Group{Key: key, Wish: Wish{Pods: Unknown}}
		}
		groups[key].Pods = append(groups[key].Pods, p)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *Group) int { return a.Compare(b.Key) })
}

// AskWishes fills them in. A controller that the caller may not read leaves its own Unknown, and is no error.
func (o *Owners) AskWishes(ctx context.Context, groups []*Group) error {
	errs := make(chan error, len(groups))
	kube.InParallel(groups, func(g *Group) {
		if g.Pods[0].Mirror {
			return
		}
		wish, err := o.Wish(ctx, g.Pods[0].Identity())
		g.Wish = wish
		if err != nil && !kube.Is(err, kube.Forbidden) {
			errs <- err
		}
	})
	close(errs)
	return <-errs
}

// Wants takes a workload whose controller does not say to want the pods that it has.
func (g *Group) Wants() int {
	if g.Wish.Pods == Unknown {
		return len(g.Pods)
	}
	return g.Wish.Pods
}

// NotReplaced is true of pods that run once, and whose owner has no count of them to keep up.
func (g *Group) NotReplaced() bool {
	hasNoCount := g.Wish.Pods == Unknown || g.Wish.Gone
	return g.Pods[0].RunsOnce && hasNoCount
}

// HasPodOn is true if one of its pods is on the node, or with no name, on any.
func (g *Group) HasPodOn(node string) bool {
	return slices.ContainsFunc(g.Pods, func(p *Pod) bool { return p.Node != "" && (node == "" || p.Node == node) })
}
