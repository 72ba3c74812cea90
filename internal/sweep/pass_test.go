package sweep

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
)

func (r *rig) expectPass(swept int, left Counts) {
	r.Helper()
	got, err := r.pass()
	if err != nil || got.Swept != swept || got.Counts != left {
		r.Errorf("got %+v and %v, want %d and %+v", got, err, swept, left)
	}
}

func TestPassGivesEachFailureItsAttempts(t *testing.T) {
	for f, attempts := range map[kube.Failure]int{kube.Refused: 1, kube.Forbidden: 1, kube.Unreachable: 2, kube.ServerError: 4, kube.Conflict: 4, kube.Gone: 4} {
		inBubble(t, func(r *rig) {
			r.answer = cursed(f, 15*time.Second, 1)
			r.add("cursed", 10)
			r.add("healthy", 200)
			r.expectPass(200, Counts{Failed: 10})
			if _, deletes := r.count("cursed"); deletes != 10*attempts {
				r.Errorf("%s: %d deletes of 10 pods, want %d each", f, deletes, attempts)
			}
		})
	}
}

func TestPassCountsEachPodOnce(t *testing.T) {
	for _, dryRun := range []bool{false, true} {
		inBubble(t, func(r *rig) {
			r.settings.DryRun, r.answer = dryRun, cursed(kube.ServerError, 0, 0)
			r.add("cursed", 20)
			r.add("healthy", 40)
			r.add("evicted", 3, evicted)
			r.add("job", 2, ofJob)
			if dryRun {
				r.expectPass(0, Counts{WouldSweep: 60, Waiting: 3, Kept: 2})
			} else {
				r.expectPass(40, Counts{Failed: 20, Waiting: 3, Kept: 2})
			}
		})
	}
}

func TestPassReadsTheNodeAgainAfterASlowRecord(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.write = func(context.Context) error {
			r.locked(func() { r.node = downNode() })
			time.Sleep(nodeFreshness)
			return nil
		}
		r.add("a", 3)
		r.expectPass(0, Counts{Waiting: 3})
	})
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
				r.locked(func() { r.node = nil })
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

func TestPassTakesNoReturnToReadyForABoot(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("crashed", 1, func(p *corev1.Pod) { p.Status.Reason = "" })
		time.Sleep(time.Minute)
		r.node = readyNode(time.Now(), "boot-1")
		time.Sleep(time.Minute)
		r.expectPass(0, Counts{Waiting: 1})
		time.Sleep(time.Hour)
		r.expectPass(1, Counts{})
	})
}

// The rig ignores a query's node and namespace, as a faulty proxy might.
func TestPassKeepsToItsScopeWhateverTheServerSends(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("ours", 1, func(p *corev1.Pod) { p.Namespace = "shop" })
		r.add("edge", 1, func(p *corev1.Pod) { p.Namespace = "edge" })
		r.add("elsewhere", 1, func(p *corev1.Pod) { p.Namespace, p.Spec.NodeName = "shop", "m" })
		got, err := RunPass(r.Context(), PassOptions{Options: r.options(), Lister: r, Wall: r.wall, Node: "n", Namespace: "shop", Progress: func(int, int) {}})
		if err != nil || got.Swept != 1 || got.Counts != (Counts{}) {
			r.Errorf("got %+v and %v", got, err)
		}
		r.expectAfter(0, "ours", 0)
	})
}
