package doctor

import (
	"fmt"
	"slices"

	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// This file has the checks before a reboot that count pods. What has a pod on a node that is down belongs to that node's finding, and they pass it over.

func followWaits(names ...string) string {
	return fmt.Sprintf("While this holds, nodesweep follow waits, unless you give it %s.", workload.IgnoreFlags(names...))
}

// hazards are those that the reboot of a node which was asked about would make worse, each with only such nodes.
func (o Options) hazards(all []workload.Hazard) (hazards []workload.Hazard) {
	for _, h := range all {
		h.Nodes = slices.DeleteFunc(slices.Clone(h.Nodes), func(node string) bool { return !o.covers(node) })
		if len(h.Nodes) > 0 {
			hazards = append(hazards, h)
		}
	}
	return hazards
}

func nodesDown(s *RebootState, o Options) (findings []Finding) {
	all := o.hazards(slices.Concat(s.NodesDown(), s.AlreadyShort()))
	for _, h := range s.NodesDown() {
		concernsIt := o.Node == "" || slices.Contains(h.Nodes, o.Node)
		if concernsIt && len(h.DueTo) == 0 {
			findings = append(findings, nodeDown(h, aftermathOf(h, all), o))
		}
	}
	return findings
}

// aftermathOf names the hazards that are due to a node.
func aftermathOf(node workload.Hazard, all []workload.Hazard) (names []string) {
	_, name := node.Split()
	for _, h := range all {
		if slices.Contains(h.DueTo, name) {
			names = appendNew(names, h.Name())
		}
	}
	return names
}

func nodeDown(h workload.Hazard, aftermath []string, o Options) Finding {
	why := fmt.Sprintf("It is %s, so a reboot of another node would have two down at once. ", h.State)
	if len(aftermath) > 0 {
		why += fmt.Sprintf("While it is down, these lack Ready pods: %s. nodesweep follow waits for them too. ", printable.Few(aftermath))
	}
	f := targetOf(h.Key).finding(o, why+fmt.Sprintf("To reboot another node anyway, give follow %s.", workload.IgnoreFlags(h.Name())))
	if h.Key == workload.UnnamedServer() {
		f.Command = o.kubectl("describe", "leases", "-n", h.Namespace, "-l", workload.ServerLeases)
	}
	return f
}

func alreadyShort(s *RebootState, o Options) (findings []Finding) {
	for _, h := range o.hazards(s.AlreadyShort()) {
		if len(h.DueTo) > 0 {
			continue
		}
		why := fmt.Sprintf("It is %s, and a reboot of %s would take another Ready pod. %s", h.State, printable.Few(h.Nodes), followWaits(h.Name()))
		findings = append(findings, targetOf(h.Key).findingOn(o.Node, o, why))
	}
	return findings
}

func allOnOneNode(s *RebootState, o Options) (findings []Finding) {
	onDownNodes := s.OnDownNodes()
	for _, g := range s.Groups {
		node := g.HuddledOn()
		if node == "" || !o.covers(node) || len(onDownNodes[g.Key]) > 0 {
			continue
		}
		why := fmt.Sprintf("Of its %d pods, every Ready one is on this node, so a reboot leaves it with none. %s", len(g.Pods), advice.Spread(g.HasBudget))
		findings = append(findings, targetOf(g.Key).findingOn(node, o, why, s.refusalOfADrain(node)))
	}
	return findings
}

// singleReplicas are down in any reboot of their node.
func singleReplicas(s *RebootState, o Options) (names []string) {
	for _, g := range s.Groups {
		if node := g.SingleReplicaOn(); node != "" && o.covers(node) {
			names = append(names, g.String())
		}
	}
	return names
}

// refusalOfADrain is a sentence to follow the advice to drain, or empty.
func (s *RebootState) refusalOfADrain(node string) string {
	if _, isKnown := s.refusals[node]; !isKnown {
		s.refusals[node] = s.wordRefusal(node)
	}
	return s.refusals[node]
}

func (s *RebootState) wordRefusal(node string) string {
	var names []string
	for _, obstacle := range s.ObstaclesToADrainOf(node) {
		names = append(names, obstacle.Budget.Key().String())
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("For now, no drain of this node would get past %s.", printable.FewAnd(names))
}

func budgetsBroken(s *RebootState, o Options) (findings []Finding) {
	onDownNodes := s.OnDownNodes()
	for _, b := range s.Budgets {
		if len(onDownNodes[b.Key()]) > 0 {
			continue
		}
		for _, node := range workload.ReadyNodes(b.Pods) {
			if b.BrokenByARebootOf(node) && o.covers(node) {
				findings = append(findings, targetOf(b.Key()).findingOn(node, o, s.howToKeep(b, node)...))
			}
		}
	}
	return findings
}

// howToKeep takes the gate's own cases, in its order.
func (s *RebootState) howToKeep(b *workload.Budget, node string) []string {
	state := fmt.Sprintf("It %s.", b.StateOn(node))
	const broken = "A reboot stops them all, whatever the budget says."
	waits := followWaits(b.Key().String())
	obstacle := s.WhyNoDrainPasses(b, node)
	switch {
	case !s.OthersTakePods(node):
		return []string{state, broken, "No other node takes pods, so no drain helps."}
	case !b.NeedsADrainOf(node):
		return []string{state, broken, "That counts a DaemonSet's pod, which no drain moves."}
	case b.SyncFailure() != "":
		const mend = "No drain can pass it until that is mended: leave a Job's or a DaemonSet's pods out of its selector, or give it a whole number in minAvailable."
		return []string{state, broken, mend, waits}
	case obstacle != "" && b.Allows() == 0:
		return []string{state, broken, "It allows no eviction now, so it would stop a drain. Add a replica, or ask its owner for a looser budget.", waits}
	case obstacle != "":
		return []string{fmt.Sprintf("It %s.", obstacle), broken, waits}
	case b.Allows() == 0:
		const try = "It allows no eviction now, but the controller that manages it may lift it during a drain. Drain first."
		return []string{state, broken, try, s.refusalOfADrain(node), waits}
	}
	return []string{state, broken, "Drain first, which moves them within the budget.", s.refusalOfADrain(node), waits}
}
