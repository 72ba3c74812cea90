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

// Steady is how long a pod must have stayed Ready to count. One with no probe is Ready the moment that it starts, however soon it dies.
const Steady = 10 * time.Second

// Hazard is a node that is down, or something that is short of Ready pods.
type Hazard struct {
	// Key has no namespace for a node.
	Key
	// State is a few words.
	State string
	// Nodes are those whose reboot would take another of its Ready pods.
	Nodes []string
}

// Name is as --ignore takes it.
func (h Hazard) Name() string {
	if h.Namespace == "" {
		return "node/" + strings.TrimPrefix(h.Workload, "Node/")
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

// AlreadyShort are the workloads and budgets that have fewer Ready pods than they want. It takes groups whose Counts have been read.
func AlreadyShort(groups []*Group, budgets []*Budget, now time.Time) (hazards []Hazard) {
	shortWith := map[*Pod]Key{}
	// A rollout's extra pod need not be Ready while its workload has all that it wants.
	spare := map[*Pod]bool{}
	for _, g := range groups {
		if !g.hasSiblings() {
			continue
		}
		h, isShort := shortage(g.Key, g.Pods, g.Wants(), g.Desired.Failure, now)
		if isShort {
			hazards = append(hazards, h)
		} else {
			hazards = append(hazards, g.shortSets(now)...)
		}
		hasEnough := Count(g.Pods, (*Pod).Ready) >= g.Wants()
		for _, p := range g.Pods {
			spare[p] = hasEnough && !p.Ready()
			if isShort {
				shortWith[p] = g.Key
			}
		}
	}
	for _, b := range budgets {
		needed := slices.DeleteFunc(slices.Clone(b.Pods), func(p *Pod) bool { return spare[p] })
		h, isShort := shortage(b.Key(), needed, b.wants(needed), "", now)
		if isShort && !allOfOneWorkload(needed, shortWith) {
			hazards = append(hazards, h)
		}
	}
	return append(hazards, staticPodsDown(groups, now)...)
}

// shortSets are for a workload that has enough pods in all. Those of one ReplicaSet may be the only ones that serve, as in a blue-green rollout.
func (g *Group) shortSets(now time.Time) (hazards []Hazard) {
	sets := g.siblingSets()
	for _, name := range slices.Sorted(maps.Keys(sets)) {
		pods := sets[name]
		if h, isShort := shortage(g.Key, pods, max(g.ofSets[name], len(pods)), "", now); isShort {
			h.State += " in its ReplicaSet " + name
			hazards = append(hazards, h)
		}
	}
	return hazards
}

// Uncounted are the workloads that may be short, for all that is known, since their controllers could not be read.
func Uncounted(groups []*Group) (hazards []Hazard) {
	for _, g := range groups {
		if g.Unread != nil && g.hasSiblings() {
			hazards = append(hazards, Hazard{Key: g.Key, State: fmt.Sprintf("whose count of pods cannot be read (%v)", g.Unread), Nodes: ReadyNodes(g.Pods)})
		}
	}
	return hazards
}

// allOfOneWorkload is true of a budget that would only repeat its workload's hazard.
func allOfOneWorkload(pods []*Pod, shortWith map[*Pod]Key) bool {
	first, found := shortWith[pods[0]]
	return found && !slices.ContainsFunc(pods, func(p *Pod) bool { return shortWith[p] != first })
}

// shortage finds none where no pod is Ready, since a reboot cannot make that worse.
func shortage(key Key, pods []*Pod, wants int, failure string, now time.Time) (_ Hazard, isShort bool) {
	nodes := ReadyNodes(pods)
	ready := Count(pods, func(p *Pod) bool { return p.Ready() && !p.justRestarted(now) })
	if len(nodes) == 0 || ready >= wants {
		return Hazard{}, false
	}
	state := fmt.Sprintf("%d of %d Ready (%s)", ready, wants, whyShort(pods, failure, now))
	return Hazard{Key: key, State: state, Nodes: nodes}, true
}

// ReadyNodes are those that have a Ready one of the pods, by name.
func ReadyNodes(pods []*Pod) (nodes []string) {
	for _, p := range pods {
		if p.Ready() {
			nodes = append(nodes, p.Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// justRestarted is true of a pod that is Ready, but may only be between two crashes.
func (p *Pod) justRestarted(now time.Time) bool {
	readyFor := now.Sub(time.Unix(p.State.ReadyFrom(), 0)).Abs()
	return p.Ready() && p.Restarted && readyFor < Steady
}

func whyShort(pods []*Pod, failure string, now time.Time) string {
	if slices.ContainsFunc(pods, func(p *Pod) bool { return p.justRestarted(now) }) {
		return "a pod has only just restarted"
	}
	return Trouble(pods, failure)
}

// staticPodsDown takes static pods of one name on several nodes for one workload, as etcd's are.
func staticPodsDown(groups []*Group, now time.Time) (hazards []Hazard) {
	readyOn := map[Key][]string{}
	var down []*Group
	for _, g := range groups {
		p := g.Pods[0]
		if !p.Mirror {
			continue
		}
		if p.Ready() {
			readyOn[p.staticKey()] = append(readyOn[p.staticKey()], p.Node)
		}
		if !p.Ready() || p.justRestarted(now) {
			down = append(down, g)
		}
	}
	for _, g := range down {
		if nodes := readyOn[g.Pods[0].staticKey()]; len(nodes) > 0 {
			hazards = append(hazards, Hazard{Key: g.Key, State: fmt.Sprintf("not Ready (%s)", whyShort(g.Pods, "", now)), Nodes: nodes})
		}
	}
	return hazards
}

// staticKey is the same for a static pod's mirrors on every node.
func (p *Pod) staticKey() Key { return Key{p.Namespace, strings.TrimSuffix(p.Name, "-"+p.Node)} }
