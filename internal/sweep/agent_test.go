package sweep

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

func TestSweepsAtTheDueTimeWithBoundedConcurrencyAndForgets(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.node = readyNode(r.start, "boot-1")
		r.add("a", 1000)
		r.run()
		r.expectAfter(30*time.Second-time.Millisecond, "a", 1000)
		r.expectAfter(2*time.Second, "a", 0)
		time.Sleep(time.Hour)
		r.stop()
		if _, deletes := r.count("a"); deletes != 1000 || r.most != 8 {
			r.Errorf("%d deletes, %d at once; want 1000 and 8", deletes, r.most)
		}
		if n := len(r.agent.sweeper.progress.byUID); n > 0 {
			r.Errorf("%d progress are held of pods that are gone", n)
		}
	})
}

func TestPodGetsOneDeleteThoughTheWatchLags(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.watchLags = true
		r.add("a", 1)
		r.run()
		r.expectAfter(time.Minute, "a", 0)
		r.agent.QueueAll()
		time.Sleep(time.Minute)
		if _, deletes := r.count("a"); deletes != 1 {
			r.Errorf("%d deletes", deletes)
		}
	})
}

func TestNothingGoesOnAStaleView(t *testing.T) {
	for name, setCurrent := range map[string]func(*rig, bool){
		"node": func(r *rig, current bool) { r.view.NodeStore().SetCurrent(current) },
		"pods": func(r *rig, current bool) { r.view.PodStore().SetCurrent(current) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.run()
				setCurrent(r, false)
				r.add("a", 3)
				r.expectAfter(time.Hour, "a", 3)
				setCurrent(r, true)
				r.expectAfter(time.Second, "a", 0)
			})
		})
	}
}

func TestVerdictIsMadeAgainAfterASlowRecord(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"node goes down": func(r *rig) { r.view.NodeStore().Put(downNode()) },
		"watch is cut":   func(r *rig) { r.view.NodeStore().SetCurrent(false) },
		"pod opts out":   func(r *rig) { r.add("a", 1, annotated(policy.KeepAnnotation, "true")) },
		"dry run":        func(r *rig) { r.reload(func(s *Settings) { s.DryRun = true }) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.write = func(context.Context) error { time.Sleep(time.Minute); return nil }
				r.add("a", 1)
				r.run()
				change(r)
				r.expectAfter(time.Hour, "a", 1)
			})
		})
	}
}

func TestPodsStayWhileTheirRecordsCannotBeWritten(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.write = func(context.Context) error {
			if time.Since(r.start) > time.Minute {
				return nil
			}
			return errors.New("no space")
		}
		r.add("a", 500)
		r.run()
		r.expectAfter(time.Minute, "a", 500)
		r.expectAfter(lastBackoff, "a", 0)
	})
}

func TestStopWaitsASecondForDeletesInFlight(t *testing.T) {
	for takes, want := range map[time.Duration]string{finishTime / 2: "swept", time.Hour: "failed"} {
		inBubble(t, func(r *rig) {
			r.answer = func(ctx context.Context, _ string, _ int) error {
				select {
				case <-ctx.Done():
				case <-time.After(takes):
				}
				return ctx.Err()
			}
			r.add("a", 20)
			r.run()
			r.stop()
			if n := len(r.logged(want)); n != 8 || time.Since(r.start) > finishTime {
				r.Errorf("%d %s lines, and stopped after %s", n, want, time.Since(r.start))
			}
		})
	}
}

func TestConcurrencyFollowsAReload(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.run()
		for _, n := range []int{2, 20} {
			r.reload(func(s *Settings) { s.Concurrency = n })
			time.Sleep(time.Second)
			r.add("a", 100)
			r.expectAfter(time.Minute, "a", 0)
			if r.most != n {
				r.Errorf("%d at once, want %d", r.most, n)
			}
		}
	})
}

func TestPodIsNoOlderThanWhenItWasLastSeenRunning(t *testing.T) {
	inBubble(t, func(r *rig) {
		young := annotated(policy.MinAgeAnnotation, "20s")
		r.add("a", 1, young, running)
		r.run()
		r.expectAfter(time.Hour, "a", 1)
		r.add("a", 1, young) // Its status says that it ended an hour ago.
		r.expectAfter(10*time.Second, "a", 1)
		r.add("a", 1, young) // A later version must not lose that.
		r.list()
		r.expectAfter(10*time.Second-time.Millisecond, "a", 1)
		r.expectAfter(time.Second, "a", 0)
	})
}

func TestPodThatEndedWhileTheWatchWasCutHasTheAgeOfAnyOther(t *testing.T) {
	for _, age := range []time.Duration{0, policy.Never} {
		inBubble(t, func(r *rig) {
			r.settings.Policy.MinAge[policy.Unmarked] = age
			r.add("a", 1, running)
			r.run()
			r.expectAfter(time.Minute, "a", 1)
			r.view.PodStore().SetCurrent(false)
			time.Sleep(time.Minute)
			r.view.NodeStore().Put(readyNode(time.Now(), "boot-2"))
			time.Sleep(time.Minute)
			r.add("a", 1, func(p *corev1.Pod) { p.Status.Reason = "" })
			r.view.PodStore().SetCurrent(true)
			r.expectAfter(time.Second, "a", int(min(age, 1)))
		})
	}
}

func TestPodKeptAsOtherGoesOnceItsNodeHasBooted(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.settings.Policy.MinAge[policy.Other] = policy.Never
		r.add("a", 1, func(p *corev1.Pod) { p.Status.Reason = "" })
		r.run()
		r.expectAfter(2*time.Hour, "a", 1)
		r.view.NodeStore().Put(readyNode(time.Now(), "boot-2"))
		r.expectAfter(31*time.Second, "a", 0)
	})
}

func TestRecordIsWrittenAgainWhenMoreIsKnown(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Refused, 0, 1)
		r.add("a", 1)
		r.run()
		r.add("a", 1, func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}}}}
		})
		r.expectAfter(time.Minute, "a", 0)
		if len(r.logged(Deleting)) != 2 {
			r.Error(r.logged(Deleting))
		}
	})
}

func TestDryRunLogsEachPodOnceHoweverMany(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.settings.DryRun = true
		r.add("a", 40)
		r.run()
		r.add("a", 40)
		r.expectAfter(time.Hour, "a", 40)
		if n := len(r.logged(WouldSweep)); n != 40 || r.agent.Counts() != (Counts{WouldSweep: 40}) {
			r.Errorf("%d lines, and %+v", n, r.agent.Counts())
		}
		r.reload(func(s *Settings) { s.DryRun = false })
		r.expectAfter(time.Second, "a", 0)
	})
}

// The client has no server, so a request would panic.
func TestPodWithoutItsIdentityIsNeverSent(t *testing.T) {
	for _, pod := range []policy.Pod{
		{Namespace: "a", UID: "c", ResourceVersion: "1"},
		{Namespace: "a", Name: "b", ResourceVersion: "1"},
		{Namespace: "a", Name: "b", UID: "c"},
	} {
		if err := (Client{}).DeletePod(t.Context(), &pod); kube.AsError(err).Failure != kube.Refused {
			t.Errorf("%+v: got %v", pod, err)
		}
	}
}

func TestWhoRemovedThePod(t *testing.T) {
	// during removes the pod while our DELETE is in flight, and then answers it.
	during := func(answer error) func(*rig) {
		return func(r *rig) {
			r.answer = func(context.Context, string, int) error {
				r.remove("a0")
				time.Sleep(time.Second)
				return answer
			}
			r.add("a", 1)
		}
	}
	after := func(answer error, removal func(*rig), shapes ...func(*corev1.Pod)) func(*rig) {
		return func(r *rig) {
			r.answer = func(context.Context, string, int) error { return answer }
			r.add("a", 1, shapes...)
			time.Sleep(time.Minute)
			removal(r)
		}
	}
	watched := func(r *rig) { r.remove("a0") }
	listed := func(r *rig) { r.view.PodStore().Replace(nil) }
	marked := func(r *rig) {
		r.add("a", 1, func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) })
		r.remove("a0")
	}
	for who, c := range map[string]struct {
		play      func(*rig)
		byAnother int
	}{
		"its controller":            {after(nil, marked, evicted), 1},
		"while the watch was down":  {after(nil, listed, evicted), 1},
		"another, after a refusal":  {after(failure(kube.Refused), watched), 1},
		"another, just before us":   {during(failure(kube.Gone)), 1},
		"we, with the watch first":  {during(nil), 0},
		"we, but the reply is lost": {during(failure(kube.Unreachable)), 0},
		"a Job's, by another":       {after(nil, watched, ofJob), 0},
	} {
		t.Run(who, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.run()
				c.play(r)
				time.Sleep(time.Hour)
				r.stop()
				if n := len(r.logged("by another")); n != c.byAnother || len(r.agent.sweeper.progress.byUID) > 0 {
					r.Errorf("%d lines, and the progress %v", n, r.agent.sweeper.progress.byUID)
				}
			})
		})
	}
}

func TestDeletesThatComeTogetherAreOneSweepUnlessEndless(t *testing.T) {
	for apart, want := range map[time.Duration]int{time.Millisecond: 1, time.Second / 2: 3, 2 * time.Second: 1440} {
		inBubble(t, func(r *rig) {
			r.run()
			for i := range 1440 {
				r.add(fmt.Sprint(i, "-"), 1)
				time.Sleep(apart)
			}
			time.Sleep(time.Minute)
			r.stop()
			swept := 0
			for _, s := range r.sweeps {
				swept += s.Swept
			}
			if len(r.sweeps) != want || swept != 1440 {
				t.Errorf("%s apart: %d sweeps of %d pods", apart, len(r.sweeps), swept)
			}
		})
	}
}

func TestRecordStandsOnlyIfItsPodMayHaveGoneByOurHand(t *testing.T) {
	answers := func(failures ...kube.Failure) func(*rig) {
		return func(r *rig) {
			r.answer = func(_ context.Context, _ string, attempt int) error {
				return failure(failures[min(attempt, len(failures))-1])
			}
		}
	}
	goesDownOnce := func(r *rig) {
		once := sync.OnceFunc(func() {
			r.view.NodeStore().Put(downNode())
			time.AfterFunc(time.Minute, func() { r.view.NodeStore().Put(r.node) })
		})
		r.write = func(context.Context) error { once(); return nil }
	}
	for name, c := range map[string]struct {
		prepare                        func(*rig)
		records, notDeleted, noAnswers int
	}{
		"confirmed":                       {func(*rig) {}, 1, 0, 0},
		"refused for an hour":             {answers(kube.Refused), maxRecords, maxRecords, 0},
		"lost, and then not found":        {answers(kube.Unreachable, kube.Gone), 1, 0, 0},
		"refused, and then lost":          {answers(kube.Refused, kube.Unreachable, kube.Gone), 2, 1, 0},
		"refused for long, and then lost": {answers(kube.Refused, kube.Refused, kube.Refused, kube.Unreachable, kube.Gone), maxRecords, maxRecords, 1},
		"not logged for long, and then lost": {func(r *rig) {
			answers(kube.Unreachable, kube.Gone)(r)
			r.logFails = true
			time.AfterFunc(10*time.Minute, func() { r.locked(func() { r.logFails = false }) })
		}, maxRecords, maxRecords, 1},
		"called off, and then sent": {goesDownOnce, 2, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				c.prepare(r)
				r.add("a", 1)
				r.run()
				time.Sleep(time.Hour)
				r.stop()
				if len(r.logged("journal")) != c.records || len(r.logged("not deleted")) != c.notDeleted || len(r.logged("no answer")) != c.noAnswers {
					r.Error(r.lines)
				}
			})
		})
	}
}
