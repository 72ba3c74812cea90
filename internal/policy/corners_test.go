package policy

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestOverrideShortensNoAgeOfAPodThatItDoesNotMatch(t *testing.T) {
	for name, c := range map[string]struct {
		match Override
		want  Action
	}{
		"its owner":     {Override{Owners: []Owner{ReplicaSet()}}, Delete},
		"another owner": {Override{Owners: []Owner{{"apps", "StatefulSet"}}}, Wait},
		"its phase":     {Override{Phase: "Failed"}, Delete},
		"another phase": {Override{Phase: "Succeeded"}, Wait},
	} {
		p := Default().WithMinAge(time.Hour)
		c.match.MinAge = Ages{Shutdown: 0}
		p.Overrides = []Override{c.match}
		if got := Decide(NewPod(leftover()), readySince(time.Minute), p, now).Action; got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestFlagsOnlyNarrowThePolicy(t *testing.T) {
	everything := labels.Everything()
	ofWeb := labels.SelectorFromSet(labels.Set{"app": "web"})
	ofMail := labels.SelectorFromSet(labels.Set{"app": "mail"})
	for name, c := range map[string]struct {
		policy Policy
		sweeps bool
	}{
		"its namespace and its label":          {Default().Within("shop", ofWeb), true},
		"another namespace":                    {Default().Within("edge", everything), false},
		"another label":                        {Default().Within("", ofMail), false},
		"its label, which the config bars":     {Default().Within("", ofMail).Within("", ofWeb), false},
		"its namespace, which the config bars": {Default().Within("edge", everything).Within("shop", everything), false},
	} {
		pod := NewPod(leftover())
		deletes := Decide(pod, readySince(time.Minute), c.policy, now).Action == Delete
		if deletes != c.sweeps || c.policy.Sweeps(pod) != c.sweeps {
			t.Errorf("%s: deletes is %t", name, deletes)
		}
	}
}

func TestPodThatIsOnNoNodeIsNoCandidate(t *testing.T) {
	pod := leftover()
	pod.Spec.NodeName = ""
	if Default().Candidate(NewPod(pod)) {
		t.Error("it is one")
	}
}

func TestDurationThatCannotBeHeldIsRefused(t *testing.T) {
	// The last is a little over 2^64 ns, and would wrap around to less than a day.
	for _, text := range []string{"1.2.3w", "9999w", "213504d"} {
		if d, ok := ParseDuration(text); ok {
			t.Errorf("%s is taken for %s", text, d)
		}
	}
}

func TestMarkOfEitherWordingIsAShutdown(t *testing.T) {
	for _, message := range []string{"Pod was terminated in response to imminent node shutdown.", "Pod was rejected as the node is shutting down."} {
		pod := leftover()
		pod.Status.Reason = ""
		pod.Status.Conditions = []corev1.PodCondition{condition(corev1.DisruptionTarget, corev1.ConditionTrue, ago(time.Minute), message)}
		if got := NewPod(pod).StatedCause(); got != Shutdown {
			t.Errorf("%s: got %s", message, got)
		}
	}
}

func TestContainerThatStillShowsAsRunningOutdatesAMark(t *testing.T) {
	pod := leftover()
	pod.Status.Conditions = []corev1.PodCondition{condition(corev1.DisruptionTarget, corev1.ConditionTrue, ago(time.Hour), "node shutdown")}
	pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(time.Minute)}}
	if got := NewPod(pod).StatedCause(); got != "" {
		t.Errorf("got %s", got)
	}
}

func TestClocksThatAgreeToAMomentDelayNoPod(t *testing.T) {
	p := Default().WithMinAge(10 * time.Minute)
	for lead, want := range map[time.Duration]Action{SameMoment: Delete, SameMoment + time.Second: Wait} {
		pod := NewPod(leftover())
		pod.Seen = Seen{Ended: now, Lead: lead}
		if got := Decide(pod, readySince(time.Minute), p, now).Action; got != want {
			t.Errorf("a lead of %s: got %s", lead, got)
		}
	}
}

func TestNodeSettlesFromNoLaterThanItsLastPost(t *testing.T) {
	posted := ago(time.Minute)
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(2 * time.Minute), LastHeartbeatTime: ago(time.Hour)}
	writes := []metav1.ManagedFieldsEntry{{Subresource: "status", Time: &posted}, conditionWrite("kubelet", corev1.NodeReady, "lastHeartbeatTime", posted)}
	node := NewNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{ManagedFields: writes}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{ready}}})
	if node.Behind == 0 || !node.SettleFrom.Equal(posted.Time) {
		t.Errorf("got %+v", node)
	}
}

func TestLongTextIsClipped(t *testing.T) {
	pod := leftover()
	pod.Status.Message = strings.Repeat("x", 100*maxMessage)
	if n := len(NewPod(pod).StatusMessage); n > maxMessage+len("…") {
		t.Errorf("%d bytes are kept", n)
	}
}
