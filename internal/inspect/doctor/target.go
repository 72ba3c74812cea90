package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// target is the object to change so that a pod, and its successors, may be evicted.
type target struct{ kind, namespace, name string }

func (s *State) workloadsByUID() map[string]meta {
	byUID := map[string]meta{}
	for _, w := range slices.Concat(s.first.replicaSets, s.jobs) {
		byUID[w.Metadata.UID] = w.Metadata
	}
	for uid := range s.second.orphans() {
		delete(byUID, uid) // There is no Deployment to patch.
	}
	return byUID
}

func targetOf(p *pod, owners map[string]meta) target {
	switch owner := owners[p.ownerUID]; {
	case owner.controlledBy("apps/v1", "Deployment") || owner.controlledBy("batch/v1", "CronJob"):
		return target{owner.controller().Kind, p.Namespace, owner.controller().Name}
	case p.Owner.Group == "apps" || p.Owner == policy.Owner{Kind: "ReplicationController"}:
		return target{p.Owner.Kind, p.Namespace, p.OwnerName}
	}
	// A Job's template cannot be changed, and an operator's is not known here.
	return target{"Pod", p.Namespace, p.Name}
}

// markSafeToEvict patches the template, and annotates the pods too where that does not replace them.
func (t target) markSafeToEvict(pods []string, o Options) string {
	patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:"true"}}}}}`, safeToEvict)
	if t.kind == "CronJob" {
		patch = `{"spec":{"jobTemplate":` + patch + `}}`
	}
	var steps []string
	if t.kind != "Pod" {
		steps = append(steps, o.kubectl("patch", "-n", t.namespace, strings.ToLower(t.kind)+"/"+t.name, "--type=merge", "-p", patch))
	}
	if t.kind != "Deployment" && t.kind != "StatefulSet" {
		steps = append(steps, o.kubectl(slices.Concat([]string{"annotate", "-n", t.namespace, "--overwrite", "pod"}, pods, []string{safeToEvict + "=true"})...))
	}
	return strings.Join(steps, " && ")
}
