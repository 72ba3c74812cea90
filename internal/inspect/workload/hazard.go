package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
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
	return h.Key.String()
}

// NodesDown are those that are not Ready, except for the one that is to be rebooted.
func NodesDown(nodes []*corev1.Node, except string) (hazards []Hazard) {
	for _, n := range nodes {
		if n.Name != except && !policy.NewNode(n).Ready {
			hazards = append(hazards, Hazard{Key: Key{Workload: "Node/" + n.Name}, State: "not Ready"})
		}
	}
	slices.SortFunc(hazards, func(a, b Hazard) int { return a.Compare(b.Key) })
	return hazards
}

// AlreadyShort are the workloads and budgets that have fewer Ready pods than they want. It takes the groups with their wishes.
func AlreadyShort(groups []*Group, budgets []*Budget, now time.Time) (hazards []Hazard) {
	shortWith := map[*Pod]Key{}
	for _, g := range groups {
		if g.Pods[0].OfNode() || g.NotReplaced() {
			continue
		}
		if h, isShort := shortage(g.Key, g.Pods, g.Wants(), now); isShort {
			hazards = append(hazards, h)
			for _, p := range g.Pods {
				shortWith[p] = g.Key
			}
		}
	}
	for _, b := range budgets {
		h, isShort := shortage(b.Key(), b.Pods, b.Wants(), now)
		if isShort && !allOfOneWorkload(b.Pods, shortWith) {
			hazards = append(hazards, h)
		}
	}
	return append(hazards, staticPodsDown(groups, now)...)
}

// allOfOneWorkload is true of a budget that would only say again what its workload has.
func allOfOneWorkload(pods []*Pod, shortWith map[*Pod]Key) bool {
	first, found := shortWith[pods[0]]
	return found && !slices.ContainsFunc(pods, func(p *Pod) bool { return shortWith[p] != first })
}

// shortage is false too of what has no Ready pod left to lose.
func shortage(key Key, pods []*Pod, wants int, now time.Time) (_ Hazard, isShort bool) {
	var nodes []string
	for _, p := range pods {
		if p.isSteady(now) {
			nodes = append(nodes, p.Node)
		}
	}
	ready := len(nodes)
	if ready == 0 || ready >= wants {
		return Hazard{}, false
	}
	slices.Sort(nodes)
	state := fmt.Sprintf("%d of %d Ready (%s)", ready, wants, unsteadiness(pods, now))
	return Hazard{Key: key, State: state, Nodes: slices.Compact(nodes)}, true
}

// isSteady is Ready, and not just now after a restart.
func (p *Pod) isSteady(now time.Time) bool {
	justNow := now.Sub(time.Unix(p.ReadySince(), 0)).Abs() < Steady
	if p.Restarted && justNow {
		return false
	}
	return p.Ready()
}

func unsteadiness(pods []*Pod, now time.Time) string {
	if slices.ContainsFunc(pods, func(p *Pod) bool { return p.Ready() && !p.isSteady(now) }) {
		return "a pod has only just restarted"
	}
	return Trouble(pods)
}

// staticPodsDown takes static pods of one name on several nodes for one workload, as etcd's are.
func staticPodsDown(groups []*Group, now time.Time) (hazards []Hazard) {
	peersOf := func(p *Pod) Key { return Key{p.Namespace, strings.TrimSuffix(p.Name, "-"+p.Node)} }
	readyOn := map[Key][]string{}
	var down []*Group
	for _, g := range groups {
		p := g.Pods[0]
		switch {
		case !p.Mirror:
			continue
		case p.isSteady(now):
			readyOn[peersOf(p)] = append(readyOn[peersOf(p)], p.Node)
		default:
			down = append(down, g)
		}
	}
	for _, g := range down {
		if nodes := readyOn[peersOf(g.Pods[0])]; len(nodes) > 0 {
			hazards = append(hazards, Hazard{Key: g.Key, State: fmt.Sprintf("not Ready (%s)", unsteadiness(g.Pods, now)), Nodes: nodes})
		}
	}
	return hazards
}
