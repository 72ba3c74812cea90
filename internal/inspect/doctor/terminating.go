package doctor

import (
	"fmt"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// stuckTerminating finds the pods that wait for a dead node's kubelet. A StatefulSet's holds its name, so each gets a finding of its own.
func stuckTerminating(s *State, o Options) (findings []Finding) {
	others := map[string][]string{}
	for _, p := range s.pods {
		node, exists := s.nodes[p.Node]
		onADeadNode := exists && !node.Ready
		goneBy := time.Unix(p.State.DeletedAt+p.State.DeletionGrace, 0)
		overdue := p.Deleting && !p.Terminated() && o.Now.After(goneBy)
		switch {
		case !onADeadNode || !overdue || !o.covers(p.Node):
			continue
		case p.Owner.Kind == "StatefulSet":
			why := "It stays Terminating, since its node is not Ready and only that node's kubelet can confirm that it has stopped. " +
				"Its StatefulSet makes no replacement until then, so that two never run at once. "
			findings = append(findings, podTarget(p).findingOn(p.Node, o, why+howToFree(p.Node, o)))
		default:
			others[p.Node] = append(others[p.Node], p.Namespace+"/"+p.Name)
		}
	}
	for node, names := range others {
		why := fmt.Sprintf("It is not Ready, so its kubelet cannot confirm the end of %s: %s. ", printable.Count(len(names), "Terminating pod"), printable.Few(names))
		findings = append(findings, nodeTarget(node).finding(o, why+howToFree(node, o)))
	}
	return findings
}

// howToFree is not the finding's command, which must be safe to run unread.
func howToFree(node string, o Options) string {
	taint := o.kubectl("taint", "node", node, "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
	return "Once you know that the machine is off, and not just cut off, this frees its pods and their volumes: " + taint + ". Take the taint off when the node is back."
}
