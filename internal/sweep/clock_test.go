package sweep

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// evictedNow has the true time, from its node and from the server that took its status.
func evictedNow(p *corev1.Pod) {
	evicted(p)
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}}
	p.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "status", Time: new(metav1.Now())}}
}

// jump puts the server's clock two hours ahead, and on a cluster of one machine that machine's too.
func (r *rig) jump(oneMachine bool) {
	r.serverAhead.Store(int64(2 * time.Hour))
	if oneMachine {
		r.machineAhead.Store(int64(2 * time.Hour))
	}
}

func TestPodKeepsItsHourWhenTheServersClockJumpsAhead(t *testing.T) {
	// Each leaves a pod that ended ten minutes ago, with the watch on the pods closed.
	for name, before := range map[string]func(*rig){
		"it was seen to end": func(r *rig) {
			r.add("a", 1, running)
			r.run()
			r.add("a", 1, evictedNow)
			time.Sleep(10 * time.Minute)
			r.view.PodStore().SetCurrent(false)
		},
		"it was found dead": func(r *rig) {
			r.add("a", 1, evictedNow)
			time.Sleep(5 * time.Minute)
			r.run()
			time.Sleep(5 * time.Minute)
			r.view.PodStore().SetCurrent(false)
		},
	} {
		for _, oneMachine := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				inBubble(t, func(r *rig) {
					before(r)
					r.jump(oneMachine)
					r.view.PodStore().SetCurrent(true)
					r.expectAfter(50*time.Minute-time.Second, "a", 1)
					r.expectAfter(2*time.Second, "a", 0)
				})
			})
		}
	}
}

func TestPodThatEndedUnseenBeforeTheClockJumpedKeepsItsHour(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a", 1, running)
		r.run()
		view := r.view
		view.PodStore().SetCurrent(false)
		time.Sleep(3 * time.Hour)
		r.view = nil
		r.add("a", 1, evictedNow)
		r.view = view
		r.jump(true)
		r.list()
		view.PodStore().SetCurrent(true)
		r.expectAfter(time.Hour-time.Second, "a", 1)
		r.expectAfter(2*time.Second, "a", 0)
	})
}

func TestServerThatIsAheadFromTheStartShortensNoAge(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a", 1, evictedNow)
		r.jump(false)
		if summary, err := r.pass(); err != nil || summary.Waiting != 1 {
			r.Fatalf("a pass: %+v, %v", summary, err)
		}
		r.run()
		r.expectAfter(time.Hour-time.Second, "a", 1)
		r.expectAfter(2*time.Second, "a", 0)
	})
}

func TestMachineThatIsYearsBehindKeepsAPodForOneAgeAtMost(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.machineAhead.Store(int64(-20 * 365 * 24 * time.Hour))
		r.add("a", 1, evictedNow)
		r.run()
		r.expectAfter(time.Hour+time.Second, "a", 0)
	})
}

func TestNodeKeepsItsSettleTimeWhenTheServersClockJumpsAhead(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.node = readyNode(r.start, "boot-1")
		r.add("a", 1)
		r.run()
		r.jump(true)
		r.agent.QueueAll()
		r.expectAfter(29*time.Second, "a", 1)
		r.expectAfter(2*time.Second, "a", 0)
	})
}
