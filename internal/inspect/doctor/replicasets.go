package doctor

import (
	"fmt"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// orphanedReplicaSets reports those that both readings agree on.
func orphanedReplicaSets(s *State, o Options) (findings []Finding) {
	running := map[string]int{}
	for _, p := range s.pods {
		if p.live() {
			running[p.ownerUID]++
		}
	}
	for uid, rs := range orphans(s.kinds) {
		if s.earlierOrphans[uid] == nil {
			continue
		}
		m := rs.Metadata
		why, verb := "Its Deployment was deleted with --cascade=orphan, or released it", "delete"
		if owner := m.controller(); owner != nil {
			why = fmt.Sprintf("Its Deployment %s (UID %s) is gone, and the garbage collector has not removed it", owner.Name, owner.UID)
		} else if running[uid] > 0 { // That is how a Deployment is replaced with no downtime.
			verb = "describe"
		}
		findings = append(findings, Finding{
			Kind: "ReplicaSet", Namespace: m.Namespace, Name: m.Name,
			Why:     fmt.Sprintf("%s. It still runs %s, and replaces any that you delete.", why, printable.Count(running[uid], "pod")),
			Command: o.kubectl(verb, "-n", m.Namespace, "replicaset/"+m.Name),
		})
	}
	return findings
}

// orphans matches owners by UID, since a Deployment is often made again under its old name.
func orphans(kinds map[resource][]*workload) map[string]*workload {
	exists := map[string]bool{}
	for _, d := range kinds[deployments] {
		exists[d.Metadata.UID] = true
	}
	found := map[string]*workload{}
	for _, rs := range kinds[replicaSets] {
		m := rs.Metadata
		ownerGone := m.controlledBy("apps/v1", "Deployment") && !exists[string(m.controller().UID)]
		// Only the Deployment controller writes a revision.
		released := m.controller() == nil && m.Annotations["deployment.kubernetes.io/revision"] != ""
		if m.DeletionTimestamp == nil && (ownerGone || released) {
			found[m.UID] = rs
		}
	}
	return found
}
