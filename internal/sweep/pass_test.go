package sweep

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

func (r *rig) expectPass(want Counts) {
	r.Helper()
	got, err := r.pass()
	if err != nil || got != want {
		r.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestPassGivesEachFailureItsAttempts(t *testing.T) {
	for f, attempts := range map[kube.Failure]int{kube.Refused: 1, kube.Forbidden: 1, kube.Unreachable: 2, kube.ServerError: 4, kube.Conflict: 4, kube.Gone: 4} {
		inBubble(t, func(r *rig) {
			r.answer = cursed(f, 15*time.Second, 1)
			r.add("cursed", 10)
			r.add("healthy", 200)
			r.expectPass(Counts{Swept: 200, Failed: 10})
			if _, deletes := r.count("cursed"); deletes != 10*attempts {
				r.Errorf("%s: %d deletes of 10 pods, want %d each", f, deletes, attempts)
			}
		})
	}
}

func TestPassCountsEachPodOnceOverSeveralLists(t *testing.T) {
	for dryRun, want := range map[bool]Counts{false: {Swept: 40, Failed: 20, Waiting: 3, Kept: 2}, true: {WouldSweep: 60, Waiting: 3, Kept: 2}} {
		inBubble(t, func(r *rig) {
			r.settings.DryRun, r.answer = dryRun, cursed(kube.ServerError, 0, 0)
			r.add("cursed", 20, heavy)
			r.add("healthy", 40, heavy)
			r.add("evicted", 3, evicted)
			r.add("job", 2, ofJob)
			if r.expectPass(want); r.lists < 3 {
				r.Errorf("%d lists, so the pods fitted", r.lists)
			}
		})
	}
}

func TestPassEndsOnWhatHoldsForEveryPod(t *testing.T) {
	for name, fault := range map[string]func(*rig){
		"no record": func(r *rig) { r.write = func(context.Context) error { return errors.New("no space") } },
		"401":       func(r *rig) { r.answer = cursed(kube.Unauthorized, 0, 0) },
		"a long Retry-After": func(r *rig) {
			r.answer = func(context.Context, string, int) error {
				return &kube.Error{Failure: kube.Throttled, RetryAfter: 2 * maxPause, Err: errors.New("busy")}
			}
		},
		"server away": func(r *rig) {
			r.answer = func(context.Context, string, int) error {
				r.setNode(policy.Node{}, false)
				return failure(kube.Unreachable)
			}
		},
	} {
		inBubble(t, func(r *rig) {
			fault(r)
			r.add("cursed", 2000)
			if s, err := r.pass(); err == nil || s.Swept > 0 || time.Since(r.start) > 2*time.Second {
				r.Errorf("%s: %+v, %v", name, s, err)
			}
		})
	}
}
