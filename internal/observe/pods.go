package observe

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// maxEnded bounds the terminated pods that are followed. The others are recorded when they are swept.
	maxEnded = 20_000
	// maxHeld bounds the bytes of those that are held whole, in case they go while the watch is down.
	maxHeld = 1 << 20
	// maxStopped is several times the pods that a node runs.
	maxStopped = 2000
	// maxContainers of a running pod are named.
	maxContainers = 16
)

// running is a pod that has not terminated.
type running struct {
	record.Running
	stopAt           int64 // when it was evicted, by the server's clock
	recorded         int16 // 1 more than the ends in its record of the last reboot; 0 for none
	started, own     bool
	leaving, drained bool // it is being deleted, as in a rollout; and that is an eviction from the cordoned node
}

// Replace takes a fresh list.
func (o *Observer) Replace(list func(each func(*corev1.Pod)) error) error {
	gone, bootID := map[string]bool{}, ""
	o.update(func() {
		bootID = o.boot.id
		for _, uid := range slices.AppendSeq(slices.Collect(maps.Keys(o.running)), maps.Keys(o.ended)) {
			gone[uid] = true
		}
	})
	err := list(func(in *corev1.Pod) {
		delete(gone, string(in.UID))
		o.update(func() { o.put(in, false) })
	})
	if err != nil {
		return err
	}
	o.update(func() {
		for uid := range gone {
			if r := o.running[uid]; r != nil && !r.leaving { // Nothing says what took it, and on a cordoned node a drain is likeliest.
				r.drained = o.node.cordoned
			}
			o.remove(uid, nil)
		}
		if o.listedEarly = o.running == nil; !o.boot.listed && !o.listedEarly && o.boot.id == bootID {
			o.finishBoot()
		}
	})
	return nil
}

// Put takes a pod that is new or has changed.
func (o *Observer) Put(in *corev1.Pod) { o.update(func() { o.put(in, true) }) }

// Remove takes a pod that is gone, in its last version.
func (o *Observer) Remove(in *corev1.Pod) {
	o.update(func() {
		if o.running[string(in.UID)] != nil {
			o.put(in, true)
		}
		o.remove(string(in.UID), in)
	})
}

// SetCurrent says whether the watch is open.
func (o *Observer) SetCurrent(current bool) {
	o.update(func() {
		if current {
			o.cutOffAt = time.Time{}
		} else if o.cutOffAt.IsZero() {
			o.cutOffAt = o.Now().UTC().Truncate(time.Second)
		}
	})
}

func (o *Observer) put(in *corev1.Pod, watched bool) {
	_, static := in.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case static || in.Spec.NodeName != o.Node || o.running == nil:
	case in.Status.Phase == corev1.PodSucceeded || in.Status.Phase == corev1.PodFailed:
		o.putEnded(in, watched)
	default:
		o.putRunning(in)
	}
}

func (o *Observer) putRunning(in *corev1.Pod) {
	r := o.running[string(in.UID)]
	if r == nil && in.Status.Phase != corev1.PodRunning && len(o.running) >= maxStopped { // Any number can be Pending.
		return
	}
	if r == nil {
		r = &running{Running: record.Running{Identity: record.NewPod(in).Identity()}}
		// An agent cannot see its own end, and that must not make every reboot's unknown.
		r.own = r.OwnerKind == "DaemonSet" && in.Labels["app.kubernetes.io/name"] == "nodesweep"
		for _, c := range in.Spec.Containers[:min(len(in.Spec.Containers), maxContainers)] {
			r.Containers = append(r.Containers, c.Name)
		}
		o.running[r.UID] = r
	}
	r.started = r.started || in.Status.Phase == corev1.PodRunning
	o.noteDeletion(r, in)

	// A pod that the node had before this boot was ended by it. It keeps its name, and shows that only in its containers' last states.
	b := &o.boot
	_, wasRunning := b.unaccounted[r.UID]
	if b.inherited || !wasRunning && r.recorded == 0 && !o.fromBeforeBoot(in) {
		return
	}
	pod := record.NewPodBefore(in, b.line)
	if ends := int16(min(pod.Ends(), maxContainers)); ends >= r.recorded && (wasRunning || pod.Ran()) && (!r.own || ends > 0) {
		r.recorded = ends + 1
		delete(b.unaccounted, r.UID)
		o.emitPod(o.settings.Records.New(pod, policy.Verdict{}, b.id, record.NodeBack, o.lastStop()))
	}
}

// fromBeforeBoot asks both clocks, since the node's may have been stepped after the boot.
func (o *Observer) fromBeforeBoot(in *corev1.Pod) bool {
	b := &o.boot
	return in.Status.StartTime != nil && in.Status.StartTime.Unix() < b.line.Unix() && (b.at.IsZero() || in.CreationTimestamp.Time.Before(b.at))
}

// lastStop is the shutdown before this boot, if an agent saw it begin.
func (o *Observer) lastStop() record.Stop {
	return record.Stop{Began: o.boot.lastShutdown, Shutdown: !o.boot.lastShutdown.IsZero()}
}

// noteDeletion reads the start of a stop from the first deletionTimestamp, which a later one overwrites.
func (o *Observer) noteDeletion(r *running, in *corev1.Pod) {
	if in.DeletionTimestamp == nil {
		return
	}
	evicted := slices.ContainsFunc(in.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == "EvictionByEvictionAPI"
	})
	if grace := in.DeletionGracePeriodSeconds; evicted && r.stopAt == 0 && grace != nil && *grace > 0 {
		r.stopAt = in.DeletionTimestamp.Unix() - *grace
		pod := r.Running
		o.later(func() { o.Logs.Hold(pod) })
	}
	// The news of the cordon can come second.
	r.leaving, r.drained = r.leaving || !o.node.shuttingDown, r.drained || evicted && o.node.cordoned
}

// remove takes the pod's last version, if that is known.
func (o *Observer) remove(uid string, last *corev1.Pod) {
	if r := o.running[uid]; r != nil {
		delete(o.running, uid)
		if r.started && !r.own && (r.drained || o.node.shuttingDown && !r.leaving) {
			o.emitPod(o.unseen(r.Running, map[bool]record.Seen{true: record.NodeDown, false: record.NodeUp}[o.node.shuttingDown], r.drained))
		}
	}
	if e := o.ended[uid]; e != nil {
		e.gone = true
		o.went(uid, e, last)
	}
	o.later(func() { o.Logs.Release(uid) })
}

// unseen is the record of a pod that was running, and whose end never showed.
func (o *Observer) unseen(pod record.Running, seen record.Seen, drained bool) record.Record {
	r := record.Record{
		Node: o.Node, Identity: pod.Identity, BootID: o.boot.id, Seen: seen, Drained: drained, Phase: string(corev1.PodRunning), Outcome: record.Unknown,
	}
	for _, name := range pod.Containers {
		r.Containers = append(r.Containers, record.Container{Name: name})
	}
	if len(r.Containers) > 0 {
		r.Container = r.Containers[0].Name
	}
	return r
}

func (o *Observer) emitPod(r record.Record) {
	switch b := &o.boot; {
	case r.Seen == record.NodeBack:
		o.account(&r)
	case (r.Seen == record.NodeDown || r.Drained) && r.Outcome != record.NeverStarted && len(b.stopped) < maxStopped:
		b.stopped[record.IDOf(r.UID)] = r.Drained
	}
	l := o.line(record.PodEnded, record.Change{})
	l.Record = r
	o.emit(l)
}
