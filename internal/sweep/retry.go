package sweep

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	firstBackoff, lastBackoff = time.Second, 5 * time.Minute            // for one pod
	firstProbe, lastProbe     = 250 * time.Millisecond, 4 * time.Second // for the server
)

// attempts is what the agent remembers of a pod that it wanted to delete.
type attempts struct {
	count     int
	backoffs  int
	notBefore time.Time
	conflict  string // the resourceVersion that drew a 409; a newer one need not wait

	inFlight, done, parked bool
	announced              bool // in a dry run
}

// retries decides when a failed delete is tried again.
//
// A failure that is about the pod backs that pod off alone, up to minutes. One that is about the
// server must end within seconds of its return, yet thousands of pods cannot each retry that often.
// So those pods are parked, one at a time probes the server, and its success frees them all. A pod
// that has not failed yet waits only for Retry-After.
type retries struct {
	queue  workqueue.TypedDelayingInterface[string]
	parked []parkedPod

	probe       <-chan time.Time // nil while nothing is parked
	probes      int
	progress    bool             // a delete has worked since the last probe
	paused      <-chan time.Time // nil unless the server asked us to wait
	pausedUntil time.Time
}

type parkedPod struct {
	uid  string
	past *attempts
}

// allow is true if a delete may be sent now. If not, the pod will be queued again when it may.
func (r *retries) allow(pod *policy.Pod, past *attempts) bool {
	if past.inFlight || past.done || past.parked {
		return false
	}
	moved := past.conflict != "" && past.conflict != pod.ResourceVersion
	if left := time.Until(past.notBefore); left > 0 && !moved {
		r.queue.AddAfter(pod.UID, left)
		return false
	}
	return true
}

// note takes the outcome of a delete.
func (r *retries) note(pod *policy.Pod, past *attempts, err *kube.Error) {
	past.conflict, past.notBefore = "", time.Time{}
	switch {
	case err == nil:
		past.done, r.progress = true, true
		if past.count > 1 {
			r.probes = 0
			r.release(len(r.parked))
		}
		return
	// A 404 is final only once the watch agrees: NodeRestriction gives one for any pod that its own
	// cache lacks, as after a restart.
	case err.Failure == kube.Gone || err.Failure == kube.Conflict || err.Failure == kube.Refused:
		r.progress = r.progress || err.Failure == kube.Gone
		if err.Failure == kube.Conflict {
			past.conflict = pod.ResourceVersion
		}
		past.notBefore = time.Now().Add(backoff(firstBackoff, lastBackoff, past.backoffs))
		past.backoffs++
		r.queue.Add(pod.UID)
	default:
		past.parked = true
		r.parked = append(r.parked, parkedPod{pod.UID, past})
		r.armProbe()
	}

	pause := err.RetryAfter
	if pause == 0 && err.Failure == kube.Throttled {
		pause = firstBackoff
	}
	if until := time.Now().Add(pause); pause > 0 && until.After(r.pausedUntil) {
		r.paused, r.pausedUntil = time.After(pause), until
	}
}

func (r *retries) probeServer() {
	if r.progress {
		r.release(len(r.parked))
	} else {
		r.release(1)
	}
	r.probe, r.progress = nil, false
	r.probes++
	r.armProbe()
}

func (r *retries) armProbe() {
	if r.probe == nil && len(r.parked) > 0 {
		r.probe = time.After(backoff(firstProbe, lastProbe, r.probes))
	}
}

// release queues up to n parked pods, oldest first, and passes over those that have gone meanwhile.
func (r *retries) release(n int) {
	for ; n > 0 && len(r.parked) > 0; r.parked = r.parked[1:] {
		if p := r.parked[0]; p.past.parked {
			p.past.parked = false
			r.queue.Add(p.uid)
			n--
		}
	}
}

func backoff(first, last time.Duration, doublings int) time.Duration {
	return wait.Jitter(min(first<<min(doublings, 16), last), 0.1)
}
