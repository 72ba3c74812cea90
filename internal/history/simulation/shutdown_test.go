package simulation

import "slices"

// This file takes a node down, and up again.

// drain is kubectl's, with or without evictions, or Talos' own with its 60 s.
func (m *machine) drain() {
	m.pass(3) // A deletion in the 2 s before a cordon counts as part of its drain.
	m.setCordon(true)
	if p := m.somePod(func(*pod) bool { return true }); p != nil && m.chance(10) {
		m.scale(p)
	}
	reason := pick(m, "EvictionByEvictionAPI", "EvictionByEvictionAPI", "")
	byTalos := reason != "" && m.chance(30)
	for _, p := range slices.Clone(m.pods) {
		if p.kind == "DaemonSet" || !m.cordoned {
			continue
		}
		if byTalos {
			m.delete(p, 60, reason)
		} else {
			m.delete(p, p.grace, reason)
		}
		m.pass(pick[int64](m, 0, 0, 6))
	}
	m.pass(pick[int64](m, 2, 20, 65))
}

// shutDown returns when the kubelet has let the machine go, or at a power cut.
func (m *machine) shutDown(mayLosePower bool) {
	m.log("a shutdown begins")
	m.shuttingDown, m.shutdownAt = true, m.now
	m.postNode()
	if m.apiUp && m.chance(10) {
		m.after(1, func() { m.bind(spec{kind: "ReplicaSet", name: "refused"}, 1) }) // It tolerates the node's taint.
	}
	ordinary := m.stopGroup(false, ordinaryTime)
	if mayLosePower && ordinary > 4 && m.chance(5) {
		m.pass(ordinary - 2)
		m.cutPowerAt = m.now
		return
	}
	if mayLosePower && ordinary > 0 && m.trouble(20) {
		// On a sole control plane the API server stops with the critical pods, before the last ends are posted.
		m.pass(ordinary - 1)
		m.setAPI(false)
		ordinary = 1
	}
	m.pass(ordinary)
	critical := m.stopGroup(true, criticalTime)
	if mayLosePower && critical > 0 && m.chance(60) {
		// The kubelet is stopped as soon as it lets go, so the last ends are never posted.
		m.pass(critical - 1)
		m.kubeletUp = false
		critical = 1
	}
	m.pass(critical + 2)
}

func (m *machine) callOffShutdown() {
	m.log("the shutdown is called off")
	m.shuttingDown = false
	m.truth.shutdownCalledOff(m)
	m.postNode()
	m.pass(10)
}

func (m *machine) goDown() {
	if m.chance(25) {
		m.drain()
	}
	if m.trouble(10) {
		m.goAway()
		m.pass(m.between(0, 30))
	}
	switch how := m.random.IntN(10); {
	case how < 6:
		m.shutDown(true)
		m.truth.wentDown(m, graceful)
	case how == 6 && m.trouble(100):
		// talosctl's force mode, or a reboot with graceful shutdown off. The agent is signalled, and the pods are lost.
		m.log("the agent is signalled")
		m.endAgent(true)
		m.truth.wentDown(m, forced)
	default:
		m.truth.wentDown(m, crashed)
	}
	m.powerOff()
}

func (m *machine) beOff() {
	m.watchSilence()
	if !m.apiUp || m.random.IntN(400) > 0 {
		m.pass(pick[int64](m, 5, 30, 70, 70, 400))
		return
	}
	m.log("it stays off for days")
	m.endItsTurn()
	// What its clock dates an hour before the boot cannot be told from another boot's.
	m.troubledIn[m.boot] = m.troubledIn[m.boot] || m.stepsItsClock
	const hour = 3600
	for range m.between(26, 70) {
		for _, other := range m.machines {
			for _, p := range other.pods {
				p.loops = false // A crash loop of days would cost more than a hundred other lives.
			}
		}
		m.pass(hour)
	}
}

// bootUp returns once the kubelet has registered, for which it needs the API server.
func (m *machine) bootUp() {
	m.boot++
	m.on, m.bootedAt = true, m.now
	m.boots = append(m.boots, m.now)
	m.log("%s", m.bootID())
	m.pass(m.between(3, 15))
	m.setAPI(true)
	m.kubeletUp, m.registered = true, false
	m.truth.booted(m)
	// A kubelet can start its pods, and so the agent, a moment before it posts the new boot ID.
	isLate := m.boot > 1 && m.chance(15)
	if !isLate {
		m.postBootID()
	}
	for _, p := range slices.Clone(m.pods) {
		m.recoverPod(p)
	}
	if isLate {
		m.pass(m.between(3, 12))
		m.postBootID()
	}
}

func (m *machine) postBootID() {
	m.log("the kubelet posts the boot ID")
	m.registered = true
	m.postNode()
}
