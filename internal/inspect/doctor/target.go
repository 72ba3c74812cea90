package doctor

import (
	"fmt"
	"strings"
)

// target is the object that a finding is about.
type target struct {
	kind, namespace, name string
	workload              *object // nil unless it is one that was read
}

func (w *object) target() target {
	return target{kind: w.kind, namespace: w.Namespace, name: w.Name, workload: w}
}

func (p *pod) target() target { return target{kind: "Pod", namespace: p.Namespace, name: p.Name} }

func nodeTarget(name string) target { return target{kind: "Node", name: name} }

func (s *State) workloadsByUID() map[string]*object {
	byUID := map[string]*object{}
	for _, w := range s.workloads() {
		byUID[string(w.UID)] = w
	}
	return byUID
}

// topOwnerOf is the object that decides how a pod, and its successors, look.
func topOwnerOf(p *pod, owners map[string]*object) target {
	w := owners[p.ownerUID]
	if w == nil {
		return p.target()
	}
	if above := w.controller(); above != nil && owners[string(above.UID)] != nil {
		return owners[string(above.UID)].target()
	}
	return w.target()
}

func (t target) object() string { return strings.ToLower(t.kind) + "/" + t.name }

// finding has a command that only describes the object.
func (t target) finding(o Options, why string) Finding {
	f := Finding{Kind: t.kind, Namespace: t.namespace, Name: t.name, Why: why}
	if t.kind == "Node" {
		f.Node = t.name
	}
	if t.namespace == "" {
		f.Command = o.kubectl("describe", t.object())
	} else {
		f.Command = o.kubectl("describe", "-n", t.namespace, t.object())
	}
	return f
}

// findingOn is for what concerns one node.
func (t target) findingOn(node string, o Options, why string) Finding {
	f := t.finding(o, why)
	f.Node = node
	return f
}

// mayBeMarked is false of a StatefulSet, whose local storage may be its data, of a Job, and where another controller would undo it.
func (t target) mayBeMarked() bool {
	if t.workload == nil || t.workload.controller() != nil {
		return false
	}
	return t.kind != "StatefulSet" && t.kind != "Job"
}

// markSafeToEvict returns the patch of its template, and what else that does.
func (t target) markSafeToEvict(o Options) (command, effect string) {
	patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:"true"}}}}}`, safeToEvict)
	if t.kind == "CronJob" {
		patch = `{"spec":{"jobTemplate":` + patch + `}}`
	}
	switch {
	case t.workload.paused:
		effect = "The Deployment is paused, so the command does nothing until it is resumed, and then restarts its pods."
	case t.kind == "Deployment":
		effect = "The command restarts its pods."
	default:
		effect = "The command applies to its later pods only."
	}
	return o.kubectl("patch", "-n", t.namespace, t.object(), "--type=merge", "-p", patch), effect
}
