package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// target is the object that a finding is about.
type target struct {
	kind, namespace, name string
	workload              *object // nil unless it is a workload that was read
}

func (w *object) target() target {
	return target{kind: w.kind, namespace: w.Namespace, name: w.Name, workload: w}
}

func podTarget(p *workload.Pod) target {
	return target{kind: "Pod", namespace: p.Namespace, name: p.Name}
}

func nodeTarget(name string) target { return target{kind: "Node", name: name} }

func targetOf(key workload.Key) target {
	kind, name := key.Split()
	return target{kind: kind, namespace: key.Namespace, name: name}
}

// owners are the workloads that were read.
type owners struct {
	byKey   map[workload.Key]*object
	lineage workload.Lineage
}

func (s *State) owners() owners {
	all := owners{byKey: map[workload.Key]*object{}, lineage: workload.Lineage{}}
	for _, w := range s.workloads() {
		all.byKey[w.key()] = w
	}
	for _, w := range slices.Concat(s.kinds[replicaSets], s.kinds[jobs]) {
		all.lineage[w.key()] = nil
		if above := w.controller(); above != nil && all.has(w.Namespace, above.Kind+"/"+above.Name, string(above.UID)) {
			all.lineage[w.key()] = above
		}
	}
	return all
}

// has goes by UID too, since a workload is often made again under its old name.
func (all owners) has(namespace, name, uid string) bool {
	w := all.byKey[workload.Key{Namespace: namespace, Workload: name}]
	return w != nil && string(w.UID) == uid
}

// ownerOf is the object that decides how a pod, and its successors, look. That is the pod itself unless its controller was read.
func (all owners) ownerOf(p *workload.Pod) target {
	pod := &p.State.Identity
	if !all.has(p.Namespace, workload.ControllerOf(pod).Workload, pod.OwnerUID) {
		return podTarget(p)
	}
	return all.byKey[workload.Of(pod, all.lineage).Key].target()
}

func (t target) object() string { return strings.ToLower(t.kind) + "/" + t.name }

// finding has a command that only describes the object.
func (t target) finding(o Options, why ...string) Finding {
	f := Finding{Kind: t.kind, Namespace: t.namespace, Name: t.name}.saying(why...)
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
func (t target) findingOn(node string, o Options, why ...string) Finding {
	f := t.finding(o, why...)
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
	patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:"true"}}}}}`, workload.SafeToEvict)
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
