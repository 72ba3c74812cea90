package nodewatch

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

var now = time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC)

func ready(since time.Time, bootID string) policy.Node {
	return policy.Node{Name: "n", Ready: true, ReadySince: since, SettleFrom: since, BootID: bootID}
}

// posted is the Node as the server would have it.
func posted(n policy.Node) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{BootID: n.BootID}}}
	if n.Paused {
		node.Annotations = map[string]string{policy.KeepAnnotation: "true"}
	}
	if n.Ready {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(n.ReadySince)}}
	}
	return node
}

func TestTimesAreWeighedAgainstWhatWasSeen(t *testing.T) {
	earlier, never := now.Add(-time.Hour), time.Time{}
	for name, c := range map[string]struct {
		seen                   []policy.Node
		readySince, settleFrom time.Time
	}{
		"started after Ready":        {[]policy.Node{ready(earlier, "a")}, earlier, earlier},
		"heartbeat":                  {[]policy.Node{ready(earlier, "a"), ready(earlier, "a")}, earlier, earlier},
		"new boot ID alone":          {[]policy.Node{ready(earlier, "a"), ready(earlier, "b")}, now, now},
		"reboot missed":              {[]policy.Node{ready(earlier.Add(-time.Hour), "a"), ready(earlier, "b")}, earlier, now},
		"seen, clock behind":         {[]policy.Node{{Name: "n"}, ready(earlier, "b")}, earlier, now},
		"a blip":                     {[]policy.Node{ready(earlier, "a"), {Name: "n", BootID: "a"}, ready(now, "a")}, earlier, now},
		"a blip, not seen to begin":  {[]policy.Node{ready(earlier, "a"), ready(now, "a")}, earlier, now},
		"started in a blip":          {[]policy.Node{{Name: "n", BootID: "a"}, ready(now, "a")}, never, now},
		"a boot, not Ready at first": {[]policy.Node{ready(earlier, "a"), {Name: "n", BootID: "b"}, ready(now, "b")}, now, now},
		"paused and resumed":         {[]policy.Node{ready(earlier, "a"), {Name: "n", BootID: "a", Ready: true, Paused: true, ReadySince: earlier, SettleFrom: earlier}, ready(earlier, "a")}, earlier, earlier},
		"clock in 1970":              {[]policy.Node{ready(time.Unix(20, 0), "a")}, never, now},
		"clock hours ahead":          {[]policy.Node{ready(now.Add(time.Hour), "a")}, never, now},
		"clock a moment ahead":       {[]policy.Node{ready(now.Add(time.Second), "a")}, now.Add(time.Second), now},
		"another node is Ready":      {[]policy.Node{{Name: "n"}, {Name: "other", Ready: true, ReadySince: now}}, never, never},
	} {
		w := New("n", func() time.Time { return now })
		for _, node := range c.seen {
			w.Put(posted(node))
		}
		if got, _ := w.Node(); !got.ReadySince.Equal(c.readySince) || !got.SettleFrom.Equal(c.settleFrom) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestClockSteppingBackDoesNotStallTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var step time.Duration
		w := New("n", func() time.Time { return time.Now().Add(step) })
		w.Put(posted(ready(time.Now(), "a")))
		step = -2 * time.Hour
		want := time.Now().Add(step)
		for range 3 { // It holds when the clock has caught up, too.
			if got, _ := w.Node(); !got.SettleFrom.Equal(want) || !got.ReadySince.IsZero() {
				t.Errorf("got %+v", got)
			}
			time.Sleep(time.Hour)
		}
	})
}

func TestOnlyAChangeIsSignalled(t *testing.T) {
	w := New("n", time.Now)
	for i, step := range []struct {
		do             func()
		changed, ready bool
	}{
		{func() {}, false, false},
		{func() {
			_ = w.Replace(func(each func(*corev1.Node)) error { each(posted(ready(now, "a"))); return nil })
		}, true, true},
		{func() { w.Put(posted(ready(now, "a"))) }, false, true},
		{func() { _ = w.Replace(func(func(*corev1.Node)) error { return nil }) }, true, false},
		{func() { w.Put(posted(ready(now, "a"))) }, true, true},
		{func() { w.Remove(posted(ready(now, "a"))) }, true, false},
	} {
		step.do()
		changed := len(w.Changed()) == 1
		if changed {
			<-w.Changed()
		}
		if node, _ := w.Node(); changed != step.changed || node.Ready != step.ready || w.Exists() != step.ready {
			t.Errorf("step %d: changed %t, %+v", i, changed, node)
		}
	}
}
