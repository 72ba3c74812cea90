package doctor

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// orphanedReplicaSets reports those that both readings agree on.
func orphanedReplicaSets(s *State, o Options) (findings []Finding) {
	running := map[string]int{}
	for _, p := range s.pods {
		if p.Live() {
			running[p.State.OwnerUID]++
		}
	}
	for uid, rs := range orphans(s.kinds) {
		if s.earlierOrphans[uid] != nil {
			findings = append(findings, orphaned(rs, running[uid], o))
		}
	}
	return findings
}

func orphaned(rs *object, running int, o Options) Finding {
	owner := rs.controller()
	how := "Its Deployment was deleted with --cascade=orphan, or released it"
	if owner != nil {
		how = fmt.Sprintf("Its Deployment %s (UID %s) is gone, and the garbage collector has not removed it", owner.Name, owner.UID)
	}
	f := rs.target().finding(o, fmt.Sprintf("%s. It still runs %s, and replaces any that you delete.", how, printable.Count(running, "pod")))
	mayBeServing := owner == nil && running > 0 // That is how a Deployment is replaced with no downtime.
	if !mayBeServing {
		f.Command = o.kubectl("delete", "-n", rs.Namespace, rs.target().object())
	}
	return f
}

// orphans matches owners by UID, since a Deployment is often made again under its old name.
func orphans(kinds map[resource][]*object) map[string]*object {
	exists := map[types.UID]bool{}
	for _, d := range kinds[deployments] {
		exists[d.UID] = true
	}
	found := map[string]*object{}
	for _, rs := range kinds[replicaSets] {
		ownerGone := rs.ofADeployment() && !exists[rs.controller().UID]
		// Only the Deployment controller writes a revision.
		released := rs.controller() == nil && rs.Annotations["deployment.kubernetes.io/revision"] != ""
		if rs.DeletionTimestamp == nil && (ownerGone || released) {
			found[string(rs.UID)] = rs
		}
	}
	return found
}
