package nodewatch

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func readyPod(change func(*corev1.Pod)) *Pod {
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now)}}
	in := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "u", OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", Controller: new(true)}}},
		Spec:       corev1.PodSpec{NodeName: "n"},
		Status: corev1.PodStatus{
			Phase:             corev1.PodRunning,
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: running}},
		},
	}
	change(in)
	return NewPod(in)
}

func unchanged(*corev1.Pod) {}

func TestPodIsNotReadyOnceItsProcessIsGone(t *testing.T) {
	for _, state := range []corev1.ContainerState{{Waiting: &corev1.ContainerStateWaiting{}}, {Terminated: &corev1.ContainerStateTerminated{}}} {
		pod := readyPod(func(p *corev1.Pod) { p.Status.ContainerStatuses[0].State = state })
		pod.State.ReadySince = now.Unix()
		if pod.State.IsReady() || pod.State.ReadyFrom() != 0 {
			t.Errorf("it is Ready with %v", &state)
		}
	}
	if !readyPod(unchanged).State.IsReady() {
		t.Error("a running pod is not Ready")
	}
}

func TestPodsThatGoDownWithTheirNodeHaveNoOutage(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"runs until it succeeds": func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyOnFailure },
		"has the mirror's mark":  func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} },
	} {
		if readyPod(change).State.CanBeDown() {
			t.Errorf("a pod that %s can be down", name)
		}
	}
	ofAnEarlyRecord := State{Identity: Identity{OwnerKind: "Node"}}
	if ofAnEarlyRecord.CanBeDown() || !readyPod(unchanged).State.CanBeDown() {
		t.Error("only the ReplicaSet's pod can be down")
	}
}

func TestInitContainerThatRestartsIsASidecar(t *testing.T) {
	pod := readyPod(func(p *corev1.Pod) {
		p.Spec.InitContainers = []corev1.Container{{Name: "setup"}, {Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	})
	roles := map[string]Role{}
	for _, c := range pod.State.Containers {
		roles[c.Name] = c.Role
	}
	if roles["setup"] != Init || roles["proxy"] != Sidecar {
		t.Error(roles)
	}
}

func TestContainerThatFailedIsKeptAmongTooMany(t *testing.T) {
	pod := readyPod(func(p *corev1.Pod) {
		for i := range 2 * maxContainers {
			p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Name: fmt.Sprint(i)})
		}
		failed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Name: "failed", State: failed})
	})
	if kept := pod.State.Containers; len(kept) != maxContainers || kept[0].Name != "failed" {
		t.Errorf("%d are kept, and the first is %s", len(kept), kept[0].Name)
	}
}

func TestOnlyARecentMinuteMakesAJobACronJobs(t *testing.T) {
	minute := now.Unix() / 60
	for job, want := range map[string]string{
		fmt.Sprint("backup-", minute):         "CronJob/backup",
		fmt.Sprint(minute):                    "",
		fmt.Sprint("backup-", minute+2*24*60): "",
		"backup-now":                          "",
	} {
		if got := CronJobOf(job, now); got != want {
			t.Errorf("%s: got %q", job, got)
		}
	}
}

func TestEndThatOnlyTheLastVersionShowsIsAnnounced(t *testing.T) {
	v := newView(func() time.Time { return now }, 0)
	v.PodStore().Put(readyPod(unchanged))
	feed := v.NewFeed()
	v.PodStore().Remove(readyPod(func(p *corev1.Pod) { p.ResourceVersion, p.Status.Phase = "2", corev1.PodFailed }))
	changes := feed.Take()
	if last := changes[len(changes)-1]; !last.DeadPodWent() {
		t.Errorf("got %+v", last)
	}
}

func TestPodThatWasAdmittedCountsAsSeenRunning(t *testing.T) {
	for _, admittedAt := range []*metav1.Time{nil, new(metav1.NewTime(now))} {
		v := newView(func() time.Time { return now }, 0)
		v.PodStore().Put(readyPod(func(p *corev1.Pod) { p.Status.Phase, p.Status.StartTime = corev1.PodPending, admittedAt }))
		v.PodStore().Put(readyPod(func(p *corev1.Pod) { p.ResourceVersion, p.Status.Phase = "2", corev1.PodFailed }))
		if seen := v.ForTheRule(v.Pod("u")).Seen; seen.Running.IsZero() != (admittedAt == nil) {
			t.Errorf("admitted at %v: got %+v", admittedAt, seen)
		}
	}
}

func TestNewBootIDTakesTheUptimeAgain(t *testing.T) {
	clock := now
	v := newView(func() time.Time { return clock }, time.Minute)
	v.NodeStore().Put(posted(ready(now, "a")))
	clock = now.Add(time.Hour)
	v.NodeStore().Put(posted(ready(clock, "b")))
	if got := v.Node().State.BootedAt; got != clock.Add(-time.Minute).Unix() {
		t.Errorf("it booted at %s", time.Unix(got, 0))
	}
}

func TestUptimeOfAnotherMachineIsNotTheNodes(t *testing.T) {
	if _, onTheNode := Uptime(false)("another machine's boot ID"); onTheNode {
		t.Error("it is taken")
	}
}
