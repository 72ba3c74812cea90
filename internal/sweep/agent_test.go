package sweep

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// These tests are about time, so they run on synctest's clock, which also fails on a leaked goroutine.
// What depends on the API server is in test/integration.

type rig struct {
	*Agent
	mu             sync.Mutex
	answer         func(*policy.Pod) error
	after          []func(*rig, *policy.Pod) // a delete that worked
	sent           []time.Duration
	inFlight, most int
	sweeps         []Summary
	start          time.Time
}

func (r *rig) Node() (policy.Node, bool) {
	return policy.Node{Ready: true, SettleFrom: r.start}, true
}
func (*rig) Changed() <-chan struct{}              { return nil }
func (*rig) Now() time.Time                        { return time.Now() }
func (*rig) WouldSweep(Record)                     {}
func (*rig) Deleting(Record)                       {}
func (*rig) Swept(Record)                          {}
func (*rig) Skipped(Record, kube.Failure, int)     {}
func (*rig) DeleteFailed(Record, *kube.Error, int) {}
func (r *rig) SweepFinished(s Summary)             { r.sweeps = append(r.sweeps, s) }

func (r *rig) DeletePod(_ context.Context, pod *policy.Pod) error {
	r.mu.Lock()
	r.sent = append(r.sent, time.Since(r.start))
	r.inFlight++
	r.most = max(r.most, r.inFlight)
	r.mu.Unlock()
	time.Sleep(10 * time.Millisecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inFlight--
	err := r.answer(pod)
	if err == nil {
		r.Pods.Remove(pod)
		for _, f := range r.after {
			f(r, pod)
		}
	}
	return err
}

// run gives an agent some leftovers on a node that has just become Ready, and returns after it has stopped.
func run(t *testing.T, pods int, length time.Duration, answer func(*policy.Pod) error, after ...func(*rig, *policy.Pod)) *rig {
	r := &rig{answer: answer, after: after, start: time.Now()}
	r.Agent = NewAgent("n", r, r, r, config.Default())
	for i := range pods {
		r.Pods.Put(&policy.Pod{
			UID: fmt.Sprint(i), ResourceVersion: "1", Node: "n", Phase: "Failed", StatusReason: "Terminated",
			Owner: policy.Owner{Group: "apps", Kind: "ReplicaSet"},
		})
	}
	r.Pods.SetCurrent(true)
	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	r.Run(ctx)
	time.Sleep(drainTime)
	return r
}

func failing(f kube.Failure) error { return &kube.Error{Failure: f, Err: errors.New("no")} }

func TestSweepsAtTheDueTimeWithBoundedConcurrencyAndForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, 1000, time.Hour, func(*policy.Pod) error { return nil })
		if r.sent[0] != 30*time.Second || len(r.sent) != 1000 || r.most != 8 {
			t.Errorf("%d deletes from %s, %d at once; want 1000 from 30s, 8 at once", len(r.sent), r.sent[0], r.most)
		}
		if len(r.sweeps) != 1 || r.sweeps[0].Swept != 1000 {
			t.Errorf("sweeps: %+v", r.sweeps)
		}
		if held := len(r.attempts) + len(r.waiting); held > 0 {
			t.Errorf("%d entries are held for pods that are gone", held)
		}
	})
}

func TestRefusedPodBacksOffToMinutes(t *testing.T) {
	for _, f := range []kube.Failure{kube.Refused, kube.Conflict, kube.Gone} {
		synctest.Test(t, func(t *testing.T) {
			r := run(t, 1, 24*time.Hour, func(*policy.Pod) error { return failing(f) })
			if n := len(r.sent); r.sent[n-1]-r.sent[n-2] < lastBackoff || n < 250 || len(r.sweeps) > 0 {
				t.Errorf("%s: %d attempts in a day, and %d sweeps", f, n, len(r.sweeps))
			}
		})
	}
}

func TestEndlessSweepIsStillReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, 1, 12*time.Minute, func(*policy.Pod) error { return nil }, func(r *rig, gone *policy.Pod) {
			next := *gone
			next.UID = fmt.Sprint("again-", len(r.sent))
			r.Pods.Put(&next)
		})
		if len(r.sweeps) != 3 {
			t.Errorf("sweeps: %+v", r.sweeps)
		}
	})
}

func TestLongOutageCostsFewRequestsAndEndsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Hour)
		r := run(t, 500, time.Hour+7*time.Second, func(*policy.Pod) error {
			if time.Now().Before(back) {
				return failing(kube.ServerError)
			}
			return nil
		})
		if retries := len(r.sent) - 2*500; retries > int(time.Hour/lastProbe) || len(r.sweeps) != 1 || r.sweeps[0].Swept != 500 {
			t.Errorf("%d retries in the hour; sweeps within 7 s of its end: %+v", retries, r.sweeps)
		}
	})
}
