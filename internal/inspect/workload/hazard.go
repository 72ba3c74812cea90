package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// This file is when a reboot would make things worse. follow waits for these, and doctor --reboot reports them.

// Steady is how long a pod must have stayed Ready to count. A pod with no probe is Ready the moment that it starts, however soon it dies.
const Steady = 10 * time.Second

// Hazard is a node that is down, or something that is short of Ready pods.
type Hazard struct {
	// Key has no namespace for a node.
	Key
	// State is a few words.
	State string
	// Nodes are those whose reboot would make it worse.
	Nodes []string
	// DueTo are the nodes that are down, and that may be the cause.
	DueTo []string
}

// Name is as --ignore takes it.
func (h Hazard) Name() string {
	if h.Namespace == "" {
		_, node := h.Split()
		return "node/" + node
	}
	return h.String()
}

// IgnoreFlags are what to add to follow's command line so that it does not wait for some things.
func IgnoreFlags(names ...string) string {
	var words []string
	for _, name := range names {
		words = append(words, "--ignore", name)
	}
	return printable.Command(words...)
}

// AlreadyShort are the workloads and budgets that have fewer Ready pods than they want.
func (c *Cluster) AlreadyShort() (hazards []Hazard) {
	isShort := map[*Group]bool{}
	for _, g := range c.Groups {
		if !g.hasSiblings() {
			continue
		}
		var h Hazard
		h, isShort[g] = c.shortage(g.Key, g.Pods, g.Wants(), g.Controller.Failure)
		if isShort[g] {
			hazards = append(hazards, h)
		} else {
			hazards = append(hazards, c.shortSets(g)...)
		}
	}
	for _, b := range c.Budgets {
		hazards = append(hazards, c.shortBudget(b, isShort)...)
	}
	hazards = append(hazards, c.staticPodsDown()...)
	onDownNodes := c.OnDownNodes()
	for i := range hazards {
		hazards[i].DueTo = onDownNodes[hazards[i].Key]
	}
	return hazards
}

// OnDownNodes has the workloads and budgets with a pod on a node that is down, and those nodes. A pod there can stay Terminating for good.
func (c *Cluster) OnDownNodes() map[Key][]string {
	nodesOf := map[Key][]string{}
	add := func(key Key, node string) {
		if !slices.Contains(nodesOf[key], node) {
			nodesOf[key] = append(nodesOf[key], node)
		}
	}
	for _, p := range c.Pods {
		if !c.IsDown(p.Node) {
			continue
		}
		add(c.KeyOf(p), p.Node)
		for _, b := range c.budgetsOf[p] {
			add(b.Key(), p.Node)
		}
	}
	return nodesOf
}

// shortBudget is empty for a budget that is not short, or that would only repeat the hazard of its one workload.
func (c *Cluster) shortBudget(b *Budget, isShort map[*Group]bool) []Hazard {
	needed := Those(b.Pods, func(p *Pod) bool { return p.Live() && !c.isSpare(p) })
	wants := b.wants(needed)
	h, isBudgetShort := c.shortage(b.Key(), needed, wants, "")
	if !isBudgetShort {
		return nil
	}
	first := c.groupOf[needed[0]]
	isOfAnother := func(p *Pod) bool { return c.groupOf[p] != first }
	if isShort[first] && !slices.ContainsFunc(needed, isOfAnother) {
		return nil
	}
	// A DaemonSet's pod is never a reason for its own node to wait, whether it is Ready or not.
	h.Nodes = slices.DeleteFunc(h.Nodes, func(node string) bool {
		isItsDaemon := func(p *Pod) bool { return p.OfNode() && p.Node == node }
		holdsOnlyDaemons := Count(b.evictedFrom(node), (*Pod).Ready) == 0
		lacksOnlyItsDaemons := Count(needed, func(p *Pod) bool { return c.isSteady(p) || isItsDaemon(p) }) >= wants
		return holdsOnlyDaemons || lacksOnlyItsDaemons
	})
	return []Hazard{h}
}

// isSpare is true of a rollout's extra pod, which need not be Ready while its workload has all that it wants.
func (c *Cluster) isSpare(p *Pod) bool {
	g := c.groupOf[p]
	if p.Ready() || g == nil || !g.hasSiblings() {
		return false
	}
	return Count(g.Pods, (*Pod).Ready) >= g.Wants()
}

// shortSets are for a workload that has enough pods in all. Those of one ReplicaSet may be the only ones that serve, as in a blue-green rollout.
func (c *Cluster) shortSets(g *Group) (hazards []Hazard) {
	sets := g.siblingSets()
	for _, set := range slices.SortedFunc(maps.Keys(sets), func(a, b Ref) int { return a.Compare(b.Key) }) {
		pods := sets[set]
		if h, isShort := c.shortage(g.Key, pods, max(g.setWants[set], len(pods)), ""); isShort {
			h.State += " in its ReplicaSet " + pods[0].OwnerName
			hazards = append(hazards, h)
		}
	}
	return hazards
}

// Uncounted are the workloads on the node, or with no name on any, that may be short for all that is known.
func (c *Cluster) Uncounted(node string) (hazards []Hazard) {
	for _, g := range c.GroupsOn(node) {
		if g.Controller.Unread != nil && g.hasSiblings() {
			state := fmt.Sprintf("whose count of pods cannot be read (%v)", g.Controller.Unread)
			hazards = append(hazards, Hazard{Key: g.Key, State: state, Nodes: ReadyNodes(g.Pods)})
		}
	}
	return hazards
}

// shortage finds none where no pod is Ready, since a reboot cannot make that worse.
func (c *Cluster) shortage(key Key, pods []*Pod, wants int, failure string) (_ Hazard, isShort bool) {
	nodes := ReadyNodes(pods)
	steady := Count(pods, c.isSteady)
	if len(nodes) == 0 || steady >= wants {
		return Hazard{}, false
	}
	state := fmt.Sprintf("%d of %d Ready (%s)", steady, wants, c.whyShort(pods, failure))
	return Hazard{Key: key, State: state, Nodes: nodes}, true
}

func (c *Cluster) isSteady(p *Pod) bool { return p.Ready() && !c.justRestarted(p) }

// justRestarted is true of a pod that is Ready, but may only be between two crashes.
func (c *Cluster) justRestarted(p *Pod) bool {
	readyFor := c.Now.Sub(time.Unix(p.State.ReadyFrom(), 0)).Abs()
	return p.Ready() && p.Restarted && readyFor < Steady
}

func (c *Cluster) whyShort(pods []*Pod, failure string) string {
	if slices.ContainsFunc(pods, c.justRestarted) {
		return "a pod has only just restarted"
	}
	return Trouble(pods, failure)
}

// staticPodsDown takes static pods of one name on several nodes for one workload, as etcd's are.
func (c *Cluster) staticPodsDown() (hazards []Hazard) {
	readyOn := map[Key][]string{}
	var down []*Group
	for _, g := range c.Groups {
		p := g.Pods[0]
		if !p.Mirror {
			continue
		}
		if p.Ready() {
			readyOn[p.staticKey()] = append(readyOn[p.staticKey()], p.Node)
		}
		if !c.isSteady(p) {
			down = append(down, g)
		}
	}
	for _, g := range down {
		if nodes := readyOn[g.Pods[0].staticKey()]; len(nodes) > 0 {
			hazards = append(hazards, Hazard{Key: g.Key, State: fmt.Sprintf("not Ready (%s)", c.whyShort(g.Pods, "")), Nodes: nodes})
		}
	}
	return hazards
}

// staticKey is the same for a static pod's mirrors on every node.
func (p *Pod) staticKey() Key { return Key{p.Namespace, strings.TrimSuffix(p.Name, "-"+p.Node)} }
