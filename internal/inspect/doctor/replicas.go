package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// This file has the checks before a reboot that count pods.

func targetOf(key workload.Key) target {
	kind, name, _ := strings.Cut(key.Workload, "/")
	return target{kind: kind, namespace: key.Namespace, name: name}
}

func followWaits(name string) string {
	return fmt.Sprintf("nodesweep follow waits for it, unless it is given %s.", workload.IgnoreFlags(name))
}

func nodesDown(s *RebootState, o Options) (findings []Finding) {
	for _, h := range workload.NodesDown(s.nodes, s.leases, s.all, s.now) {
		if o.Node == "" || slices.Contains(h.Nodes, o.Node) {
			why := fmt.Sprintf("It is %s, so a reboot of another node would have two down at once. %s", h.State, followWaits(h.Name()))
			findings = append(findings, targetOf(h.Key).finding(o, why))
		}
	}
	return findings
}

func alreadyShort(s *RebootState, o Options) (findings []Finding) {
	for _, h := range workload.AlreadyShort(s.groups, s.budgets, s.now) {
		nodes := slices.DeleteFunc(h.Nodes, func(node string) bool { return !o.covers(node) })
		if len(nodes) == 0 {
			continue
		}
		why := fmt.Sprintf("It is %s, and a reboot of %s would take another Ready pod. %s", h.State, printable.Few(nodes), followWaits(h.Name()))
		findings = append(findings, targetOf(h.Key).findingOn(o.Node, o, why))
	}
	return findings
}

func allOnOneNode(s *RebootState, o Options) (findings []Finding) {
	for _, g := range s.groups {
		node := g.OnlyNode()
		if node == "" || !o.covers(node) || len(g.Pods) == 1 {
			continue
		}
		why := fmt.Sprintf("Of its %d pods, every Ready one is on this node, so a reboot leaves it with none. %s", len(g.Pods), advice.Spread(g.HasBudget))
		findings = append(findings, targetOf(g.Key).findingOn(node, o, why+s.refusalOfADrain(node)))
	}
	return findings
}

// singleReplicas are down in any reboot of their node.
func singleReplicas(s *RebootState, o Options) (names []string) {
	for _, g := range s.groups {
		node := g.OnlyNode()
		if node != "" && o.covers(node) && len(g.Pods) == 1 {
			names = append(names, g.String())
		}
	}
	return names
}

// refusalOfADrain is a sentence to follow the advice to drain, or empty.
func (s *RebootState) refusalOfADrain(node string) string {
	var names []string
	for _, b := range s.budgets {
		if b.RefusesADrainOf(node) {
			names = append(names, b.Key().String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf(" For now, evictions from this node are refused by %s.", printable.FewAnd(names))
}

func budgetsBroken(s *RebootState, o Options) (findings []Finding) {
	for _, b := range s.budgets {
		for _, node := range workload.ReadyNodes(b.Pods) {
			if b.BrokenByARebootOf(node) && o.covers(node) {
				why := fmt.Sprintf("It %s. A reboot asks no budget. %s", b.StateOn(node), s.howToKeep(b, node))
				findings = append(findings, targetOf(b.Key()).findingOn(node, o, why))
			}
		}
	}
	return findings
}

func (s *RebootState) howToKeep(b *workload.Budget, node string) string {
	waits := " " + followWaits(b.Key().String())
	switch {
	case !b.CanMoveFrom(node, s.nodes):
		return "No other node can take its pods, so no drain helps."
	case workload.SyncFailure(b.PodDisruptionBudget) != "":
		return "No drain can pass it until that is mended: leave a Job's pods out of its selector, or give it a whole number in minAvailable." + waits
	case b.RefusesADrainOf(node):
		return "It allows no eviction now. An operator may lift it once the node is cordoned. If none does, add a replica, or ask its owner for a looser budget." + waits
	}
	return "Drain first, which moves them within the budget." + s.refusalOfADrain(node) + waits
}

func notReplaced(s *RebootState, o Options) (findings []Finding) {
	whyNot := map[*workload.Pod]string{}
	for _, g := range s.groups {
		for _, p := range g.Pods {
			if g.NotReplaced() {
				whyNot[p] = "Its pod runs once, and it keeps no count of replicas, so it may not make another after a reboot. Let it finish first."
			}
		}
	}
	lastTry := map[string]bool{} // by the Job's UID
	for _, j := range s.jobs {
		lastTry[string(j.UID)] = j.Spec.BackoffLimit != nil && j.Status.Failed >= *j.Spec.BackoffLimit
	}

	for _, p := range s.pods {
		owner := target{kind: p.Owner.Kind, namespace: p.Namespace, name: p.OwnerName}
		switch {
		case p.Node == "" || !o.covers(p.Node) || p.Mirror:
			continue
		case p.Owner == policy.Owner{}:
			bare := target{kind: "Pod", namespace: p.Namespace, name: p.Name}
			findings = append(findings, bare.findingOn(p.Node, o, "It has no controller, so nothing starts it again after a shutdown or a drain."))
		case p.Owner == policy.Job() && lastTry[p.State.OwnerUID]:
			findings = append(findings, owner.findingOn(p.Node, o, "It is running with no retry left in its backoffLimit, so a reboot fails it. Let it finish first."))
		case whyNot[p.Pod] != "":
			findings = append(findings, owner.findingOn(p.Node, o, whyNot[p.Pod]))
		}
	}
	return findings
}
