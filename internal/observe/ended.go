package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// ended is a terminated pod that has been recorded, or that is followed until it goes.
type ended struct {
	pod       *record.Pod // if there is room
	stopBegan int64       // by the node's clock
	recorded  int16       // 1 more than the ends in its record; 0 for none

	watched             bool // it ended under this agent's eyes
	fromRoll            bool // the last boot's sign of life had it running
	inShutdown, drained bool

	followed    bool // it is a candidate that nobody had deleted yet, and its going is still to be reported
	sending     bool // a DELETE of ours is in flight
	unconfirmed bool // one failed in a way that may have taken effect
	deleted     bool // somebody has asked for that
	gone        bool
}

func (o *Observer) putEnded(in *corev1.Pod, watched bool) {
	uid := string(in.UID)
	e, r, deleting := o.ended[uid], o.running[uid], in.DeletionTimestamp != nil
	if e != nil && deleting && (e.sending || e.deleted && int(e.recorded) > len(in.Spec.Containers)) {
		e.deleted = true
		return
	}
	pod, known := record.NewPod(in), e != nil
	if !known {
		e = o.newEnded(in, pod, r, watched)
	}
	v := o.ending(pod)
	seen := o.seen(pod, v, e)
	candidate := o.settings.Policy.Candidate(&pod.Pod)
	ofReboot := seen != record.NodeUp || e.drained
	if !known {
		// A rollout's pod is being deleted before it ends. A Job's that ends in the ordinary way is no candidate.
		rollout := r != nil && r.leaving && !r.drained && seen != record.NodeBack
		if rollout || !ofReboot && (!candidate || deleting) || len(o.ended) >= maxEnded && (r == nil || !ofReboot) {
			return
		}
		o.ended[uid] = e
	}

	if ends := int16(min(pod.Ends(), record.MaxSpecContainers)); ends >= e.recorded {
		if e.recorded = ends + 1; known || r != nil || !o.recordedAlready(in, pod) || e.fromRoll {
			o.emitPod(o.describe(pod, v, e))
		}
	}
	if deleting {
		e.deleted = true
		o.went(uid, e, in)
		return
	}
	if e.followed = candidate; candidate {
		o.hold(e, pod)
	}
	if seen == record.NodeBack && o.settings.Policy.Sweeps(&pod.Pod) {
		o.last.leaveToSweep(uid)
	}
}

func (o *Observer) newEnded(in *corev1.Pod, pod *record.Pod, r *running, watched bool) *ended {
	e := &ended{watched: watched || r != nil}
	_, e.fromRoll = o.boot.unaccounted[pod.UID]
	delete(o.boot.unaccounted, pod.UID)
	if r == nil {
		return e
	}
	delete(o.running, pod.UID)
	o.noteDeletion(r, in)
	e.inShutdown, e.drained = o.node.shuttingDown, r.drained
	if e.drained && r.stopAt != 0 {
		e.stopBegan = time.Unix(r.stopAt, 0).Add(-o.skew()).Unix()
	}
	return e
}

func (o *Observer) hold(e *ended, pod *record.Pod) {
	if e.pod != nil {
		o.held -= e.pod.Size()
	}
	if e.pod = nil; pod != nil && o.held+pod.Size() <= maxHeld {
		e.pod, o.held = pod, o.held+pod.Size()
	}
}

func (o *Observer) ending(pod *record.Pod) policy.Verdict {
	node, _ := o.State()
	return policy.Ending(&pod.Pod, &node, o.Now())
}

// seen says when a terminated pod ended: in this boot's shutdown, before this boot, or at neither.
func (o *Observer) seen(pod *record.Pod, v policy.Verdict, e *ended) record.Seen {
	startedAt, endedAt := pod.Span()
	// A mark can outlive a reboot on a pod that ran again.
	marked := v.Cause == policy.Shutdown && (pod.DisruptedAt == 0 || pod.DisruptedAt >= startedAt)
	n, line := &o.node, o.boot.line.Unix()
	var inThisBoot bool
	switch {
	case e.inShutdown || e.drained:
		inThisBoot = true
	case e.fromRoll && !e.watched:
	case o.boot.line.IsZero() || max(startedAt, pod.DisruptedAt, pod.AdmittedAt) == 0:
		inThisBoot = !n.Ready || e.watched && v.FinishedAt.After(n.ReadySince)
	case startedAt != 0:
		inThisBoot = startedAt >= line
	default:
		inThisBoot = max(pod.DisruptedAt, pod.AdmittedAt) >= line
	}
	if inThisBoot {
		// News of a pod's end can outrun that of its node's shutdown. One that was cancelled leaves the node Ready again.
		if n.shuttingDown && e.inShutdown || marked && (!n.Ready || max(pod.DisruptedAt, pod.AdmittedAt, endedAt) > n.ReadySince.Unix()) {
			return record.NodeDown
		}
		return record.NodeUp
	}

	switch outcome := o.settings.Records.OutcomeOf(pod); {
	case marked:
	case outcome == record.Lost: // Its end is dated from the boot that found it.
		if endedAt < line {
			return record.NodeUp
		}
	case v.Cause == policy.Evicted || outcome == record.NeverStarted:
		return record.NodeUp
	case v.Cause == policy.Rejected, v.Cause == policy.Unmarked && o.settings.Policy.Candidate(&pod.Pod):
	case e.fromRoll && (o.boot.earlier.AgentStopped || outcome == record.Unknown):
	case o.boot.line.IsZero() || pod.UnreadyAt < line: // Otherwise the kubelet was stopped before it could post the end.
		return record.NodeUp
	}
	return record.NodeBack
}

func (o *Observer) describe(pod *record.Pod, v policy.Verdict, e *ended) record.Record {
	seen, stop := o.seen(pod, v, e), record.Stop{Drained: e.drained}
	switch {
	case e.stopBegan != 0:
		stop.Began, stop.Shutdown = time.Unix(e.stopBegan, 0), !e.drained
	case e.drained:
	case seen == record.NodeDown && o.node.shuttingDown:
		stop.Began, stop.Shutdown, e.stopBegan = o.node.shutdownBegan, true, o.node.shutdownBegan.Unix()
	case seen == record.NodeBack && (e.fromRoll || pod.DisruptedAt >= o.boot.lastShutdown.Unix()-2):
		stop = o.lastStop()
	}
	return o.settings.Records.New(pod, v, o.boot.id, seen, stop)
}

// Describe makes the record of a pod that is to be swept.
func (o *Observer) Describe(pod *record.Pod, v policy.Verdict, node policy.Node) record.Record {
	o.mu.Lock()
	defer o.mu.Unlock()
	e := o.ended[pod.UID]
	if e == nil {
		e = &ended{}
	}
	r := o.describe(pod, v, e)
	r.BootID = node.BootID
	return r
}

// Glance is Describe for a command that has watched nothing, and has only the node's Ready time to go by.
func Glance(s Settings) func(*record.Pod, policy.Verdict, policy.Node) record.Record {
	return func(pod *record.Pod, v policy.Verdict, n policy.Node) record.Record {
		o := Observer{settings: s, node: node{Node: n}}
		return o.Describe(pod, v, n)
	}
}

// Sending takes the start of a DELETE of ours.
func (o *Observer) Sending(uid string, _ int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if e := o.ended[uid]; e != nil {
		e.sending = true
	}
}

// Answered takes its end. The watch can outrun the reply, and then only that can say who removed the pod.
func (o *Observer) Answered(r record.Record, err *kube.Error, _ int) {
	o.update(func() {
		if err == nil {
			o.reportGone(r, true)
		}
		e := o.ended[r.UID]
		if e == nil {
			return
		}
		e.sending, e.followed = false, e.followed && err != nil
		e.unconfirmed = e.unconfirmed || err != nil && (err.Failure == kube.Unreachable || err.Failure == kube.ServerError)
		if e.followed && (e.gone || e.deleted) {
			o.removed(r, e, true)
		}
		if e.gone {
			o.went(r.UID, e, nil)
		}
	})
}

// went takes a pod that is gone or going, with its last version if that is known.
func (o *Observer) went(uid string, e *ended, last *corev1.Pod) {
	if e.sending {
		return
	}
	if pod := e.pod; e.followed && (last != nil || pod != nil) {
		if last != nil {
			pod = record.NewPod(last)
		}
		o.removed(o.describe(pod, o.ending(pod), e), e, o.settings.Policy.Sweeps(&pod.Pod))
	}
	if o.hold(e, nil); e.gone {
		delete(o.ended, uid)
	}
}

// removed reports a pod that went with no delete of ours confirmed.
func (o *Observer) removed(r record.Record, e *ended, wasToBeSwept bool) {
	if e.followed = false; !e.unconfirmed {
		o.later(func() { o.Outlet.RemovedByAnother(r) })
	}
	o.reportGone(r, wasToBeSwept)
}
