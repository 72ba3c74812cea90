package sweep

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

func TestRefusedPodBacksOffToMinutes(t *testing.T) {
	for _, f := range []kube.Failure{kube.Refused, kube.Conflict, kube.Gone} {
		inBubble(t, func(r *rig) {
			r.answer = cursed(f, 0, 0)
			r.add("cursed", 1)
			r.run()
			time.Sleep(24 * time.Hour)
			r.stop()
			sent := r.sent["cursed0"]
			if n := len(sent); sent[n-1]-sent[n-2] < lastBackoff || n < 250 {
				r.Errorf("%s: %d attempts in a day", f, n)
			}
		})
	}
}

func TestWatchEventsDoNotShortenABackoff(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Conflict, 0, 0)
		r.run()
		for range 58 * 40 {
			r.add("cursed", 1)
			time.Sleep(time.Second / 58)
		}
		if _, deletes := r.count("cursed"); deletes != 6 {
			r.Errorf("%d deletes in 40 s, want those at 0, 1, 3, 7, 15 and 31 s", deletes)
		}
	})
}

func TestLongOutageCostsFewRequestsAndEndsAtOnce(t *testing.T) {
	for _, f := range []kube.Failure{kube.ServerError, kube.Forbidden, kube.Unauthorized, kube.Unreachable} {
		inBubble(t, func(r *rig) {
			r.answer = func(context.Context, string, int) error {
				if time.Since(r.start) < time.Hour {
					return failure(f)
				}
				return nil
			}
			r.add("a", 500)
			r.run()
			r.expectAfter(time.Hour+7*time.Second, "a", 0)
			if _, deletes := r.count("a"); deletes-3*500 > int(time.Hour/probeEvery) {
				r.Errorf("%s: %d deletes", f, deletes)
			}
		})
	}
}

func TestHealthyPodIsNotStuckBehindThoseThatAlwaysFail(t *testing.T) {
	for name, c := range map[string]struct {
		arrives, within time.Duration
		fails           int
	}{
		"with them":            {0, 10 * time.Second, 1},
		"after them":           {time.Minute, 10 * time.Second, 1},
		"and draws two":        {time.Minute, 10 * time.Second, 2},
		"in a short outage":    {time.Minute, 30 * time.Second, 4},
		"hours after they did": {3 * time.Hour, 10 * time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.answer = cursed(kube.ServerError, 0, c.fails)
				r.add("cursed", 200)
				r.run()
				time.Sleep(c.arrives)
				r.add("healthy", 1)
				r.expectAfter(c.within, "healthy", 0)
			})
		})
	}
}

func TestPodThatMetAnOutageIsNotStuckAmongThoseThatAlwaysFail(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = func(_ context.Context, name string, _ int) error {
			if name == "healthy0" && time.Since(r.start) > 10*time.Minute+20*time.Second {
				return nil
			}
			return failure(kube.ServerError)
		}
		r.add("cursed", 100)
		r.run()
		time.Sleep(10 * time.Minute)
		r.add("healthy", 1)
		time.Sleep(5 * time.Second)
		r.add("cursed-later", 1)
		r.expectAfter(25*time.Second, "healthy", 0)
	})
}

func TestOthersSuccessDoesNotShortenABackoff(t *testing.T) {
	for _, othersFail := range []int{0, 2} {
		inBubble(t, func(r *rig) {
			r.answer = cursed(kube.ServerError, 0, othersFail)
			r.add("cursed", 200)
			r.run()
			for i := range 120 {
				r.add(fmt.Sprint("healthy", i, "-"), 1)
				time.Sleep(5 * time.Second)
			}
			r.expectAfter(10*time.Second, "healthy", 0)
			const own, probes = 10, int(11 * time.Minute / probeEvery)
			if _, deletes := r.count("cursed"); deletes > 200*own+probes {
				r.Errorf("%d deletes in 10 minutes", deletes)
			} else {
				r.Logf("%d deletes in 10 minutes", deletes)
			}
		})
	}
}

func TestPodsThatHangLeaveWorkersForTheOthers(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Refused, 10*time.Second, 0)
		r.add("cursed", 200)
		r.run()
		time.Sleep(10 * time.Minute)
		r.add("healthy", 100)
		r.expectAfter(time.Second, "healthy", 0)
	})
}

func TestRetryAfterHoldsEveryDelete(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = func(_ context.Context, name string, attempt int) error {
			if e := failure(kube.Throttled); name == "a0" && attempt == 1 {
				e.RetryAfter = time.Minute
				return e
			}
			return nil
		}
		r.add("a", 1)
		r.run()
		time.Sleep(time.Second)
		r.add("b", 5)
		r.expectAfter(58*time.Second, "", 6)
		r.expectAfter(2*time.Second, "", 0)
	})
}

func TestPodThatNoLongerGoesTakesNoProbe(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"it waits":    annotated(policy.MinAgeAnnotation, "24h"),
		"it is kept":  annotated(policy.KeepAnnotation, "true"),
		"it is going": func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.answer = func(context.Context, string, int) error {
					if time.Since(r.start) < 2*time.Minute {
						return failure(kube.Forbidden)
					}
					return nil
				}
				r.add("a", 20)
				r.run()
				time.Sleep(30 * time.Second)
				r.add("changed", 10)
				time.Sleep(30 * time.Second)
				r.add("changed", 10, change)
				r.expectAfter(time.Minute+10*time.Second, "a", 0)
			})
		})
	}
}
