package doctor

import (
	"fmt"
	"strings"
)

// target is the object that decides how a pod, and its successors, look.
type target struct {
	kind, namespace, name string
	workload              *workload // nil unless it is one that was read
}

func (s *State) workloadsByUID() map[string]*workload {
	byUID := map[string]*workload{}
	for _, w := range s.workloads() {
		byUID[w.Metadata.UID] = w
	}
	return byUID
}

func targetOf(p *pod, owners map[string]*workload) target {
	w := owners[p.ownerUID]
	if w == nil {
		return target{kind: "Pod", namespace: p.Namespace, name: p.Name}
	}
	if above := w.Metadata.controller(); above != nil && owners[string(above.UID)] != nil {
		w = owners[string(above.UID)]
	}
	return target{w.kind, p.Namespace, w.Metadata.Name, w}
}

func (t target) object() string { return strings.ToLower(t.kind) + "/" + t.name }

func (t target) describe(o Options) string {
	return o.kubectl("describe", "-n", t.namespace, t.object())
}

// markSafeToEvict returns the patch of a template, and what else that does. There is none for a StatefulSet,
// whose local storage may be its data, nor for a Job, nor where another controller would fight it.
func (t target) markSafeToEvict(o Options) (command, effect string) {
	patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:"true"}}}}}`, safeToEvict)
	switch {
	case t.workload == nil || t.workload.Metadata.controller() != nil || t.kind == "StatefulSet" || t.kind == "Job":
		return "", ""
	case t.kind == "Deployment" && t.workload.Spec.Paused:
		effect = "The Deployment is paused, so the command does nothing until it is resumed, and then restarts its pods."
	case t.kind == "Deployment":
		effect = "The command restarts its pods."
	case t.kind == "CronJob":
		patch = `{"spec":{"jobTemplate":` + patch + `}}`
		fallthrough
	default:
		effect = "The command applies to its later pods only."
	}
	return o.kubectl("patch", "-n", t.namespace, t.object(), "--type=merge", "-p", patch), effect
}
