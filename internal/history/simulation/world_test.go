package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/history/report/group"
)

// world is one node, its cluster, and the truth. Its times are Unix seconds by the server's clock.
type world struct {
	random *rand.Rand
	now    int64
	timers []timer
	// For clock.
	clockSecond int64
	clockTicks  int
	trace       *strings.Builder // nil unless it is asked for

	// These are fixed for a life.
	talos, crio, journal bool
	troubled             bool  // The agent, the API server or the disk may be away.
	skew                 int64 // how far the node's clock is behind
	stepsItsClock        bool  // It is another hour behind at each boot, as on a board with no battery.
	quick                bool  // Its agents judge after every change.

	boot         int
	bootedAt     int64
	on           bool // The machine is.
	kubeletUp    bool
	registered   bool    // The kubelet has posted this boot's ID.
	boots        []int64 // when each began
	shuttingDown bool
	cutPowerAt   int64
	shutdownAt   int64
	apiUp        bool

	node       *corev1.Node // as the server has it
	cordonedAt int64
	cordoned   bool
	pods       []*pod
	serial     int

	agent *agent // nil while there is none
	disk  disk
	truth truth
	// By boot: whether anything was away in it, and what the history says of the reboot that led to it.
	troubledIn map[int]bool
	said       map[int]*group.Period
	blamed     map[blamed]bool
}

type timer struct {
	at int64
	do func()
}

func (w *world) log(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%s %s\n", time.Unix(w.now, 0).UTC().Format(time.TimeOnly), fmt.Sprintf(format, args...))
	}
}

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *world) between(least, most int64) int64 { return least + w.random.Int64N(most-least+1) }

func pick[T any](w *world, values ...T) T { return values[w.random.IntN(len(values))] }

// after runs do in some seconds. Timers of one second run in the order in which they were set.
func (w *world) after(seconds int64, do func()) {
	at := w.now + seconds
	i, _ := slices.BinarySearchFunc(w.timers, at+1, func(t timer, at int64) int { return int(t.at - at) })
	w.timers = slices.Insert(w.timers, i, timer{at, do})
}

// onThisBoot is after, for what the machine's end calls off.
func (w *world) onThisBoot(seconds int64, do func()) {
	boot := w.boot
	w.after(seconds, func() {
		if w.on && w.boot == boot {
			do()
		}
	})
}

// pass lets time go by. The agent's ticker fires at the end of each second.
func (w *world) pass(seconds int64) {
	for end := w.now + seconds; ; w.now++ {
		if !w.apiUp || w.disk.full {
			w.troubledIn[w.boot] = true
		}
		for len(w.timers) > 0 && w.timers[0].at <= w.now {
			next := w.timers[0]
			w.timers = w.timers[1:]
			next.do()
		}
		if w.now == end {
			return
		}
		w.agent.tick()
	}
}

// byNode is a time as the kubelet writes it.
func (w *world) byNode(at int64) metav1.Time { return metav1.Unix(at-w.behind(at), 0) }

// behind is how far the node's clock was at some time.
func (w *world) behind(at int64) int64 {
	justBooted := func(boot int64) bool { return boot <= at && at < boot+20 }
	if w.stepsItsClock && slices.ContainsFunc(w.boots, justBooted) {
		return w.skew + 3600
	}
	return w.skew
}

func (w *world) bootID() string { return fmt.Sprint("boot-", w.boot) }

func (w *world) nodeReady() bool { return w.node.Status.Conditions[0].Status == corev1.ConditionTrue }

func (w *world) changeNode(change func(*corev1.Node)) {
	w.node = w.node.DeepCopy()
	change(w.node)
	w.agent.hearOfNode()
}

func (w *world) setReady(status corev1.ConditionStatus, message string, at metav1.Time) {
	w.changeNode(func(n *corev1.Node) {
		c := &n.Status.Conditions[0]
		if c.Status != status {
			c.LastTransitionTime = at
			w.truth.readyChangedAt = append(w.truth.readyChangedAt, w.now)
		}
		c.Status, c.Message = status, message
		if status != corev1.ConditionUnknown {
			n.Status.NodeInfo.BootID = w.bootID()
			heartbeat := metav1.NewFieldsV1(`{"f:status":{"f:conditions":{"k:{\"type\":\"Ready\"}":{"f:lastHeartbeatTime":{}}}}}`)
			n.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "status", Time: new(metav1.Unix(w.now, 0)), FieldsV1: heartbeat}}
		}
	})
}

// postNode is the kubelet's.
func (w *world) postNode() {
	switch {
	case !w.apiUp || !w.kubeletUp || !w.registered:
	case w.shuttingDown:
		w.setReady(corev1.ConditionFalse, "node is shutting down", w.byNode(w.now))
	default:
		w.setReady(corev1.ConditionTrue, "", w.byNode(w.now))
	}
}

func (w *world) setCordon(on bool) {
	if !w.apiUp || on == w.cordoned {
		return
	}
	w.log("cordoned: %t", on)
	w.cordoned, w.cordonedAt = on, w.now
	if !on && !w.shuttingDown && w.on {
		w.truth.drainCalledOff()
	}
	w.changeNode(func(n *corev1.Node) { n.Spec.Unschedulable = on })
}

func (w *world) setAPI(up bool) {
	if up == w.apiUp {
		return
	}
	w.log("API server up: %t", up)
	w.apiUp = up
	if !up {
		w.agent.cut()
		return
	}
	w.onThisBoot(w.between(0, 10), func() {
		w.postNode()
		for _, p := range slices.Clone(w.pods) {
			if p.unposted {
				w.truth.changed(w, p)
				w.post(p)
			}
		}
	})
	w.after(w.between(1, 5), func() { w.agent.connect() })
}
