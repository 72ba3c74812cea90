package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file is the API server's deletes, and the controllers.

// remove takes a pod off the server.
func (w *world) remove(p *pod) {
	if p.gone || !w.apiUp {
		return
	}
	w.log("%s is gone", p.uid)
	p.gone = true
	p.version++
	p.deletedAt, p.deletionGrace = w.now, 0
	w.pods = slices.DeleteFunc(w.pods, func(other *pod) bool { return other == p })
	w.agent.hearOfRemoval(p)
	if p.kind == "StatefulSet" || p.kind == "DaemonSet" {
		w.replace(p.spec)
	}
}

// delete begins a graceful deletion. The reason is an eviction's, or empty.
func (w *world) delete(p *pod, grace int64, reason string) {
	if p.gone || p.deletedAt != 0 || !w.apiUp {
		return
	}
	if p.stored.terminated() {
		w.remove(p)
		return
	}
	w.log("%s is deleted with %d s, %s", p.uid, grace, reason)
	p.deletedAt, p.deletionGrace, p.evictedBy = w.now, grace, reason
	w.truth.deleted(w, p)
	w.publish(p)
	if p.kind == "ReplicaSet" {
		w.replace(p.spec)
	}
	if w.kubeletUp {
		w.stop(p, grace, false)
	}
}

// afterEnd is what the controllers do once a pod's end has been posted.
func (w *world) afterEnd(p *pod) {
	switch {
	case p.deletedAt != 0 || p.kind == "StatefulSet" || p.kind == "DaemonSet":
		w.after(0, func() { w.remove(p) })
	case p.kind == "ReplicaSet" && !p.replaced:
		p.replaced = true
		w.replace(p.spec)
	}
}

// replace makes a workload's next pod. A ReplicaSet's may go to another node, and the others wait for this one.
func (w *world) replace(s spec) {
	if s.name == "refused" {
		return
	}
	created := w.now // It waits unscheduled until the node takes it.
	if s.kind == "ReplicaSet" && w.chance(50) {
		w.after(w.between(2, 40), func() { w.truth.startElsewhere(w, s, created) })
		return
	}
	var try func()
	try = func() {
		schedulable := !w.cordoned || s.kind == "DaemonSet"
		switch {
		case !w.apiUp || !w.kubeletUp || !w.registered || w.shuttingDown || !schedulable:
			w.after(3, try)
		case s.isAgent:
			w.bind(s, w.agentDelay())
		default:
			w.bindCreatedAt(s, w.between(1, 4), created)
		}
	}
	w.after(1, try)
}

// watchSilence is the node controller, while the machine is off.
func (w *world) watchSilence() {
	boot := w.boot
	whileOff := func(seconds int64, do func()) {
		w.after(seconds, func() {
			if w.boot == boot && w.apiUp {
				do()
			}
		})
	}
	whileOff(50, func() {
		w.setReady(corev1.ConditionUnknown, "Kubelet stopped posting node status.", metav1.Unix(w.now, 0))
		for _, p := range w.pods {
			if p.stored.ready {
				p.stored.ready, p.stored.readySince = false, w.now
				w.publish(p)
			}
		}
	})
	whileOff(350, func() {
		for _, p := range slices.Clone(w.pods) {
			if p.kind != "DaemonSet" {
				w.delete(p, p.grace, "DeletionByTaintManager")
			}
		}
	})
}
