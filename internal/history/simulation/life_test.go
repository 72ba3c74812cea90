package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const nodes, rebootsInALife = 3, 4

// live plays one life of a cluster. In half of them nothing is ever away, so that many reboots can be complete.
func live(seed uint64, trace *strings.Builder) *cluster {
	c := &cluster{random: rand.New(rand.NewPCG(seed, 0)), now: 1_800_000_000, trace: trace, apiUp: true, workloads: map[string]*workload{}}
	c.journal, c.troubled, c.rolling = c.chance(85), c.chance(50), c.chance(70)
	for i := range nodes {
		c.machines = append(c.machines, c.newMachine(fmt.Sprint("n", i+1)))
	}
	c.play((*machine).register)
	c.play((*machine).rebootAgainAndAgain)
	c.setAPI(true)
	c.play((*machine).settle)
	c.play(func(m *machine) {
		if m == c.machines[0] {
			m.meetItsFate()
		}
	})
	return c
}

func (c *cluster) newMachine(name string) *machine {
	m := &machine{cluster: c, name: name, troubledIn: map[int]bool{}, said: map[int]*shownReboot{}, blamed: map[blamed]bool{}}
	m.talos = m.chance(50)
	m.crio = !m.talos && m.chance(30)
	m.skew = pick[int64](m, 0, 0, 0, 7200, -40)
	m.stepsItsClock, m.quick = m.chance(20), m.chance(10)
	m.log("talos %t, CRI-O %t, journal %t, clock behind by %d s, stepped %t", m.talos, m.crio, m.journal, m.skew, m.stepsItsClock)
	return m
}

// rebootAgainAndAgain lets the next node go down any time after its own return, so that a crash can come within a minute of that.
func (m *machine) rebootAgainAndAgain() {
	for range rebootsInALife {
		m.beUp()
		for m.rolling && m.rebooting != nil {
			m.pass(2)
		}
		m.rebooting = m
		m.goDown()
		m.beOff()
		m.bootUp()
		m.after(pick[int64](m, 0, 15, 40, 90, 90), m.endItsTurn)
	}
}

func (m *machine) endItsTurn() {
	if m.rebooting == m {
		m.rebooting = nil
	}
}

func (m *machine) settle() {
	m.disk.full = false
	m.pass(20)
	m.setCordon(false)
	m.pass(230) // An agent can be 200 s late.
}

// meetItsFate may leave the node with a journal that cannot be read: it is cut off from its reader, or dead, or removed.
func (m *machine) meetItsFate() {
	fate := m.random.IntN(20)
	m.unreadable = fate < 5
	if !m.unreadable || fate == 0 {
		return
	}
	m.powerOff()
	m.watchSilence()
	m.pass(pick[int64](m, 60, 450))
	if m.removed = fate < 3; m.removed {
		m.log("its Node is deleted")
		for _, p := range slices.Clone(m.pods) {
			m.delete(p, 0, "DeletionByPodGC")
			m.remove(p)
		}
		m.pass(60)
	}
}

func (m *machine) trouble(percent int) bool {
	comes := m.troubled && m.chance(percent)
	m.troubledIn[m.boot] = m.troubledIn[m.boot] || comes
	return comes
}

func (m *machine) register() {
	m.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name, CreationTimestamp: metav1.Unix(m.now+1, 0)}}
	m.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady}}
	m.node.Status.NodeInfo = corev1.NodeSystemInfo{OSImage: "Ubuntu", ContainerRuntimeVersion: "containerd://2"}
	if m.talos {
		m.node.Status.NodeInfo.OSImage = "Talos (v1.12.6)"
	}
	if m.crio {
		m.node.Status.NodeInfo.ContainerRuntimeVersion = "cri-o://1"
	}
	m.bootUp()
	own := spec{kind: "DaemonSet", name: "nodesweep", pinnedTo: m.name, grace: 10, isAgent: true}
	if m.journal {
		own.critical, own.takes = true, 8
	}
	m.bind(own, 1)
	m.pass(5)
	for range m.between(1, 3) {
		m.addWorkload()
	}
	m.pass(20)
}

func (m *machine) addWorkload() {
	if !m.apiUp || m.cordoned {
		return
	}
	s := spec{
		kind:       pick(m, "ReplicaSet", "ReplicaSet", "ReplicaSet", "StatefulSet", "StatefulSet", "DaemonSet", "Job", "Job", ""),
		grace:      pick[int64](m, 5, 30, 30, 120, 600),
		critical:   m.chance(10),
		code:       pick[int32](m, 0, 0, 0, 143, 1),
		takes:      pick[int64](m, 0, 0, 1, 3, 14, ignoresSIGTERM),
		readyAfter: pick[int64](m, 0, 2, 9),
		hasInit:    m.chance(20),
		hasSidecar: m.chance(20),
	}
	m.serial++
	s.name = fmt.Sprint(strings.ToLower(s.kind), m.serial)
	if s.kind == "DaemonSet" || m.chance(map[string]int{"ReplicaSet": 30, "StatefulSet": 70}[s.kind]) {
		s.pinnedTo = m.name
	}
	m.bind(s, m.between(1, 4))
	if s.kind == "ReplicaSet" || s.kind == "StatefulSet" {
		w := &workload{spec: s, replicas: pick(m, 1, 1, 1, 2, 3)}
		m.workloads[s.key()] = w
		for range w.replicas - 1 {
			m.replace(s)
		}
	}
}

func (m *machine) agentDelay() int64 {
	if m.trouble(20) {
		return m.between(25, 200) // It is between images, or in its DaemonSet's backoff.
	}
	return m.between(1, 4)
}

// somePod is nil if none fits.
func (m *machine) somePod(fits func(*pod) bool) *pod {
	all := slices.DeleteFunc(slices.Clone(m.pods), func(p *pod) bool { return !p.running() || p.stopping || !fits(p) })
	if len(all) == 0 {
		return nil
	}
	return pick(m, all...)
}

func (m *machine) beUp() {
	if m.boot > 1 && m.trouble(15) {
		m.pass(m.between(0, 15)) // The next one comes at once.
		return
	}
	m.pass(m.between(20, 40))
	if m.chance(85) {
		m.setCordon(false)
		m.pass(15)
	}
	for range m.between(0, 4) {
		m.happen()
		m.pass(pick[int64](m, 1, 3, 5, 8, 20, 70))
	}
}

// happen is what can befall a node and be no reboot.
func (m *machine) happen() {
	if m.trouble(35) {
		m.goAway()
		return
	}
	p := m.somePod(func(p *pod) bool { return !p.isAgent })
	switch event := m.random.IntN(11); {
	case event < 2 || p == nil:
		m.addWorkload()
	case event == 10:
		m.scale(p)
	case event < 5:
		m.delete(p, p.grace, "") // a rollout
	case event < 7:
		m.exitByItself(p, p.latest, pick[int32](m, 0, 0, 1))
	case event == 7:
		p.loops = true
		m.exitByItself(p, p.latest, 1)
	case event == 8 && m.chance(50):
		m.drain()
		m.setCordon(false)
	case event == 8:
		m.shutDown(false)
		m.callOffShutdown()
	default:
		m.flap(p, p.latest, pick(m, 1, 1, 1, 12))
	}
}

// flap has a pod's probe fail and pass, some times over.
func (m *machine) flap(p *pod, r *run, times int) {
	stillRuns := func() bool { return r.ended == 0 && !p.stopping }
	if times == 0 || !stillRuns() {
		return
	}
	m.setPodReady(p, false)
	m.onThisBoot(m.between(3, 15), func() {
		if stillRuns() {
			m.setPodReady(p, true)
			m.onThisBoot(m.between(2, 10), func() { m.flap(p, r, times-1) })
		}
	})
}

func (m *machine) goAway() {
	own := m.somePod(func(p *pod) bool { return p.isAgent })
	switch event := m.random.IntN(4); {
	case event == 0 && m.journal:
		m.log("the disk is full")
		m.disk.full = true
		m.after(m.between(10, 300), func() { m.disk.full = false })
	case event == 1 && own != nil:
		m.delete(own, own.grace, "") // an upgrade
	case event == 2 && own != nil:
		m.endRun(own, 137) // It dies, and starts again after a backoff.
		m.post(own)
		m.onThisBoot(m.between(1, 40), func() { m.start(own) })
	default:
		m.setAPI(false)
		m.after(m.between(5, 120), func() { m.setAPI(true) })
	}
}
