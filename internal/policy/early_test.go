package policy

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Each of these is a way in which a pod could look older, or more surely a leftover, than it is.

// crashed ran for two days, and ended by itself some time ago by its node's clock.
func crashed(since time.Duration) *corev1.Pod {
	pod := leftover()
	pod.CreationTimestamp = ago(100 * time.Hour)
	pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: exited(ago(since))}
	pod.Status.ContainerStatuses[0].State.Terminated.StartedAt = ago(48 * time.Hour)
	return pod
}

func marked(pod *corev1.Pod, since time.Duration, reason string) *corev1.Pod {
	const message = "Pod was terminated in response to imminent node shutdown."
	pod.Status.Reason = reason
	pod.Status.Conditions = []corev1.PodCondition{condition(corev1.DisruptionTarget, corev1.ConditionTrue, ago(since), message)}
	return pod
}

func TestMarkThatIsOlderThanTheLastRunSaysNothing(t *testing.T) {
	for _, reason := range []string{"", "Terminated"} {
		old := Decide(NewPod(marked(crashed(time.Minute), 49*time.Hour, reason)), readySince(48*time.Hour), Default(), now)
		if old.Cause != Other || !old.DueAt.Equal(now.Add(59*time.Minute)) {
			t.Errorf("an old mark, with the reason %q: %+v", reason, old)
		}
		fresh := Decide(NewPod(marked(crashed(time.Minute), time.Minute, reason)), readySince(48*time.Hour), Default(), now)
		if fresh.Cause != Shutdown || fresh.Action != Delete {
			t.Errorf("a fresh mark, with the reason %q: %+v", reason, fresh)
		}
	}
}

// A second shutdown leaves the first one's mark as it is, so the pod may be a shutdown's after all.
func TestOldMarkShortensNoAge(t *testing.T) {
	p := Default()
	p.MinAge[Shutdown] = Never
	if v := Decide(NewPod(marked(crashed(time.Hour), 49*time.Hour, "")), readySince(time.Minute), p, now); v.Action != Keep {
		t.Errorf("%+v", v)
	}
}

func statusWrite(manager string, at metav1.Time) []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{Manager: manager, Subresource: "status", Time: &at}}
}

// conditionWrite is a manager's last write of a Node's condition.
func conditionWrite(manager string, condition corev1.NodeConditionType, field string, at metav1.Time) metav1.ManagedFieldsEntry {
	write := statusWrite(manager, at)[0]
	write.FieldsV1 = metav1.NewFieldsV1(fmt.Sprintf(`{"f:status":{"f:conditions":{"k:{\"type\":\"%s\"}":{"f:%s":{}}}}}`, condition, field))
	return write
}

// slowNode has a clock that is two hours behind, and has been Ready for some time. Its kubelet's binary is not called kubelet.
func slowNode(ready time.Duration) *Node {
	in := &corev1.Node{}
	in.ManagedFields = []metav1.ManagedFieldsEntry{
		conditionWrite("flanneld", corev1.NodeNetworkUnavailable, "lastHeartbeatTime", ago(50*time.Hour)),
		conditionWrite("kube-controller-manager", corev1.NodeReady, "lastTransitionTime", ago(49*time.Hour)),
		conditionWrite("k3s", corev1.NodeReady, "lastHeartbeatTime", ago(time.Second)),
	}
	in.Status.Conditions = []corev1.NodeCondition{{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue,
		LastHeartbeatTime: ago(2*time.Hour + time.Second), LastTransitionTime: ago(2*time.Hour + ready),
	}}
	return new(NewNode(in))
}

func TestSlowClockShortensNoAge(t *testing.T) {
	v := Decide(NewPod(crashed(2*time.Hour+time.Minute)), slowNode(48*time.Hour), Default(), now)
	if v.Cause != Other || !v.DueAt.Equal(now.Add(59*time.Minute)) {
		t.Errorf("a pod that ended a minute ago: %+v", v)
	}
	if v := Decide(NewPod(leftover()), slowNode(10*time.Second), Default(), now); v.Reason != NodeSettling {
		t.Errorf("a node that became Ready 10 s ago: %+v", v)
	}
}

func TestPodDidNotEndAfterItsStatusWasWritten(t *testing.T) {
	pod := crashed(90 * time.Minute) // The clock was still right then.
	pod.ManagedFields = statusWrite("kubelet", ago(90*time.Minute))
	if v := Decide(NewPod(pod), slowNode(48*time.Hour), Default(), now); v.Action != Delete {
		t.Errorf("%+v", v)
	}
}

func TestPodWithTooManyLabelsStaysWhereLabelsMatter(t *testing.T) {
	in := leftover()
	for i := range 5000 {
		in.Labels[fmt.Sprint("label-", i)] = "x"
	}
	pod := NewPod(in)
	if len(pod.labels) > 8<<10 {
		t.Errorf("it holds %d bytes of labels", len(pod.labels))
	}
	notWeb, _ := labels.Parse("app!=web")
	isWeb, _ := labels.Parse("app=web")
	selecting, overriding := Default(), Default()
	selecting.Selector = notWeb
	overriding.Overrides = []Override{{Selector: isWeb, MinAge: Ages{Shutdown: Never}}}
	for name, c := range map[string]struct {
		Policy
		want Action
	}{
		"the defaults": {Default().Within("", labels.Everything()), Delete}, "a selector": {selecting, Keep}, "an override": {overriding, Keep},
	} {
		if v := Decide(pod, readySince(time.Hour), c.Policy, now); v.Action != c.want {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestServerThatIsDaysBehindShortensNoAge(t *testing.T) {
	pod := crashed(time.Minute)
	pod.ManagedFields = statusWrite("kubelet", ago(time.Minute))
	pod.Status.InitContainerStatuses = exited(ago(99 * time.Hour))
	if v := Decide(NewPod(pod), readySince(99*time.Hour), Default(), now.Add(-48*time.Hour)); v.Action != Wait {
		t.Errorf("%+v", v)
	}
}
