package doctor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// deadAgents gives one finding for each cause.
func deadAgents(s *State, o Options) []Finding {
	in := s.install
	findings := rejectedConfig(s, o)
	if !in.HasAgents() {
		return findings
	}
	nodesOf := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		n := s.nodes[name]
		switch {
		case !o.covers(name) || !n.lacksItsAgent(o.Now):
			continue
		case n.agent.Word == install.Backoff:
			findings = append(findings, agentInBackoff(n, o))
		case n.agent.Word == install.Refused:
			findings = append(findings, agentRefused(n, o))
		default:
			cause := n.agent.String()
			nodesOf[cause] = append(nodesOf[cause], name)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(nodesOf)) {
		names := nodesOf[cause]
		why := fmt.Sprintf("It has no ready agent on %s (%s): %s", printable.Count(len(names), "node"), printable.Few(names), cause)
		findings = append(findings, target{kind: in.Kind, namespace: in.Namespace, name: in.Name}.finding(o, why))
	}
	return findings
}

func rejectedConfig(s *State, o Options) []Finding {
	err, rejected := errors.AsType[install.RejectedError](s.errs[installedConfig])
	if !rejected {
		return nil
	}
	name, _ := s.install.ConfigMap()
	why := fmt.Sprintf("The agents reject this config. Each uses its last good config until it restarts, and then fails to start. %v", err)
	return []Finding{target{kind: "ConfigMap", namespace: s.install.Namespace, name: name}.finding(o, why)}
}

// lacksItsAgent is false of a node that is down, and of a node whose agent is only starting.
func (n node) lacksItsAgent(now time.Time) bool {
	if !n.agent.Down() || n.agent.Word == install.NodeDown {
		return false
	}
	if n.agent.Pod == nil {
		return now.Sub(n.ReadySince) >= startTime || n.agent.Word == install.NoPod
	}
	starting := n.agent.Word == install.Starting || n.agent.Word == install.Unready
	return !starting || now.Sub(n.agent.Pod.CreationTimestamp.Time) >= startTime
}

func agentInBackoff(n node, o Options) Finding {
	pod := target{kind: "Pod", namespace: n.agent.Pod.Namespace, name: n.agent.Pod.Name}
	f := pod.findingOn(n.Name, o, "This agent has Failed, and the DaemonSet waits up to 15 minutes to replace it. Deleting it ends the wait.")
	f.Command = o.kubectl("delete", "-n", pod.namespace, pod.object())
	return f
}

func agentRefused(n node, o Options) Finding {
	why := fmt.Sprintf("Its kubelet refuses the agent, and would refuse a new one: %s. Until that is mended, the command sweeps this node from here.", install.Refusal(n.agent.Pod))
	f := nodeTarget(n.Name).finding(o, why)
	f.Command = o.sweep(n.Name)
	return f
}
