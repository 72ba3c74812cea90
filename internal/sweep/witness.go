package sweep

import (
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// This file only tells what the agent sees. Nothing in it bears on a delete.

// maxFollowed bounds the entries that are there only to see a kept pod go.
const maxFollowed = 20_000

// witness is what an entry remembers of how its pod came and went.
type witness struct {
	followed  bool   // it was seen terminated and not yet deleting, and its removal is still to be told
	watchedIn string // the boot ID under which the watch first brought it; empty if a list did
	sending   bool   // a DELETE of ours is in flight, or has worked
	unsure    bool   // one failed in a way that may have taken effect
	vanished  bool   // it went while one was in flight
}

// witnessing gathers what is to be told once the engine is unlocked.
type witnessing struct {
	*Agent
	node policy.Node
	tell []func()
}

func (a *Agent) witnessing(do func(*witnessing)) {
	w := witnessing{Agent: a}
	w.node, _ = a.view.Node()
	a.locked(func() { do(&w) })
	for _, tell := range w.tell {
		tell()
	}
}

// saw takes a version of a pod. One that is deleting from the start, as in a rollout, is never followed.
func (w *witnessing) saw(p *entry, pod *policy.Pod, watched bool) {
	if pod.Deleting {
		w.gone(p, pod)
		return
	}
	if p.state == absent && watched {
		p.watchedIn = w.node.BootID
	}
	r, listed := w.evidence(p, pod)
	if p.followed = listed; listed {
		w.tell = append(w.tell, func() { w.recorder.Ended(r) })
	}
}

// gone takes a pod's removal, with its last version if that is known. The watch can outrun the
// reply to our own DELETE, and then only that reply can say who removed it.
func (w *witnessing) gone(p *entry, pod *policy.Pod) {
	if p.vanished = p.sending; !p.followed || p.sending || pod == nil {
		return
	}
	p.followed = false
	if r, listed := w.evidence(p, pod); listed {
		byAnother := !p.unsure
		w.tell = append(w.tell, func() { w.recorder.Removed(r, byAnother) })
	}
}

// answered takes a DELETE that failed.
func (w *witnessing) answered(p *entry, pod *policy.Pod, err *kube.Error) {
	p.sending, p.unsure = false, p.unsure || err.Failure == kube.Unreachable || err.Failure == kube.ServerError
	if p.vanished {
		w.gone(p, pod)
	}
}

// evidence is the record of a terminated pod of a listed owner, whether or not it is to go.
func (w *witnessing) evidence(p *entry, pod *policy.Pod) (r record.Record, listed bool) {
	plain := *pod
	plain.Deleting, plain.OptedOut = false, false
	v := policy.Decide(&plain, &w.node, w.settings.Policy, w.server.Now())
	if v.Cause == "" {
		return r, false
	}
	return w.record(p, pod, v, w.node), true
}
