package sweep

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

func TestSweepsAtTheDueTimeWithBoundedConcurrencyAndForgets(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.node.SettleFrom = r.start
		r.add("a", 1000)
		r.run()
		r.expectAfter(30*time.Second-time.Millisecond, "a", 1000)
		r.expectAfter(2*time.Second, "a", 0)
		time.Sleep(time.Hour)
		r.stop()
		if _, deletes := r.count("a"); deletes != 1000 || r.most != 8 || r.lists != 1 {
			r.Errorf("%d deletes, %d at once, %d lists; want 1000, 8 and 1", deletes, r.most, r.lists)
		}
		if s := &r.agent.store; len(s.entries)+s.bytes+len(r.agent.engine.recorded) > 0 || s.count != s.held || s.count != [states]int{} {
			r.Errorf("this is held for pods that are gone: %+v", s)
		}
	})
}

func TestNothingGoesOnAStaleView(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.nodeCurrent = false
		r.add("a", 3)
		r.run()
		r.expectAfter(time.Hour, "a", 3)
		r.agent.SetCurrent(false)
		r.setNode(policy.Node{Ready: true}, true)
		r.expectAfter(time.Hour, "a", 3)
		r.agent.SetCurrent(true)
		r.expectAfter(time.Second, "a", 0)
	})
}

func TestVerdictIsMadeAgainAfterASlowRecord(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"node goes down": func(r *rig) { r.setNode(policy.Node{}, true) },
		"pod opts out":   func(r *rig) { r.add("a", 1, annotated(policy.KeepAnnotation, "true")) },
		"dry run":        func(r *rig) { r.agent.SetSettings(Settings{Policy: policy.Default(), Concurrency: 8, DryRun: true}) },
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
		writes := 0
		r.write = func(context.Context) error {
			if time.Since(r.start) > time.Minute {
				return nil
			}
			r.locked(func() { writes++ })
			return errors.New("no space")
		}
		r.add("a", 500)
		r.run()
		r.expectAfter(time.Minute, "a", 500)
		r.expectAfter(3*time.Second, "a", 0)
		if writes > 8*61 {
			r.Errorf("%d writes in a minute", writes)
		}
	})
}

func TestStopWaitsASecondForDeletesInFlight(t *testing.T) {
	for takes, want := range map[time.Duration]string{drainTime / 2: "swept", time.Hour: "failed"} {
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
			if n := len(r.logged(want)); n != 8 || time.Since(r.start) > drainTime {
				r.Errorf("%d %s lines, and stopped after %s", n, want, time.Since(r.start))
			}
		})
	}
}

func TestConcurrencyFollowsAReload(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.run()
		for _, n := range []int{2, 20} {
			r.agent.SetSettings(Settings{Policy: policy.Default(), Concurrency: n})
			time.Sleep(time.Second)
			r.add("a", 100)
			r.expectAfter(time.Minute, "a", 0)
			if r.most != n {
				r.Errorf("%d at once, want %d", r.most, n)
			}
		}
	})
}

func TestRunningPodNeverReachesTheEngineAndIsNotOlderThanThat(t *testing.T) {
	inBubble(t, func(r *rig) {
		young := annotated(policy.MinAgeAnnotation, "20s")
		r.add("a", 1, young, running)
		r.run()
		if r.expectAfter(time.Hour, "a", 1); len(r.agent.store.uids()) > 0 {
			r.Error("it is held")
		}
		r.add("a", 1, young) // Its status says that it ended an hour ago.
		r.expectAfter(10*time.Second, "a", 1)
		r.agent.AskForList()
		r.expectAfter(10*time.Second-time.Millisecond, "a", 1)
		r.expectAfter(time.Second, "a", 0)
		if r.stop(); len(r.agent.seenRunning) > 0 {
			r.Error(r.agent.seenRunning)
		}
	})
}

func TestPodThatEndedWhileTheWatchWasCutHasTheAgeOfAnyOther(t *testing.T) {
	for _, age := range []time.Duration{0, policy.Never} {
		inBubble(t, func(r *rig) {
			r.settings.Policy.MinAge[policy.Unmarked] = age
			r.add("a", 1, running)
			r.run()
			r.expectAfter(time.Minute, "a", 1)
			r.agent.SetCurrent(false)
			time.Sleep(time.Minute)
			r.setNode(policy.Node{Ready: true, ReadySince: time.Now()}, true)
			time.Sleep(time.Minute)
			r.add("a", 1, func(p *corev1.Pod) { p.Status.Reason = "" })
			r.agent.SetCurrent(true)
			r.expectAfter(time.Second, "a", int(min(age, 1)))
		})
	}
}

func TestPodsSeenRunningAreBounded(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.run()
		r.expectAfter(time.Second, "job", 0)
		for batch := range 60 {
			r.add(fmt.Sprint("job", batch, "-"), 100, ofJob, running)
			r.add(fmt.Sprint("job", batch, "-"), 100, ofJob)
		}
		if r.stop(); len(r.agent.seenRunning) > maxSeenRunning {
			r.Error(len(r.agent.seenRunning))
		}
	})
}

func TestPodKeptAsOtherGoesOnceItsNodeHasBooted(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.settings.Policy.MinAge[policy.Other] = policy.Never
		r.add("a", 1, func(p *corev1.Pod) { p.Status.Reason = "" })
		r.run()
		r.expectAfter(2*time.Hour, "a", 1)
		r.setNode(policy.Node{Ready: true, ReadySince: time.Now()}, true)
		r.expectAfter(time.Second, "a", 0)
	})
}

func TestPodsKeptForGoodAreNotHeld(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("job", 5000, ofJob)
		r.run()
		r.expectAfter(time.Hour, "job", 5000)
		if r.stop(); len(r.agent.store.entries) > 0 || r.lists != 1 {
			r.Errorf("%d entries, %d lists", len(r.agent.store.entries), r.lists)
		}
	})
}

func TestPodsThatFillTheMemoryStarveNoOther(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Refused, 0, 0)
		r.add("cursed", 40, heavy)
		r.add("evicted", 40, heavy, evicted)
		r.add("healthy", 40, heavy)
		r.run()
		r.expectAfter(10*time.Second, "healthy", 0)
		r.add("late", 1, heavy)
		r.expectAfter(time.Second, "late", 0)
		if waiting := r.agent.Counts().Waiting; waiting != 40 {
			r.Errorf("%d waiting", waiting)
		}
		var before, resting int
		r.locked(func() { before = r.lists })
		time.Sleep(55 * time.Minute)
		r.locked(func() { resting = r.lists - before })
		r.expectAfter(6*time.Minute, "evicted", 0)
		// While nothing falls due there is only the periodic list. Any other brings at least one pod its first attempt.
		if r.stop(); r.peak > budget+2<<20 || resting > int(55*time.Minute/relistLatest)+1 || r.lists-resting > 121 {
			r.Errorf("%d bytes held, %d lists, %d of them at rest", r.peak, r.lists, resting)
		}
	})
}

func TestWaitingPodsLeaveRoomForOneThatFails(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Refused, 0, 3)
		r.add("evicted", 30_000, evicted)
		r.run()
		r.add("healthy", 1)
		r.expectAfter(20*time.Second, "healthy", 0)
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
		if r.expectAfter(time.Minute, "a", 0); len(r.logged(Deleting)) != 2 {
			r.Error(r.logged(Deleting))
		}
	})
}

func TestQueueIsBoundedWhileTheLogBlocks(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.write = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		r.run()
		for i := range 2 * maxQueue {
			r.add(fmt.Sprint(i, "-"), 1)
			r.remove(fmt.Sprint(i, "-0"))
		}
		if n := r.agent.queue.Len(); n > maxQueue+1 {
			r.Errorf("%d queued", n)
		}
	})
}

func TestDryRunLogsEachPodOnceHoweverMany(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.settings.DryRun = true
		r.add("a", 40, heavy)
		r.run()
		r.add("a", 40, heavy)
		r.expectAfter(time.Hour, "a", 40)
		if n := len(r.logged(WouldSweep)); n != 40 {
			r.Errorf("%d lines", n)
		}
		r.agent.SetSettings(Settings{Policy: policy.Default(), Concurrency: 8})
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

func TestLeftoversThatDidNotFitGoWhenDue(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.settings.Policy.SettleTime, r.node.Ready = 10*time.Second, false
		r.add("evicted", 40, heavy, evicted)
		r.add("left", 5)
		r.run()
		time.Sleep(time.Minute)
		r.setNode(policy.Node{Ready: true, SettleFrom: time.Now()}, true)
		r.expectAfter(9*time.Second, "left", 5)
		r.expectAfter(2*time.Second, "left", 0)
	})
}
