package workload

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

var errNotAskedYet = errors.New("it has not been asked yet")

// Group is a workload and its pods, on every node.
type Group struct {
	Key
	Pods []*Pod
	// HasBudget is true if a PodDisruptionBudget covers one of them.
	HasBudget  bool
	Controller Controller
	// setWants has each ReplicaSet's own count, where the workload has several.
	setWants map[Ref]int
}

// groupsOf sorts the pods that are meant to be running into their workloads, by name.
func groupsOf(pods []*Pod, lineage Lineage) []*Group {
	groups := map[Key]*Group{}
	for _, p := range Those(pods, (*Pod).isMeantToRun) {
		key := Of(&p.State.Identity, lineage).Key
		if groups[key] == nil {
			groups[key] = &Group{Key: key}
		}
		groups[key].Pods = append(groups[key].Pods, p)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *Group) int { return a.Compare(b.Key) })
}

func (g *Group) setControllers(read Controllers) {
	if g.Pods[0].Mirror {
		g.Controller = Controller{Wants: Unknown}
		return
	}
	g.Controller = read.of(g.Key)
	g.setWants = map[Ref]int{}
	for set := range g.siblingSets() {
		g.setWants[set] = read.of(set.Key).Wants
		g.Controller.Unread = cmp.Or(g.Controller.Unread, read.of(set.Key).Unread)
	}
}

// siblingSets has the pods of each of its ReplicaSets, if it has several, as in a rollout.
func (g *Group) siblingSets() map[Ref][]*Pod {
	sets := map[Ref][]*Pod{}
	for _, p := range g.Pods {
		if p.Owner == policy.ReplicaSet() {
			set := ControllerOf(&p.State.Identity)
			sets[set] = append(sets[set], p)
		}
	}
	if len(sets) < 2 {
		return nil
	}
	return sets
}

// Wants is the controller's count. Where there is none, it is the number of pods that exist.
func (g *Group) Wants() int {
	if g.Controller.Wants == Unknown {
		return len(g.Pods)
	}
	return g.Controller.Wants
}

// NotReplaced is true of pods that run once, and whose owner has no count of them to keep up.
// A budget is its owner's word that they are meant to keep running, whatever their restartPolicy.
func (g *Group) NotReplaced() bool {
	if unread := g.Controller.Unread; unread != nil && !kube.AsError(unread).IsDenied() {
		return false // The next attempt may find a count.
	}
	hasNoCount := g.Controller.Wants == Unknown || g.Controller.Gone
	return g.Pods[0].State.RunsOnce && hasNoCount && !g.HasBudget
}

// hasPodOn is true if one of its pods is on the node, or with no name, on any.
func (g *Group) hasPodOn(node string) bool {
	return slices.ContainsFunc(g.Pods, func(p *Pod) bool { return p.Node != "" && (node == "" || p.Node == node) })
}

// SingleReplicaOn is the node of a workload that wants one pod, and has it. It is empty for any other.
func (g *Group) SingleReplicaOn() string {
	ready := Those(g.Pods, (*Pod).Ready)
	if !g.hasSiblings() || g.Wants() > 1 || len(ready) != 1 {
		return ""
	}
	return ready[0].Node
}

// HuddledOn is the node that has several Ready pods of it, while no other node has a pod of it at all. It is empty if there is none.
func (g *Group) HuddledOn() string {
	ready := Those(g.Pods, (*Pod).Ready)
	if !g.hasSiblings() || len(ready) < 2 {
		return ""
	}
	node := ready[0].Node
	isElsewhere := func(p *Pod) bool { return p.Node != "" && p.Node != node }
	if slices.ContainsFunc(g.Pods, isElsewhere) {
		return ""
	}
	return node
}

// hasSiblings is true if its pods stand in for each other, so that it can be short of them.
func (g *Group) hasSiblings() bool { return !g.Pods[0].OfNode() && !g.NotReplaced() }
