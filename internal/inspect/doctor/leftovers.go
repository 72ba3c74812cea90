package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// longDown is more than a node takes to come back from any reboot or repair that somebody is waiting for.
const longDown = 24 * time.Hour

func (s *State) verdict(p *workload.Pod, o Options) policy.Verdict {
	return s.verdictUnder(s.policy, p, o)
}

func (s *State) verdictUnder(rule policy.Policy, p *workload.Pod, o Options) policy.Verdict {
	node := s.nodes[p.Node].Node
	return policy.Decide(&p.Pod.Pod, &node, rule, o.Now)
}

func stuckLeftovers(s *State, o Options) (findings []Finding) {
	overdue := map[string]int{}
	stranded := map[string]int{}
	hasAgent := map[string]bool{}
	for _, p := range s.pods {
		if !o.covers(p.Node) {
			continue
		}
		if p.Ready() && p.State.IsAgent {
			hasAgent[p.Node] = true
		}
		verdict := s.verdict(p, o)
		due := verdict.Action == policy.Delete
		going := p.Deleting && s.policy.Sweeps(&p.Pod.Pod)
		switch {
		case len(p.Finalizers) > 0 && (due || going):
			findings = append(findings, heldByFinalizer(p, o))
		case due:
			overdue[p.Node]++
		case verdict.Reason == policy.NodeNotReady && s.nodes[p.Node].downFor(o.Now) >= longDown:
			stranded[p.Node]++
		}
	}
	for node, count := range stranded {
		findings = append(findings, pileOnADownNode(s.nodes[node], count, o))
	}
	for node, count := range overdue {
		if !hasAgent[node] {
			findings = append(findings, unswept(node, count, o))
		}
	}
	return findings
}

func heldByFinalizer(p *workload.Pod, o Options) Finding {
	return podTarget(p).findingOn(p.Node, o, fmt.Sprintf("This leftover is held by the finalizer %s, which nodesweep never touches. "+
		"Repair the controller that owns it; removing it by hand skips that controller's cleanup.", strings.Join(p.Finalizers, ", ")))
}

func pileOnADownNode(n node, count int, o Options) Finding {
	return nodeTarget(n.Name).finding(o, fmt.Sprintf("It has been down for %s with %s, and no sweep takes a pod from a node that is not Ready. "+
		"They go once it is back. If it is gone for good, delete the Node, and Kubernetes removes all of its pods.",
		duration.HumanDuration(n.downFor(o.Now)), printable.Count(count, "leftover")))
}

func unswept(node string, count int, o Options) Finding {
	f := nodeTarget(node).finding(o, fmt.Sprintf(
		"It has %s overdue and no ready nodesweep agent. With deploy/cronjob, the next run takes them.", printable.Count(count, "leftover")))
	f.Command = o.sweep(node)
	return f
}

// blockedClaims finds a deletion that waits on terminated pods alone, some of which stay.
func blockedClaims(s *State, o Options) (findings []Finding) {
	for _, claim := range s.kinds[claims] {
		if claim.DeletionTimestamp == nil {
			continue
		}
		kept := s.keptUsersOf(claim, o)
		if len(kept) > 0 {
			findings = append(findings, claim.target().finding(o, fmt.Sprintf(
				"Its deletion waits on %s that nodesweep keeps: %s. Deleting those lets the claim go, and with it perhaps the volume's data.",
				printable.Count(len(kept), "terminated pod"), printable.Few(kept))))
		}
	}
	return findings
}

// keptUsersOf is empty if any pod that has not terminated uses the claim.
func (s *State) keptUsersOf(claim *object, o Options) (kept []string) {
	for _, p := range s.pods {
		uses := p.Namespace == claim.Namespace && slices.Contains(p.Claims, claim.Name)
		if !uses || p.Node == "" {
			continue
		}
		if !p.Terminated() {
			return nil
		}
		verdict := s.verdict(p, o)
		if verdict.Action != policy.Delete && !p.Deleting {
			kept = append(kept, fmt.Sprintf("%s (%s)", p.Name, verdict.Reason))
		}
	}
	return kept
}
