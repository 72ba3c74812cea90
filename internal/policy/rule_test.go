package policy

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

var now = time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

func readySince(d time.Duration) *Node {
	return &Node{Ready: true, ReadySince: ago(d).Time, SettleFrom: ago(d).Time}
}

func owner(apiVersion, kind string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: "x", Controller: new(true)}
}

func condition(kind corev1.PodConditionType, status corev1.ConditionStatus, at metav1.Time, message string) corev1.PodCondition {
	return corev1.PodCondition{Type: kind, Status: status, LastTransitionTime: at, Message: message}
}

func exited(at metav1.Time) []corev1.ContainerStatus {
	return []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: at}}}}
}

// leftover ended in a shutdown ten minutes ago.
func leftover() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "web-1", CreationTimestamp: ago(48 * time.Hour), Labels: map[string]string{"app": "web", "tier": ""},
			OwnerReferences: []metav1.OwnerReference{owner("apps/v1", "ReplicaSet")}, Annotations: map[string]string{},
		},
		Spec:   corev1.PodSpec{NodeName: "node-1"},
		Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Terminated", ContainerStatuses: exited(ago(10 * time.Minute))},
	}
}

func readCase(t *testing.T, name string, into any) {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err == nil {
		err = json.Unmarshal(content, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestPodShapes(t *testing.T) {
	var cases []struct {
		ID     string
		Pod    corev1.Pod
		Expect struct {
			Action     string
			Reason     Reason
			Cause      Cause
			FinishedAt time.Time
		}
	}
	readCase(t, "pod-shapes.json", &cases)
	if len(cases) != 23 {
		t.Fatalf("%d cases, want 23", len(cases))
	}
	for _, c := range cases {
		v, want := Decide(NewPod(&c.Pod), nil, Default(), now), c.Expect
		if v.Action.String() != want.Action || v.Reason != want.Reason || v.Cause != want.Cause ||
			!want.FinishedAt.IsZero() && !v.FinishedAt.Equal(want.FinishedAt) {
			t.Errorf("%s: got %+v, want %+v", c.ID, v, want)
		}
	}
}

func TestAfterRollingReboot(t *testing.T) {
	var list corev1.PodList
	readCase(t, "after-rolling-reboot.json", &list)
	got := map[string]int{}
	for _, pod := range list.Items {
		v := Decide(NewPod(&pod), nil, Default(), time.Date(2026, 12, 25, 10, 30, 0, 0, time.UTC))
		got[string(v.Reason)+string(v.Cause)]++
	}
	if want := (map[string]int{"leftovershutdown": 45, "not-terminated": 16, "job-history": 3, "no-controller": 1}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Each step makes an earlier row of the rule apply, on top of all the later ones.
func TestFirstRowThatAppliesWins(t *testing.T) {
	pod, node, p := leftover(), readySince(time.Hour), Default()
	for _, step := range []struct {
		change func()
		action Action
		reason Reason
	}{
		{func() {}, Delete, Leftover},
		{func() { p.MinAge[Shutdown] = time.Hour }, Wait, TooYoung},
		{func() { node = readySince(time.Second) }, Wait, NodeSettling},
		{func() { node = &Node{} }, Wait, NodeNotReady},
		{func() { node.Paused = true }, Wait, NodePaused},
		{func() { p.Namespaces.Exclude = []string{"sh*"} }, Keep, Excluded},
		{func() { pod.Annotations[KeepAnnotation] = "" }, Keep, OptedOut},
		{func() { pod.Spec.NodeName = "" }, Keep, NotOnANode},
		{func() { pod.OwnerReferences[0] = owner("apps.example.test/v1", "ReplicaSet") }, Keep, OtherOwner},
		{func() { pod.OwnerReferences[0], p.Owners = owner("batch/v1", "Job"), []Owner{Job()} }, Keep, JobHistory},
		{func() { pod.OwnerReferences[0].Controller = new(false) }, Keep, NoController},
		{func() { pod.OwnerReferences[0].APIVersion, pod.OwnerReferences[0].Kind = "v1", "Node" }, Keep, MirrorPod},
		{func() { pod.DeletionTimestamp = new(ago(0)) }, Keep, AlreadyDeleting},
		{func() { pod.Status.Phase = "failed" }, Keep, NotTerminated},
	} {
		step.change()
		if v := Decide(NewPod(pod), node, p, now); v.Action != step.action || v.Reason != step.reason {
			t.Errorf("got %s %s, want %s %s", v.Action, v.Reason, step.action, step.reason)
		}
	}
}

func TestZeroValuesKeep(t *testing.T) {
	for _, p := range []Policy{{}, {Owners: Default().Owners}} {
		if v := Decide(NewPod(leftover()), nil, p, now); v.Action != Keep || (Verdict{}).Action != Keep {
			t.Errorf("policy %+v gives %+v", p, v)
		}
	}
}

func TestOnlyFalseCancelsAnOptOut(t *testing.T) {
	for value, want := range map[string]Action{"false": Delete, "False": Keep, "no": Keep, "": Keep, "true": Keep} {
		pod := leftover()
		pod.Annotations[KeepAnnotation] = value
		if got := Decide(NewPod(pod), nil, Default(), now).Action; got != want {
			t.Errorf("%q: got %s, want %s", value, got, want)
		}
	}
}

func TestLosingAContainersEndDoesNotAgeThePod(t *testing.T) {
	pod := leftover()
	pod.Status.Conditions = []corev1.PodCondition{condition(corev1.PodReady, corev1.ConditionFalse, ago(40*time.Hour), "")}
	pod.Status.ContainerStatuses = exited(metav1.Time{})
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "status", Time: new(ago(time.Hour))}}
	if v := Decide(NewPod(pod), nil, Default().WithMinAge(24*time.Hour), now); v.Action != Wait {
		t.Errorf("%+v", v)
	}
}

func TestMinAgeAnnotation(t *testing.T) {
	for value, want := range map[string]Reason{
		"0": Leftover, "10m": Leftover, "11m": TooYoung, " 2d ": TooYoung, "never": OptedOut, "": OptedOut, "24": OptedOut, "1 day": OptedOut, "-1h": OptedOut,
	} {
		pod := leftover()
		pod.Annotations[MinAgeAnnotation] = value
		if got := Decide(NewPod(pod), nil, Default(), now).Reason; got != want {
			t.Errorf("%q: got %s, want %s", value, got, want)
		}
	}
}

func TestNamespacesAndSelector(t *testing.T) {
	for _, c := range []struct {
		include, exclude, selector string
		want                       Action
	}{
		{"shop", "", "", Delete},
		{"sho", "", "", Keep},
		{"a s?op", "b", "", Delete},
		{"*", "shop", "", Keep},
		{"", "", "app=web,tier", Delete},
		{"", "", "app in (db,web),!ap", Delete},
		{"", "", "app=we", Keep},
		{"", "", "!tier", Keep},
	} {
		p := Default()
		p.Namespaces = Namespaces{Include: strings.Fields(c.include), Exclude: strings.Fields(c.exclude)}
		p.Selector, _ = labels.Parse(c.selector)
		if got := Decide(NewPod(leftover()), nil, p, now).Action; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestCause(t *testing.T) {
	const shutdown = "Pod was terminated in response to imminent node shutdown."
	for _, c := range []struct {
		reason, message, disruption string
		node                        *Node
		want                        Cause
	}{
		{"NodeShutdown", "Pod was rejected: shutting down", "", nil, Shutdown},
		{"Evicted", "Pod was rejected: DiskPressure", "", nil, Rejected},
		{"OutOfmemory", "", shutdown, nil, Rejected},
		{"NodeAffinity", "", "", nil, Rejected},
		{"Evicted", "", shutdown, nil, Evicted},
		{"Preempting", "", "", nil, Evicted},
		{"", "", shutdown, nil, Shutdown},
		{"", "", "The node was low on resource: memory.", readySince(time.Minute), Evicted},
		{"", "", "", readySince(10 * time.Minute), Unmarked},
		{"", "", "", readySince(10*time.Minute + time.Second), Other},
		{"", "", "", &Node{ReadySince: now}, Other},
		{"", "", "", nil, Other},
	} {
		pod := leftover()
		pod.Status.Reason, pod.Status.Message = c.reason, c.message
		status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[c.disruption != ""]
		pod.Status.Conditions = []corev1.PodCondition{condition(corev1.DisruptionTarget, status, ago(time.Hour), c.disruption)}
		if got := Decide(NewPod(pod), c.node, Default(), now).Cause; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestFinishTime(t *testing.T) {
	const created = 48 * time.Hour
	write := func(subresource string, d time.Duration) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Subresource: subresource, Time: new(ago(d))}
	}
	writes := []metav1.ManagedFieldsEntry{write("status", 5*time.Hour), write("status", 3*time.Hour), write("", time.Hour)}
	for name, c := range map[string]struct {
		status corev1.PodStatus
		writes []metav1.ManagedFieldsEntry
		want   time.Duration
	}{
		"creation alone":       {want: created},
		"status write":         {writes: writes, want: 3 * time.Hour},
		"evidence beats write": {corev1.PodStatus{InitContainerStatuses: exited(ago(9 * time.Hour))}, writes, 9 * time.Hour},
		"ephemeral is latest":  {corev1.PodStatus{ContainerStatuses: exited(ago(time.Hour)), EphemeralContainerStatuses: exited(ago(time.Minute))}, nil, time.Minute},
		"early 1970":           {corev1.PodStatus{ContainerStatuses: exited(metav1.Unix(300, 0))}, writes, 3 * time.Hour},
		"a day ahead":          {corev1.PodStatus{ContainerStatuses: exited(ago(-24 * time.Hour))}, nil, -24 * time.Hour},
		"further ahead":        {corev1.PodStatus{ContainerStatuses: exited(ago(-25 * time.Hour))}, nil, created},
		"ready is false":       {corev1.PodStatus{Conditions: []corev1.PodCondition{condition(corev1.PodReady, "False", ago(time.Hour), "")}}, nil, time.Hour},
		"ready is true":        {corev1.PodStatus{Conditions: []corev1.PodCondition{condition(corev1.PodReady, "True", ago(time.Hour), "")}}, nil, created},
	} {
		pod := leftover()
		pod.Status, pod.ManagedFields = c.status, c.writes
		pod.Status.Phase = corev1.PodFailed
		if got := now.Sub(Decide(NewPod(pod), nil, Default(), now).FinishedAt); got != c.want {
			t.Errorf("%s: finished %s ago, want %s", name, got, c.want)
		}
	}
}

func TestPodOfUnknownAgeNeverComesOfAge(t *testing.T) {
	pod := leftover()
	pod.CreationTimestamp, pod.Status = metav1.Time{}, corev1.PodStatus{Phase: corev1.PodFailed}
	if v := Decide(NewPod(pod), readySince(time.Hour), Default(), now); v != (Verdict{Action: Wait, Reason: TooYoung, Cause: Other}) {
		t.Errorf("got %+v", v)
	}
}

func TestZeroAgeNeverWaitsForAClockThatIsAhead(t *testing.T) {
	pod := leftover()
	pod.Status.ContainerStatuses = exited(ago(-time.Hour))
	if v := Decide(NewPod(pod), nil, Default(), now); v.Action != Delete {
		t.Errorf("got %+v", v)
	}
}

func TestDueTimeIsTheLaterOfSettlingAndAge(t *testing.T) {
	for minAge, want := range map[time.Duration]time.Duration{0: 20 * time.Second, time.Hour: 50 * time.Minute} {
		pod, node, p := NewPod(leftover()), readySince(10*time.Second), Default().WithMinAge(minAge)
		due := Decide(pod, node, p, now).DueAt
		if due.Sub(now) != want || Decide(pod, node, p, due.Add(-1)).Action != Wait || Decide(pod, node, p, due).Action != Delete {
			t.Errorf("minAge %s: due in %s, want exactly %s", minAge, due.Sub(now), want)
		}
	}
}

func TestWithMinAgeLeavesNeverAndTheOriginal(t *testing.T) {
	p := Default()
	p.MinAge[Evicted] = Never
	if got := p.WithMinAge(time.Second).MinAge; got[Evicted] != Never || got[Other] != time.Second || p.MinAge[Other] != time.Hour {
		t.Errorf("got %v from %v", got, p.MinAge)
	}
}

func TestPodKeepsTheLongerAgeWhereItsNodesBootIsNotKnown(t *testing.T) {
	pod := leftover()
	pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: exited(ago(2 * time.Hour))}
	for unmarked, want := range map[time.Duration]Action{0: Delete, 24 * time.Hour: Wait, Never: Keep} {
		p := Default()
		p.MinAge[Unmarked] = unmarked
		if got := Decide(NewPod(pod), &Node{Ready: true}, p, ago(0).Time); got.Action != want {
			t.Errorf("with %s for unmarked: %+v", unmarked, got)
		}
	}
}
