package simulation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// machine is one node, and the truth of its reboots.
type machine struct {
	*cluster
	name string
	// For pass.
	yield  func(struct{}) bool
	wakeAt int64

	// These are fixed for a life.
	talos, crio   bool
	skew          int64 // how far the node's clock is behind
	stepsItsClock bool  // It is another hour behind at each boot, as on a board with no battery.
	quick         bool  // Its agents judge after every change.

	boot         int
	bootedAt     int64
	on           bool // The machine is.
	kubeletUp    bool
	registered   bool    // The kubelet has this boot's ID to post.
	boots        []int64 // when each began
	shuttingDown bool
	cutPowerAt   int64
	shutdownAt   int64
	// In the end its journal cannot be read, or its Node is gone too.
	unreadable, removed bool

	node       *corev1.Node // as the server has it
	cordonedAt int64
	cordoned   bool
	pods       []*pod

	agent *agent // nil while there is none
	disk  disk
	truth truth
	// By boot: whether anything was away in it, and what the history says of the reboot that led to it.
	troubledIn map[int]bool
	said       map[int]*shownReboot
	blamed     map[blamed]bool
}

func (m *machine) log(format string, args ...any) {
	if m.trace != nil {
		m.cluster.log(m.name+": "+format, args...)
	}
}

// onThisBoot is after, for what the machine's end calls off.
func (m *machine) onThisBoot(seconds int64, do func()) {
	boot := m.boot
	m.after(seconds, func() {
		if m.on && m.boot == boot {
			do()
		}
	})
}

// pass lets time go by.
func (m *machine) pass(seconds int64) {
	m.wakeAt = m.now + seconds
	m.yield(struct{}{})
}

// byNode is a time as the kubelet writes it.
func (m *machine) byNode(at int64) metav1.Time { return metav1.Unix(at-m.behind(at), 0) }

// behind is how far the node's clock was at some time.
func (m *machine) behind(at int64) int64 {
	justBooted := func(boot int64) bool { return boot <= at && at < boot+20 }
	if m.stepsItsClock && slices.ContainsFunc(m.boots, justBooted) {
		return m.skew + 3600
	}
	return m.skew
}

func (m *machine) bootID() string { return fmt.Sprint("boot-", m.boot) }

func (m *machine) isWatched() bool { return m.agent != nil && m.agent.connected }

func (m *machine) nodeReady() bool { return m.node.Status.Conditions[0].Status == corev1.ConditionTrue }

func (m *machine) changeNode(change func(*corev1.Node)) {
	m.node = m.node.DeepCopy()
	change(m.node)
	m.agent.hearOfNode()
}

func (m *machine) setReady(status corev1.ConditionStatus, message string, at metav1.Time) {
	m.changeNode(func(n *corev1.Node) {
		c := &n.Status.Conditions[0]
		if c.Status != status {
			c.LastTransitionTime = at
			m.truth.readyChangedAt = append(m.truth.readyChangedAt, m.now)
		}
		c.Status, c.Message = status, message
		if status != corev1.ConditionUnknown {
			n.Status.NodeInfo.BootID = m.bootID()
			heartbeat := metav1.NewFieldsV1(`{"f:status":{"f:conditions":{"k:{\"type\":\"Ready\"}":{"f:lastHeartbeatTime":{}}}}}`)
			n.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "status", Time: new(metav1.Unix(m.now, 0)), FieldsV1: heartbeat}}
		}
	})
}

// postNode is the kubelet's.
func (m *machine) postNode() {
	switch {
	case !m.apiUp || !m.kubeletUp || !m.registered:
	case m.shuttingDown:
		m.setReady(corev1.ConditionFalse, "node is shutting down", m.byNode(m.now))
	default:
		m.truth.posted(m)
		m.setReady(corev1.ConditionTrue, "", m.byNode(m.now))
	}
}

func (m *machine) setCordon(on bool) {
	if !m.apiUp || on == m.cordoned {
		return
	}
	m.log("cordoned: %t", on)
	m.cordoned, m.cordonedAt = on, m.now
	if !on && !m.shuttingDown && m.on {
		m.truth.drainCalledOff()
	}
	m.changeNode(func(n *corev1.Node) { n.Spec.Unschedulable = on })
}

// reconnect is for when the API server is back.
func (m *machine) reconnect() {
	m.onThisBoot(m.between(0, 10), func() {
		m.postNode()
		for _, p := range slices.Clone(m.pods) {
			if p.unposted {
				m.truth.changed(m, p)
				m.post(p)
			}
		}
	})
	m.after(m.between(1, 5), func() { m.agent.connect() })
}
