package observe

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

func (r *rig) sweep(name string, answer kube.Failure, meanwhile func()) {
	pod := record.NewPod(r.pods[name])
	r.agent.Sending(name, 1)
	meanwhile()
	var err *kube.Error
	if answer != "" {
		err = &kube.Error{Failure: answer, Err: errors.New("no")}
	}
	r.agent.Answered(r.agent.Describe(pod, r.agent.ending(pod), policy.NewNode(r.node)), err, 1)
}

func (r *rig) swept(name string) { r.sweep(name, "", func() { r.delete(name); r.remove(name) }) }

// talosReboot ends a pod in each way that Talos does.
func (r *rig) talosReboot() {
	r.up("ReplicaSet", "StatefulSet", "StatefulSet2", "DaemonSet", "Job", "Job2", "bare", "static")
	r.pods["static"].Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""}
	r.end("Job2", 1)
	r.agent.Remove(r.pods["static"])
	r.shutDown()
	time.Sleep(time.Second)
	for name, code := range map[string]int32{"ReplicaSet": 1, "StatefulSet2": 1, "Job": 3, "bare": 0, "static": 0} {
		r.end(name, code, r.marked)
	}
	r.remove("StatefulSet2")
	time.Sleep(19 * time.Second)
	deadline := r.stamp()
	r.stop()
	r.remove("DaemonSet") // It stops more slowly than the agent.
	r.boot(time.Minute)
	r.start()
	r.restart("StatefulSet", 137, deadline)
}

func TestGracefulRebootHasEveryPodWhateverTheNodesClockSays(t *testing.T) {
	for _, behind := range []time.Duration{0, 72 * time.Hour, -72 * time.Hour} {
		inBubble(t, true, func(r *rig) {
			r.behind = behind
			r.talosReboot()
			const want = "graceful 1m30s DaemonSet=unknown Job=failed/1 ReplicaSet=failed/1 StatefulSet2=failed/1 StatefulSet=killed/20 bare=clean/1"
			r.expect(want)
			r.swept("ReplicaSet")
			r.expectTold("Job unclean in a reboot", "ReplicaSet unclean in a reboot", "StatefulSet unclean in a reboot", "StatefulSet2 by another", "StatefulSet2 unclean in a reboot")

			time.Sleep(time.Hour)
			facts := len(r.facts)
			r.start()
			r.expect(want)
			if r.expectTold(); len(r.facts) != facts+1 || r.kind != reboot.Graceful {
				r.Errorf("a restarted agent wrote %d facts, and the kind is %s", len(r.facts)-facts, r.kind)
			}
		})
	}
}

func TestWithoutAJournalARebootHasWhatIsLeftAndSaysSo(t *testing.T) {
	inBubble(t, false, func(r *rig) {
		r.talosReboot()
		r.expect("graceful no-journal Job=failed ReplicaSet=failed StatefulSet=killed bare=clean")
		r.swept("ReplicaSet")
		r.expectTold("Job unclean in a reboot", "ReplicaSet unclean in a reboot", "StatefulSet unclean in a reboot", "StatefulSet2 by another", "StatefulSet2 unclean in a reboot")

		// The pods that stay have a shutdown's marks, and must not make the next reboot a graceful one.
		time.Sleep(10 * time.Minute)
		r.crash()
		r.boot(time.Minute)
		r.restart("StatefulSet", 255, r.stamp())
		r.start()
		r.expect("earlier Job=failed bare=clean", "crash no-journal StatefulSet=lost")
		r.expectTold()
	})
}

func TestCrashIsDatedByTheSignOfLife(t *testing.T) {
	inBubble(t, true, func(r *rig) {
		r.up("ReplicaSet", "ReplicaSet2", "ReplicaSet3", "Job", "Job2")
		r.locked(func() {
			if r.saves > 62 {
				r.Errorf("%d writes in an hour", r.saves)
			}
		})
		time.Sleep(30 * time.Second)
		r.end("Job2", 0) // The sign of life has yet to say so.
		failedAt := r.stamp()
		r.crash()
		r.remove("ReplicaSet2")
		r.boot(6 * time.Minute)
		r.start()
		r.restart("ReplicaSet", 255, r.stamp())
		r.restart("ReplicaSet3", 1, failedAt)
		r.end("Job", 255)
		r.expect("crash 6m31s Job=lost ReplicaSet2=unknown ReplicaSet3=already-failing ReplicaSet=lost")
		r.expectTold()
	})
}

func TestDrainCountsOnlyIfARebootFollows(t *testing.T) {
	inBubble(t, true, func(r *rig) {
		r.up("ReplicaSet", "ReplicaSet2", "ReplicaSet3", "ReplicaSet4", "Job")
		drain := func(name string, code int32) {
			r.cordon(true)
			r.evict(name)
			time.Sleep(7 * time.Second)
			r.end(name, code)
			r.remove(name)
		}
		drain("ReplicaSet", 1)
		r.cordon(false)
		drain("ReplicaSet2", 2)
		r.start() // An upgrade in between loses nothing.
		r.evict("ReplicaSet3")
		r.remove("ReplicaSet3") // by force
		r.end("Job", 0)
		r.delete("ReplicaSet4") // in a rollout
		r.end("ReplicaSet4", 1)
		r.remove("ReplicaSet4")
		r.expectTold()
		r.shutDown()
		r.boot(time.Minute)
		r.start()
		r.expect("up ReplicaSet=failed/7", "graceful drained 1m10s ReplicaSet2=failed/7 ReplicaSet3=unknown")
		r.expectTold("ReplicaSet2 unclean in a reboot")
	})
}

func TestCancelledShutdownAndBlipAreNoReboot(t *testing.T) {
	for _, journal := range []bool{true, false} {
		inBubble(t, journal, func(r *rig) {
			r.up("ReplicaSet", "ReplicaSet2")
			r.shutDown()
			r.end("ReplicaSet", 1, r.marked)
			r.expect("down ReplicaSet=failed/0")
			r.setReady(corev1.ConditionTrue, "")
			r.setReady(corev1.ConditionUnknown, "")
			r.end("ReplicaSet2", 137, underPressure)
			r.setReady(corev1.ConditionTrue, "")
			r.start()
			r.expect(map[bool]string{true: "up ReplicaSet2=killed ReplicaSet=failed/0", false: "up ReplicaSet2=killed ReplicaSet=failed"}[journal])
			r.swept("ReplicaSet")
			r.swept("ReplicaSet2")
			r.expectTold("ReplicaSet unclean", "ReplicaSet2 unclean")
		})
	}
}

func TestPodReportedJustAfterReadyIsTheRebootsOwn(t *testing.T) {
	inBubble(t, false, func(r *rig) {
		r.up("ReplicaSet")
		r.shutDown()
		r.boot(time.Minute)
		r.start()
		r.expect("unknown no-journal ReplicaSet=unknown")
		r.end("ReplicaSet", 0, r.marked)
		r.expect("graceful no-journal ReplicaSet=clean")
	})
}

func TestRebootWhileTheServerIsAway(t *testing.T) {
	for journal, want := range map[bool]string{true: "graceful Job=killed ReplicaSet=clean", false: "graceful no-journal Job=killed ReplicaSet=clean"} {
		inBubble(t, journal, func(r *rig) {
			r.up("ReplicaSet", "Job")
			r.agent.SetCurrent(false)
			stoppedAt := r.stamp()
			r.boot(time.Minute)
			r.restart("ReplicaSet", 0, stoppedAt)
			r.end("Job", 137, func(p *corev1.Pod) { p.Status.ContainerStatuses[0].State.Terminated.FinishedAt = stoppedAt })
			r.start()
			r.expect(want)
		})
	}
}

func TestRebootThatNoAgentWasThereForIsNotComplete(t *testing.T) {
	inBubble(t, true, func(r *rig) {
		r.up()
		r.boot(time.Hour)
		r.start()
		r.expect("unknown no-agent")
	})
}

func TestOrdinaryJobAndRolloutRecordNothing(t *testing.T) {
	inBubble(t, true, func(r *rig) {
		r.up("Job", "ReplicaSet", "ReplicaSet2")
		r.end("Job", 1)
		r.delete("ReplicaSet")
		r.evict("ReplicaSet2") // The node is not cordoned.
		r.end("ReplicaSet", 1)
		r.end("ReplicaSet2", 1)
		r.list()
		r.remove("Job", "ReplicaSet", "ReplicaSet2")
		r.expect()
		if r.expectTold(); len(r.agent.running)+len(r.agent.ended) > 0 {
			r.Error("some are still held")
		}
	})
}

func TestWhoRemovedThePod(t *testing.T) {
	const name, another, counted = "ReplicaSet", "ReplicaSet by another", "ReplicaSet unclean"
	removal := func(r *rig) { r.delete(name); r.remove(name) }
	during := func(answer kube.Failure) func(*rig) {
		return func(r *rig) { r.sweep(name, answer, func() { removal(r) }) }
	}
	for who, c := range map[string]struct {
		play func(*rig)
		want []string
	}{
		"its controller":            {removal, []string{another, counted}},
		"while the watch was down":  {func(r *rig) { delete(r.pods, name); r.list() }, []string{another, counted}},
		"we, with the watch first":  {during(""), []string{counted}},
		"we, with the reply first":  {func(r *rig) { r.sweep(name, "", func() {}); removal(r) }, []string{counted}},
		"another, just before us":   {during(kube.Gone), []string{another, counted}},
		"we, but the reply is lost": {during(kube.Unreachable), []string{counted}},
		"another, after a refusal":  {func(r *rig) { r.sweep(name, kube.Refused, func() {}); removal(r) }, []string{another, counted}},
	} {
		t.Run(who, func(t *testing.T) {
			inBubble(t, false, func(r *rig) {
				r.up(name)
				r.end(name, 1)
				c.play(r)
				if r.expectTold(c.want...); len(r.agent.ended)+r.agent.held > 0 {
					r.Error("it is still held")
				}
			})
		})
	}
}

func TestDeletesThatComeTogetherAreOneSweepUnlessEndless(t *testing.T) {
	for apart, want := range map[time.Duration]int{time.Millisecond: 1, time.Second / 2: 3, 2 * time.Second: 1440} {
		synctest.Test(t, func(t *testing.T) {
			sweeps := make(chan Sweep, 2000)
			tally := &Tally{Finished: func(s Sweep) { sweeps <- s }}
			for range 1440 {
				tally.Sending("", 1)
				tally.Answered(record.Record{Outcome: record.Clean}, nil, 1)
				time.Sleep(apart)
			}
			time.Sleep(time.Minute)
			got, swept := len(sweeps), 0
			for range got {
				swept += (<-sweeps).Outcomes[record.Clean]
			}
			if got != want || swept != 1440 {
				t.Errorf("%s apart: %d sweeps of %d pods", apart, got, swept)
			}
		})
	}
}
