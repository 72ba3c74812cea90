package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

func stuckLeftovers(s *State, o Options) (findings []Finding) {
	overdue, hasAgent := map[string]int{}, map[string]bool{}
	for _, p := range s.pods {
		if o.Node != "" && p.Node != o.Node {
			continue
		}
		if p.ready && p.Owner.Kind == "DaemonSet" && p.labels["app.kubernetes.io/name"] == "nodesweep" {
			hasAgent[p.Node] = true
		}
		node := s.nodes[p.Node].Node
		switch due := policy.Decide(p.Pod, &node, s.policy, o.Now).Action == policy.Delete; {
		case len(p.finalizers) > 0 && (due || p.Deleting && s.policy.Sweeps(p.Pod)):
			findings = append(findings, heldByFinalizer(p, o))
		case due:
			overdue[p.Node]++
		}
	}
	flags := slices.Concat(o.ClusterFlags, o.PolicyFlags)
	if s.installed {
		flags = append(flags, "--installed")
	}
	for node, count := range overdue {
		if !hasAgent[node] {
			findings = append(findings, Finding{
				Kind: "Node", Name: node, Node: node,
				Why: fmt.Sprintf("It has %s overdue and no ready nodesweep agent. With deploy/cronjob, the next run takes them.",
					printable.Count(count, "leftover")),
				Command: command(slices.Concat([]string{"nodesweep", "sweep", "--node", node}, flags)),
			})
		}
	}
	return findings
}

func heldByFinalizer(p *pod, o Options) Finding {
	return Finding{
		Kind: "Pod", Namespace: p.Namespace, Name: p.Name, Node: p.Node,
		Why: fmt.Sprintf("This leftover is held by the finalizer %s, which nodesweep never touches. "+
			"Repair the controller that owns it; removing it by hand skips that controller's cleanup.", strings.Join(p.finalizers, ", ")),
		Command: o.kubectl("describe", "-n", p.Namespace, "pod/"+p.Name),
	}
}

// blockedClaims finds a deletion that waits on terminated pods alone, some of which stay.
func blockedClaims(s *State, o Options) (findings []Finding) {
	users := map[[2]string][]*pod{}
	for _, p := range s.pods {
		for _, claim := range p.claims {
			if key := [2]string{p.Namespace, claim}; p.Node != "" {
				users[key] = append(users[key], p)
			}
		}
	}
	for _, claim := range s.kinds[claims] {
		m := claim.Metadata
		pods := users[[2]string{m.Namespace, m.Name}]
		if m.DeletionTimestamp == nil || slices.ContainsFunc(pods, func(p *pod) bool { return !p.Terminated() }) {
			continue
		}
		var kept []string
		for _, p := range pods {
			if v := policy.Decide(p.Pod, new(s.nodes[p.Node].Node), s.policy, o.Now); v.Action != policy.Delete && !p.Deleting {
				kept = append(kept, fmt.Sprintf("%s (%s)", p.Name, v.Reason))
			}
		}
		if len(kept) > 0 {
			findings = append(findings, Finding{
				Kind: "PersistentVolumeClaim", Namespace: m.Namespace, Name: m.Name,
				Why: fmt.Sprintf("Its deletion waits on %s that nodesweep keeps: %s. Deleting those lets the claim go, and with it perhaps the volume's data.",
					printable.Count(len(kept), "terminated pod"), printable.Few(kept)),
				Command: o.kubectl("describe", "-n", m.Namespace, "persistentvolumeclaim/"+m.Name),
			})
		}
	}
	return findings
}
