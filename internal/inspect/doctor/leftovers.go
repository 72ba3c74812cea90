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
		// What would the rule say, had nobody asked for this pod's deletion yet?
		undeleted, node := *p.Pod, s.nodes[p.Node].Node
		undeleted.Deleting = false
		switch action := policy.Decide(&undeleted, &node, o.Policy, o.Now).Action; {
		case len(p.finalizers) > 0 && (action == policy.Delete || action == policy.Wait && p.Deleting):
			findings = append(findings, heldByFinalizer(p, o))
		case action == policy.Delete && !p.Deleting:
			overdue[p.Node]++
		}
	}
	for node, count := range overdue {
		if !hasAgent[node] {
			findings = append(findings, Finding{
				Kind: "Node", Name: node, Node: node,
				Why: fmt.Sprintf("It has %s overdue and no ready nodesweep agent. With deploy/cronjob, the next run takes them.",
					printable.Count(count, "leftover")),
				Command: command(slices.Concat([]string{"nodesweep", "sweep", "--node", node}, o.ClusterFlags, o.PolicyFlags)),
			})
		}
	}
	return findings
}

func heldByFinalizer(p *pod, o Options) Finding {
	// The test makes the patch fail on a replacement that has the same name.
	patch := fmt.Sprintf(`[{"op":"test","path":"/metadata/uid","value":%q},{"op":"remove","path":"/metadata/finalizers"}]`, p.UID)
	return Finding{
		Kind: "Pod", Namespace: p.Namespace, Name: p.Name, Node: p.Node,
		Why: fmt.Sprintf("This leftover is held by the finalizer %s, which nodesweep never touches. "+
			"Repair the controller that owns it; removing it skips that controller's cleanup.", strings.Join(p.finalizers, ", ")),
		Command: o.kubectl("patch", "-n", p.Namespace, "pod/"+p.Name, "--type=json", "-p", patch),
	}
}
