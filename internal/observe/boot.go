package observe

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/record"
)

// maxAbsence is how long an agent may have been stopped, or cut off, before its node went down, and still have seen every pod.
const maxAbsence = 5 * time.Minute

// boot is the present one, and what is known of the one before.
type boot struct {
	id string
	// at is by the server's clock, and zero off the node. No container of this boot started before line, by the node's clock.
	at, line        time.Time
	first, wasReady bool
	listed          bool // its pods have been

	// These are from the sign of life, which an agent of this boot or of an earlier one left.
	earlier      record.Line
	inherited    bool // it is of this boot, whose pods that agent has therefore accounted for
	unaccounted  map[string]record.Running
	expected     map[record.ID]bool // the pods of the reboot
	unwatched    bool               // a pod came and went with no agent there
	lastShutdown time.Time

	// stopped are the pods that the shutdown under way has ended, and with true those that the drain has.
	stopped map[record.ID]bool
}

func (o *Observer) beginBoot(in *corev1.Node) {
	if o.running != nil || o.listedEarly { // The pods were listed before the Node registered, or the agent is not on it.
		o.later(o.Relist)
	}
	for uid := range o.running {
		o.later(func() { o.Logs.Release(uid) })
	}
	alive := o.recalled
	o.running, o.ended, o.held, o.recalled, o.last.reported = map[string]*running{}, map[string]*ended{}, 0, record.Line{}, map[string]bool{}
	o.boot = boot{
		id: in.Status.NodeInfo.BootID, earlier: alive, inherited: alive.BootID != "" && alive.BootID == in.Status.NodeInfo.BootID,
		unaccounted: map[string]record.Running{}, expected: map[record.ID]bool{}, stopped: map[record.ID]bool{},
	}
	b := &o.boot
	if up, onNode := o.Uptime(b.id); onNode {
		b.at, b.line = o.Now().Add(-up).UTC().Truncate(time.Second), o.Wall().Add(-up)
		b.first = in.CreationTimestamp.After(b.at)
	} else if alive.BootID != "" && !b.inherited {
		b.line = alive.TS.Add(time.Second)
	}
	if b.inherited != alive.ShuttingDown {
		b.lastShutdown = alive.LastShutdown
	}
	for _, id := range alive.Expected {
		if b.inherited {
			b.stopped[id] = alive.Cordoned
		} else {
			b.expected[id] = true
		}
	}
	for _, pod := range alive.Running {
		if b.inherited {
			o.running[pod.UID] = &running{Running: pod, started: true}
		} else {
			b.unaccounted[pod.UID] = pod
		}
	}
	o.boot.earlier.Running, o.boot.earlier.Expected = nil, nil
}

// recordedAlready is true of a pod that had ended when the last agent last looked, and is in the journal if it matters.
func (o *Observer) recordedAlready(in *corev1.Pod, pod *record.Pod) bool {
	b := &o.boot
	_, wasRunning := b.unaccounted[pod.UID]
	looked := cmp.Or(b.earlier.CutOffAt, b.earlier.TS).Add(-2 * time.Second)
	return !wasRunning && in.CreationTimestamp.Time.Before(looked) && time.Unix(pod.AdmittedAt, 0).Add(o.skew()).Before(looked) && !b.expected[record.IDOf(pod.UID)]
}

// account notes that a pod of the reboot has its record.
func (o *Observer) account(r *record.Record) {
	b := &o.boot
	if b.listed || b.earlier.BootID == "" || b.inherited || r.Outcome == record.NeverStarted {
		return
	}
	if len(b.expected) < maxStopped {
		b.expected[record.IDOf(r.UID)] = true
	}
	startedAt, _ := time.Parse(time.RFC3339, r.StartedAt)
	b.unwatched = b.unwatched || startedAt.Add(o.skew()).Sub(b.earlier.TS) > 2*aliveEvery
}

// finishBoot follows the first list. It names the pods that were there before the boot and have gone without a word.
func (o *Observer) finishBoot() {
	b, earlier := &o.boot, &o.boot.earlier
	for _, uid := range slices.Sorted(maps.Keys(b.unaccounted)) {
		o.emitPod(o.unseen(b.unaccounted[uid], record.NodeBack, false))
	}
	b.listed, b.unaccounted = true, nil
	o.saveSoon()
	o.reportSoon()
	if b.inherited || b.id == "" {
		return
	}
	c := record.Change{BootedAt: b.at, FirstBoot: b.first && earlier.BootID == ""}
	if earlier.BootID != "" {
		c.PreviousBootID, c.LastAlive, c.AgentStopped, c.ShuttingDown, c.Since = earlier.BootID, earlier.TS, earlier.AgentStopped, earlier.ShuttingDown, earlier.Since
		left := earlier.AgentStopped && !earlier.ShuttingDown && cmp.Or(b.at, o.Now()).Sub(earlier.TS) > maxAbsence
		c.Watched = !b.unwatched && !left && earlier.TS.Sub(cmp.Or(earlier.CutOffAt, earlier.TS)) < maxAbsence
		c.Expected = slices.Sorted(maps.Keys(b.expected))
	}
	o.emit(o.line(record.NodeBooted, c))
}

// alive is the sign of life, or a zero Line while the last one still holds all that is known.
func (o *Observer) alive(stopped bool) record.Line {
	b, n := &o.boot, &o.node
	if !b.listed {
		return record.Line{}
	}
	c := record.Change{
		ShuttingDown: n.shuttingDown, Since: n.shutdownAt, LastShutdown: cmp.Or(n.shutdownBegan, b.lastShutdown), Cordoned: n.cordoned,
		AgentStopped: stopped, CutOffAt: o.cutOffAt, PreviousBootID: b.earlier.BootID, Expected: slices.Sorted(maps.Keys(b.stopped)),
	}
	if b.inherited {
		c.PreviousBootID = b.earlier.PreviousBootID
	}
	for _, uid := range slices.Sorted(maps.Keys(o.running)) {
		if r := o.running[uid]; r.started && !r.own && (!r.leaving || r.drained) {
			c.Running = append(c.Running, r.Running)
		}
	}
	return o.line(record.NodeAlive, c)
}

// Uptime is Options.Uptime for this machine. A pod that the kubelet told its node's name is on that node.
func Uptime(inPod bool) func(bootID string) (time.Duration, bool) {
	return func(bootID string) (time.Duration, bool) {
		own, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
		text, _ := os.ReadFile("/proc/uptime")
		first, _, _ := strings.Cut(string(text), " ")
		seconds, err := strconv.ParseFloat(first, 64)
		return time.Duration(seconds * float64(time.Second)), err == nil && (inPod || strings.TrimSpace(string(own)) == bootID)
	}
}
