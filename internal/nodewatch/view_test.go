package nodewatch

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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

// newView is an agent's that is off its node, unless it is given an uptime.
func newView(now func() time.Time, uptime time.Duration) *View {
	return New(Options{Node: "n", Now: now, Wall: now, Uptime: func(string) (time.Duration, bool) { return uptime, uptime > 0 }})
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
		v := newView(func() time.Time { return now }, 0)
		for _, node := range c.seen {
			v.NodeStore().Put(posted(node))
		}
		if got := v.Node(); !got.ReadySince.Equal(c.readySince) || !got.SettleFrom.Equal(c.settleFrom) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTimesAreWeighedAgainstTheUptime(t *testing.T) {
	booted := now.Add(-time.Hour)
	for name, c := range map[string]struct{ reported, readySince, settleFrom time.Time }{
		"Ready soon after the boot":       {booted.Add(time.Minute), booted, booted.Add(time.Minute)},
		"a blip before the agent":         {now.Add(-time.Minute), booted, now.Add(-time.Minute)},
		"a clock behind, or a quick boot": {booted.Add(-2 * time.Hour), booted.Add(-2 * time.Hour), booted},
	} {
		v := newView(func() time.Time { return now }, time.Hour)
		v.NodeStore().Put(posted(ready(c.reported, "a")))
		if got := v.Node(); !got.ReadySince.Equal(c.readySince) || !got.SettleFrom.Equal(c.settleFrom) {
			t.Errorf("%s: got %+v", name, got.Node)
		}
	}
}

func TestClockSteppingBackDoesNotStallTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var step time.Duration
		v := newView(func() time.Time { return time.Now().Add(step) }, 0)
		v.NodeStore().Put(posted(ready(time.Now(), "a")))
		step = -2 * time.Hour
		want := time.Now().Add(step)
		for range 3 { // It holds when the clock has caught up, too.
			if got := v.Node(); !got.SettleFrom.Equal(want) || !got.ReadySince.IsZero() {
				t.Errorf("got %+v", got)
			}
			time.Sleep(time.Hour)
		}
	})
}

func TestOnlyAChangeOfTheNodeIsAnnounced(t *testing.T) {
	v := newView(func() time.Time { return now }, 0)
	feed, store, node := v.NewFeed(), v.NodeStore(), posted(ready(now, "a"))
	for i, step := range []struct {
		do      func()
		changes int
		ready   bool
	}{
		{func() {}, 0, false},
		{func() { store.Replace([]*corev1.Node{node}) }, 1, true},
		{func() { store.Put(node) }, 0, true},
		{func() { store.Replace(nil) }, 1, false},
		{func() { store.Replace(nil) }, 0, false},
		{func() { store.Put(node) }, 1, true},
		{func() { store.Remove(node) }, 1, false},
	} {
		step.do()
		changes := len(feed.Take())
		if got := v.Node(); changes != step.changes || got.Ready != step.ready || got.Exists != step.ready {
			t.Errorf("step %d: %d changes, %+v", i, changes, got)
		}
	}
}

func pod(name, node, version string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: version}, Spec: corev1.PodSpec{NodeName: node}}
}

func TestOwnPodsAreAnnouncedAsTheyChange(t *testing.T) {
	v := newView(func() time.Time { return now }, 0)
	feed, store := v.NewFeed(), v.PodStore()
	list := func(pods ...*corev1.Pod) {
		var shrunk []*Pod
		for _, p := range pods {
			shrunk = append(shrunk, store.Shrink(p))
		}
		store.Replace(shrunk)
	}
	expect := func(want string) {
		t.Helper()
		var got []string
		for _, c := range feed.Take() {
			word := map[Kind]string{NodeChanged: "node", PodChanged: "put ", PodGone: "gone "}[c.Kind]
			if c.Pod != nil {
				word += c.Pod.Name
			}
			got = append(got, word)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	list(pod("a", "n", "1"), pod("b", "n", "1"), pod("c", "n", "1"), pod("foreign", "other", "1"))
	expect("put a, put b, put c")
	list(pod("a", "n", "1"), pod("b", "n", "2"))
	expect("put b, gone c")
}

func TestRuleIsToldOfAClockThatIsBehind(t *testing.T) {
	const behind = 2 * time.Hour
	v := New(Options{
		Node: "n", Now: func() time.Time { return now }, Wall: func() time.Time { return now.Add(-behind) },
		Uptime: func(string) (time.Duration, bool) { return time.Hour, true },
	})
	v.NodeStore().Put(posted(ready(now.Add(-behind-10*time.Second), "a")))
	in := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n"}, Status: corev1.PodStatus{Phase: corev1.PodFailed}}
	in.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Controller: new(true)}}
	in.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now.Add(-behind))}}

	verdict := policy.Decide(policy.NewPod(in), &v.Node().Node, policy.Default(), now)
	if verdict.Reason != policy.NodeSettling || !verdict.DueAt.Equal(now.Add(time.Hour)) {
		t.Errorf("a pod that has just ended, on a node that became Ready 10 s ago: %+v", verdict)
	}
}

func TestReaderThatFallsBehindIsToldSoAndHoldsNoOldPods(t *testing.T) {
	clock := now
	v := newView(func() time.Time { return clock }, 0)
	feed, store := v.NewFeed(), v.PodStore()
	v.NodeStore().Put(posted(ready(now, "a")))
	for range 30_000 {
		clock = clock.Add(time.Second)
		passing := store.Shrink(pod("job", "n", "1"))
		store.Put(passing)
		store.Remove(passing)
	}
	changes := feed.Take()
	if len(changes) > 3000 || changes[0].Kind != Skipped || !changes[0].Now.Equal(now) {
		t.Errorf("%d changes, of which the first is %+v", len(changes), changes[0])
	}
}

func TestWorkload(t *testing.T) {
	for want, c := range map[string][4]string{
		"Deployment/web":    {"apps/v1", "ReplicaSet", "web-5d9c7", "5d9c7"},
		"ReplicaSet/web-v2": {"apps/v1", "ReplicaSet", "web-v2", ""},
		"ReplicaSet/web-a":  {"example.test/v1", "ReplicaSet", "web-a", "a"},
		"StatefulSet/db-a":  {"apps/v1", "StatefulSet", "db-a", "a"},
		"StatefulSet/db":    {"apps/v1", "StatefulSet", "db\xff", ""},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"pod-template-hash": c[3]},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: c[0], Kind: c[1], Name: c[2], Controller: new(true)}},
		}}
		if got := NewPod(pod).State.Workload; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestServerThatIsAheadDoesNotMakeABlipABoot(t *testing.T) {
	v := New(Options{
		Node: "n", Now: func() time.Time { return now.Add(2 * time.Hour) }, Wall: func() time.Time { return now },
		Uptime: func(string) (time.Duration, bool) { return time.Hour, true },
	})
	v.NodeStore().Put(posted(ready(now.Add(-5*time.Minute), "a")))
	if got := v.Node().ReadySince; !got.Equal(now.Add(-time.Hour)) {
		t.Error(got)
	}
}
