package doctor

import (
	"fmt"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// orphanedReplicaSets reports those that both readings agree on.
func orphanedReplicaSets(s *State, o Options) (findings []Finding) {
	running := map[string]int{}
	for _, p := range s.pods {
		if !p.Terminated() && !p.Deleting {
			running[p.ownerUID]++
		}
	}
	before := s.first.orphans()
	for uid, rs := range s.second.orphans() {
		if _, twice := before[uid]; !twice {
			continue
		}
		why := "Its Deployment was deleted with --cascade=orphan, or released it"
		if owner := rs.controller(); owner != nil {
			why = fmt.Sprintf("Its Deployment %s (UID %s) is gone, and the garbage collector has not removed it", owner.Name, owner.UID)
		}
		findings = append(findings, Finding{
			Kind: "ReplicaSet", Namespace: rs.Namespace, Name: rs.Name,
			Why:     fmt.Sprintf("%s. It still runs %s, and replaces any that you delete.", why, printable.Count(running[uid], "pod")),
			Command: o.kubectl("delete", "-n", rs.Namespace, "replicaset/"+rs.Name),
		})
	}
	return findings
}

// orphans matches owners by UID, since a Deployment is often made again under its old name.
func (w ownership) orphans() map[string]meta {
	exists := map[string]bool{}
	for _, d := range w.deployments {
		exists[d.Metadata.UID] = true
	}
	orphans := map[string]meta{}
	for _, rs := range w.replicaSets {
		m := rs.Metadata
		ownerGone := m.controlledBy("apps/v1", "Deployment") && !exists[string(m.controller().UID)]
		// Only the Deployment controller writes a revision.
		released := m.controller() == nil && m.Annotations.Revision != ""
		if m.DeletionTimestamp == nil && (ownerGone || released) {
			orphans[m.UID] = m
		}
	}
	return orphans
}
