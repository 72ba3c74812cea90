package simulation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file is the API server's deletes, and the controllers.

// remove takes a pod off the server.
func (m *machine) remove(p *pod) {
	if p.gone || !m.apiUp {
		return
	}
	m.log("%s is gone", p.uid)
	p.gone = true
	p.version++
	p.deletedAt, p.deletionGrace = m.now, 0
	m.pods = slices.DeleteFunc(m.pods, func(other *pod) bool { return other == p })
	m.agent.hearOfRemoval(p)
	if p.kind == "StatefulSet" || p.kind == "DaemonSet" {
		m.replace(p.spec)
	}
}

// delete begins a graceful deletion. The reason is an eviction's, or empty.
func (m *machine) delete(p *pod, grace int64, reason string) {
	if p.gone || p.deletedAt != 0 || !m.apiUp {
		return
	}
	if p.stored.terminated() {
		m.remove(p)
		return
	}
	m.log("%s is deleted with %d s, %s", p.uid, grace, reason)
	p.deletedAt, p.deletionGrace, p.evictedBy = m.now, grace, reason
	m.truth.deleted(m, p)
	m.publish(p)
	if p.kind == "ReplicaSet" {
		m.replace(p.spec)
	}
	if m.kubeletUp {
		m.stop(p, grace, false)
	}
}

// afterEnd is what the controllers do once a pod's end has been posted.
func (m *machine) afterEnd(p *pod) {
	switch {
	case p.deletedAt != 0 || p.kind == "StatefulSet" || p.kind == "DaemonSet":
		m.after(0, func() { m.remove(p) })
	case p.kind == "ReplicaSet" && !p.replaced:
		p.replaced = true
		m.replace(p.spec)
	}
}

// workload is what a controller keeps up.
type workload struct {
	spec
	replicas     int
	scaledDownAt int64
}

func (s *spec) key() string { return s.kind + "/" + s.name }

// podsOf are those that its controller counts. A StatefulSet makes no pod until the last has gone.
func (c *cluster) podsOf(w *workload) (pods []*pod) {
	for _, m := range c.machines {
		for _, p := range m.pods {
			isOver := p.deletedAt != 0 || p.stored.terminated()
			if p.name == w.name && (!isOver || p.kind == "StatefulSet") {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

// replace makes a workload's next pod, if it still wants one. That waits unscheduled until some node takes it.
func (m *machine) replace(s spec) {
	if s.name == "refused" {
		return
	}
	created := m.now
	var try func()
	try = func() {
		if w := m.workloads[s.key()]; w != nil && len(m.podsOf(w)) >= w.replicas {
			return
		}
		takers := slices.DeleteFunc(slices.Clone(m.machines), func(n *machine) bool { return !n.takes(&s) })
		switch {
		case len(takers) == 0:
			m.after(3, try)
		case s.isAgent:
			m.bind(s, m.agentDelay())
		default:
			pick(m, takers...).bindCreatedAt(s, pick(m, m.between(1, 4), m.between(1, 4), m.between(5, 40)), created)
		}
	}
	m.after(1, try)
}

func (m *machine) takes(s *spec) bool {
	isUp := m.apiUp && m.kubeletUp && m.registered && !m.shuttingDown
	return isUp && (!m.cordoned || s.kind == "DaemonSet") && cmp.Or(s.pinnedTo, m.name) == m.name
}

// scale gives a workload one pod more, or takes this one away. One that is left with none gets it back some time later.
func (m *machine) scale(p *pod) {
	w := m.workloads[p.key()]
	if w == nil || !m.apiUp {
		return
	}
	up := func() {
		m.log("%s is scaled up", w.name)
		w.replicas++
		m.replace(w.spec)
	}
	if m.chance(50) {
		up()
		return
	}
	m.log("%s is scaled down", w.name)
	w.replicas, w.scaledDownAt = max(0, w.replicas-1), m.now
	m.delete(p, p.grace, "")
	if w.replicas == 0 && m.chance(70) {
		m.after(m.between(30, 900), up)
	}
}

// watchSilence is the node controller, while the machine is off.
func (m *machine) watchSilence() {
	boot := m.boot
	whileOff := func(seconds int64, do func()) {
		m.after(seconds, func() {
			if m.boot == boot && m.apiUp && !m.removed {
				do()
			}
		})
	}
	whileOff(50, func() {
		m.setReady(corev1.ConditionUnknown, "Kubelet stopped posting node status.", metav1.Unix(m.now, 0))
		for _, p := range m.pods {
			if p.stored.ready {
				p.stored.ready, p.stored.readySince = false, m.now
				m.publish(p)
			}
		}
	})
	whileOff(350, func() {
		for _, p := range slices.Clone(m.pods) {
			if p.kind != "DaemonSet" {
				m.delete(p, p.grace, "DeletionByTaintManager")
			}
		}
	})
}
