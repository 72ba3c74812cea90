package simulation

import (
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/history/report/group"
)

const rebootsInALife = 4

// live plays one life. In half of them nothing is ever away, so that many reboots can be complete.
func live(seed uint64, trace *strings.Builder) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), now: 1_800_000_000, trace: trace, apiUp: true}
	w.talos, w.journal, w.troubled = w.chance(50), w.chance(85), w.chance(50)
	w.crio = !w.talos && w.chance(30)
	w.skew = pick[int64](w, 0, 0, 0, 7200, -40)
	w.stepsItsClock, w.quick = w.chance(20), w.chance(10)
	w.troubledIn, w.said, w.blamed = map[int]bool{}, map[int]*group.Period{}, map[blamed]bool{}
	w.log("talos %t, CRI-O %t, journal %t, clock behind by %d s, stepped %t", w.talos, w.crio, w.journal, w.skew, w.stepsItsClock)
	w.register()
	for range rebootsInALife {
		w.beUp()
		w.goDown()
		w.beOff()
		w.bootUp()
	}
	w.setAPI(true)
	w.disk.full = false
	w.pass(20)
	w.setCordon(false)
	w.pass(150)
	return w
}

func (w *world) trouble(percent int) bool {
	comes := w.troubled && w.chance(percent)
	w.troubledIn[w.boot] = w.troubledIn[w.boot] || comes
	return comes
}

func (w *world) register() {
	w.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", CreationTimestamp: metav1.Unix(w.now+1, 0)}}
	w.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady}}
	w.node.Status.NodeInfo = corev1.NodeSystemInfo{OSImage: "Ubuntu", ContainerRuntimeVersion: "containerd://2"}
	if w.talos {
		w.node.Status.NodeInfo.OSImage = "Talos (v1.12.6)"
	}
	if w.crio {
		w.node.Status.NodeInfo.ContainerRuntimeVersion = "cri-o://1"
	}
	w.bootUp()
	own := spec{kind: "DaemonSet", name: "nodesweep", grace: 10, isAgent: true}
	if w.journal {
		own.critical, own.takes = true, 8
	}
	w.bind(own, 1)
	w.pass(5)
	for range w.between(2, 4) {
		w.addWorkload()
	}
	w.pass(20)
}

func (w *world) addWorkload() {
	if !w.apiUp || w.cordoned {
		return
	}
	s := spec{
		kind:       pick(w, "ReplicaSet", "ReplicaSet", "ReplicaSet", "StatefulSet", "StatefulSet", "DaemonSet", "Job", "Job", ""),
		grace:      pick[int64](w, 5, 30, 30, 120, 600),
		critical:   w.chance(10),
		code:       pick[int32](w, 0, 0, 0, 143, 1),
		takes:      pick[int64](w, 0, 0, 1, 3, 14, ignoresSIGTERM),
		readyAfter: pick[int64](w, 0, 2, 9),
		hasInit:    w.chance(20),
		hasSidecar: w.chance(20),
	}
	w.serial++
	s.name = strings.ToLower(s.kind) + string(rune('a'+w.serial%26))
	w.bind(s, w.between(1, 4))
	if s.kind == "ReplicaSet" && w.chance(40) {
		w.bind(s, w.between(1, 4))
	}
}

func (w *world) agentDelay() int64 {
	if w.trouble(20) {
		return w.between(25, 200) // It is between images, or in its DaemonSet's backoff.
	}
	return w.between(1, 4)
}

// somePod is nil if none fits.
func (w *world) somePod(fits func(*pod) bool) *pod {
	all := slices.DeleteFunc(slices.Clone(w.pods), func(p *pod) bool { return !p.running() || p.stopping || !fits(p) })
	if len(all) == 0 {
		return nil
	}
	return pick(w, all...)
}

func (w *world) beUp() {
	if w.boot > 1 && w.trouble(15) {
		w.pass(w.between(0, 15)) // The next one comes at once.
		return
	}
	w.pass(w.between(20, 40))
	if w.chance(85) {
		w.setCordon(false)
		w.pass(15)
	}
	for range w.between(0, 4) {
		w.happen()
		w.pass(pick[int64](w, 1, 3, 5, 8, 20, 70))
	}
}

// happen is what can befall a node and be no reboot.
func (w *world) happen() {
	if w.trouble(35) {
		w.goAway()
		return
	}
	p := w.somePod(func(p *pod) bool { return !p.isAgent })
	switch event := w.random.IntN(10); {
	case event < 2 || p == nil:
		w.addWorkload()
	case event < 5:
		w.delete(p, p.grace, "") // a rollout
	case event < 7:
		w.exitByItself(p, p.latest, pick[int32](w, 0, 0, 1))
	case event == 7:
		p.loops = true
		w.exitByItself(p, p.latest, 1)
	case event == 8 && w.chance(50):
		w.drain()
		w.setCordon(false)
	case event == 8:
		w.shutDown(false)
		w.callOffShutdown()
	default:
		w.setPodReady(p, false)
		r := p.latest
		w.onThisBoot(w.between(3, 30), func() {
			if r.ended == 0 && !p.stopping {
				w.setPodReady(p, true)
			}
		})
	}
}

func (w *world) goAway() {
	own := w.somePod(func(p *pod) bool { return p.isAgent })
	switch event := w.random.IntN(4); {
	case event == 0 && w.journal:
		w.log("the disk is full")
		w.disk.full = true
		w.after(w.between(10, 300), func() { w.disk.full = false })
	case event == 1 && own != nil:
		w.delete(own, own.grace, "") // an upgrade
	case event == 2 && own != nil:
		w.endRun(own, 137) // It dies, and starts again after a backoff.
		w.post(own)
		w.onThisBoot(w.between(1, 40), func() { w.start(own) })
	default:
		w.setAPI(false)
		w.after(w.between(5, 120), func() { w.setAPI(true) })
	}
}

// drain is kubectl's, with or without evictions, or Talos' own with its 60 s.
func (w *world) drain() {
	w.pass(3) // A deletion in the 2 s before a cordon counts as part of its drain.
	w.setCordon(true)
	reason := pick(w, "EvictionByEvictionAPI", "EvictionByEvictionAPI", "")
	byTalos := reason != "" && w.chance(30)
	for _, p := range slices.Clone(w.pods) {
		if p.kind == "DaemonSet" || !w.cordoned {
			continue
		}
		if byTalos {
			w.delete(p, 60, reason)
		} else {
			w.delete(p, p.grace, reason)
		}
		w.pass(pick[int64](w, 0, 0, 6))
	}
	w.pass(pick[int64](w, 2, 20, 65))
}

// shutDown returns when the kubelet has let the machine go, or at a power cut.
func (w *world) shutDown(mayLosePower bool) {
	w.log("a shutdown begins")
	w.shuttingDown, w.shutdownAt = true, w.now
	w.postNode()
	if w.apiUp && w.chance(10) {
		w.after(1, func() { w.bind(spec{kind: "ReplicaSet", name: "refused"}, 1) }) // It tolerates the node's taint.
	}
	ordinary := w.stopGroup(false, ordinaryTime)
	if mayLosePower && ordinary > 4 && w.chance(5) {
		w.pass(ordinary - 2)
		w.cutPowerAt = w.now
		return
	}
	if mayLosePower && ordinary > 0 && w.trouble(20) {
		// On a sole control plane the API server stops with the critical pods, before the last ends are posted.
		w.pass(ordinary - 1)
		w.setAPI(false)
		ordinary = 1
	}
	w.pass(ordinary)
	critical := w.stopGroup(true, criticalTime)
	if mayLosePower && critical > 0 && w.chance(60) {
		// The kubelet is stopped as soon as it lets go, so the last ends are never posted.
		w.pass(critical - 1)
		w.kubeletUp = false
		critical = 1
	}
	w.pass(critical + 2)
}

func (w *world) callOffShutdown() {
	w.log("the shutdown is called off")
	w.shuttingDown = false
	w.truth.shutdownCalledOff(w)
	w.postNode()
	w.pass(10)
}

func (w *world) goDown() {
	if w.chance(25) {
		w.drain()
	}
	if w.trouble(10) {
		w.goAway()
		w.pass(w.between(0, 30))
	}
	switch how := w.random.IntN(10); {
	case how < 6:
		w.shutDown(true)
		w.truth.wentDown(w, graceful)
	case how == 6 && w.trouble(100):
		// talosctl's force mode, or a reboot with graceful shutdown off. The agent is signalled, and the pods are lost.
		w.log("the agent is signalled")
		w.endAgent(true)
		w.truth.wentDown(w, forced)
	default:
		w.truth.wentDown(w, crashed)
	}
	w.powerOff()
}

func (w *world) beOff() {
	w.watchSilence()
	w.pass(pick[int64](w, 5, 30, 70, 70, 400))
}

// bootUp returns once the kubelet has registered, for which it needs the API server.
func (w *world) bootUp() {
	w.boot++
	w.on, w.bootedAt = true, w.now
	w.boots = append(w.boots, w.now)
	w.log("%s", w.bootID())
	w.pass(w.between(3, 15))
	w.setAPI(true)
	w.kubeletUp, w.registered = true, false
	w.truth.booted(w)
	// A kubelet can start its pods, and so the agent, a moment before it posts the new boot ID.
	isLate := w.boot > 1 && w.chance(15)
	if !isLate {
		w.postBootID()
	}
	for _, p := range slices.Clone(w.pods) {
		w.recoverPod(p)
	}
	if isLate {
		w.pass(w.between(3, 12))
		w.postBootID()
	}
}

func (w *world) postBootID() {
	w.log("the kubelet posts the boot ID")
	w.registered = true
	if r := w.truth.reboots[w.boot-1]; r != nil {
		r.backAt = w.now
	}
	w.postNode()
}
