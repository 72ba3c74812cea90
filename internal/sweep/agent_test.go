package sweep

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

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
		if len(r.sweeps) != 1 || r.sweeps[0].Swept != 1000 || r.sweeps[0].Outcomes["unknown"] != 1000 {
			r.Errorf("sweeps: %+v", r.sweeps)
		}
		if s := r.agent.pods; len(s.byUID)+s.bytes > 0 || s.count != s.held || s.count != [states]int{} {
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
		"pod opts out":   func(r *rig) { r.add("a", 1, func(p *policy.Pod) { p.OptedOut = true }) },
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

func TestEndlessSweepIsStillReported(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.run()
		for i := range 12 * 120 {
			r.add(fmt.Sprint(i, "-"), 1)
			time.Sleep(time.Second / 2)
		}
		if r.stop(); len(r.sweeps) != 3 {
			r.Errorf("sweeps: %+v", r.sweeps)
		}
	})
}

func TestPodsKeptForGoodAreNotHeld(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("job", 5000, func(p *policy.Pod) { p.Owner = policy.Job() })
		r.run()
		r.expectAfter(time.Hour, "job", 5000)
		if r.stop(); len(r.agent.pods.byUID) > 0 || r.lists != 1 {
			r.Errorf("%d entries, %d lists", len(r.agent.pods.byUID), r.lists)
		}
	})
}

func TestPodsThatFillTheMemoryStarveNoOther(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Refused, 0, 0)
		r.add("cursed", 40, heavy)
		r.add("evicted", 40, heavy, func(p *policy.Pod) { p.StatusReason = "Evicted" })
		r.add("healthy", 40, heavy)
		r.run()
		r.expectAfter(10*time.Second, "healthy", 0)
		r.add("late", 1, heavy)
		r.expectAfter(time.Second, "late", 0)
		if waiting := r.agent.Waiting(); waiting != 40 {
			r.Errorf("%d waiting", waiting)
		}
		time.Sleep(time.Hour)
		if r.stop(); r.peak > budget+2<<20 || r.lists > 100 {
			r.Errorf("%d bytes held, %d lists", r.peak, r.lists)
		}
	})
}

func TestWaitingPodsLeaveRoomForOneThatFails(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Refused, 0, 3)
		r.add("evicted", 30_000, func(p *policy.Pod) { p.StatusReason = "Evicted" })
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
		r.add("a", 1, func(p *policy.Pod) { p.Containers = []policy.Container{{Exited: true, ExitCode: 137}} })
		if r.expectAfter(time.Minute, "a", 0); len(r.logged("deleting")) != 2 {
			r.Error(r.logged("deleting"))
		}
	})
}

func TestQueueIsBoundedWhileTheLogBlocks(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.write = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		r.run()
		for i := range 2 * maxFollowed {
			r.add(fmt.Sprint(i, "-"), 1)
			r.remove(r.pods[fmt.Sprint(i, "-0")])
		}
		if n := r.agent.queue.Len(); n > maxFollowed+1 {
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
		if n := len(r.logged("would")); n != 40 {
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
