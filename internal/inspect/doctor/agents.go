package doctor

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// deadAgents gives one finding for each cause. An agent that is only starting is none, nor is one on a node that is down.
func deadAgents(s *State, o Options) (findings []Finding) {
	in := s.install
	if in == nil {
		return nil
	}
	describe := func(object string) string { return o.kubectl("describe", "-n", in.Namespace, object) }
	if err := s.errs[installedConfig]; errors.As(err, new(install.RejectedError)) {
		name, _ := in.ConfigMap()
		findings = append(findings, Finding{
			Kind: "ConfigMap", Namespace: in.Namespace, Name: name, Command: describe("configmap/" + name),
			Why: fmt.Sprintf("A running agent rejects it, and keeps its last good one only until it restarts. %v", err),
		})
	}
	nodesOf := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		n := s.nodes[name]
		young := o.Now.Sub(n.ReadySince) < startTime
		if p := n.agent.Pod; p != nil {
			young = o.Now.Sub(p.CreationTimestamp.Time) < startTime && (n.agent.Word == install.Starting || n.agent.Word == install.Unready)
		}
		switch {
		case in.Kind != "DaemonSet" || !n.agent.Down() || n.agent.Word == install.NodeDown || young || o.Node != "" && name != o.Node:
		case n.agent.Word == install.Backoff:
			findings = append(findings, Finding{
				Kind: "Pod", Namespace: in.Namespace, Name: n.agent.Pod.Name, Node: name,
				Why:     "This agent has Failed, and the DaemonSet waits up to 15 minutes to replace it. Deleting it ends the wait.",
				Command: o.kubectl("delete", "-n", in.Namespace, "pod/"+n.agent.Pod.Name),
			})
		default:
			nodesOf[n.agent.String()] = append(nodesOf[n.agent.String()], name)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(nodesOf)) {
		findings = append(findings, Finding{
			Kind: in.Kind, Namespace: in.Namespace, Name: in.Name, Command: describe("daemonset/" + in.Name),
			Why: fmt.Sprintf("It has no ready agent on %s (%s): %s", printable.Count(len(nodesOf[cause]), "node"), printable.Few(nodesOf[cause]), cause),
		})
	}
	return findings
}
