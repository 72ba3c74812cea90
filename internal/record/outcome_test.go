package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/internal/policy"
)

func TestOutcomesOfPublicReports(t *testing.T) {
	content, err := os.ReadFile("testdata/outcomes.json")
	var cases []struct {
		ID     string
		Pod    corev1.Pod
		Expect struct{ Action, Outcome string }
	}
	if err := errors.Join(err, json.Unmarshal(content, &cases)); err != nil || len(cases) != 11 {
		t.Fatal(len(cases), err)
	}
	for _, c := range cases {
		pod := NewPod(&c.Pod)
		action := policy.Decide(&pod.Pod, nil, policy.Default(), time.Date(2026, 1, 3, 9, 5, 0, 0, time.UTC)).Action
		if got := (Options{}).OutcomeOf(pod); string(got) != c.Expect.Outcome || action.String() != c.Expect.Action {
			t.Errorf("%s: got %s and %s, want %+v", c.ID, action, got, c.Expect)
		}
	}
}

// at is some seconds after the stop began.
func at(seconds int) string {
	return time.Unix(1_800_000_000+int64(seconds), 0).UTC().Format(time.RFC3339)
}

func end(name string, code int, reason string, after int) string {
	return fmt.Sprintf("{name: %s, state: {terminated: {exitCode: %d, reason: %s, startedAt: %q, finishedAt: %q}}}", name, code, reason, at(-9000), at(after))
}

func TestOutcomeFollowsTheEvidence(t *testing.T) {
	began := time.Unix(1_800_000_000, 0)
	shutdown, drain := Stop{Began: began, Shutdown: true}, Stop{Began: began, Drained: true}
	const app, madeUp = "containers: [{name: app}]", "state: {terminated: {exitCode: 137, reason: ContainerStatusUnknown}}"
	one := func(code int, reason string, after int) string {
		return "containerStatuses: [" + end("app", code, reason, after) + "]"
	}
	lastRun := fmt.Sprintf("restartCount: 9, lastState: {terminated: {exitCode: 7, finishedAt: %q}}", at(-60))
	for name, c := range map[string]struct {
		meta, spec, status string
		stop               Stop
		want               string // the outcome, its container, the seconds and the limit
	}{
		"refused":                   {status: "reason: OutOfcpu", want: "never-started"},
		"refused, with a made-up":   {status: "reason: NodeShutdown, containerStatuses: [{name: app, " + madeUp + "}]", want: "never-started"},
		"refused after it ran":      {status: "reason: NodeAffinity, containerStatuses: [{name: app, lastState: {terminated: {}}, " + madeUp + "}]", want: "unknown app"},
		"refused at a boot":         {meta: fmt.Sprintf("managedFields: [{subresource: status, time: %q}]", at(0)), status: fmt.Sprintf("reason: UnexpectedAdmissionError, startTime: %q", at(-2e6)), want: "unknown app"},
		"refused at once":           {meta: fmt.Sprintf("managedFields: [{subresource: status, time: %q}]", at(0)), status: fmt.Sprintf("reason: OutOfcpu, startTime: %q", at(0)), want: "never-started"},
		"still initialising":        {spec: "initContainers: [{name: i}]", status: "initContainerStatuses: [" + end("i", 137, "Error", 20) + "], containerStatuses: [{name: app, " + madeUp + "}]", want: "never-started"},
		"still pulling":             {status: "containerStatuses: [{name: app, state: {waiting: {reason: ImagePullBackOff}}}]", want: "never-started"},
		"no status":                 {spec: "initContainers: [{name: i}]", status: "initContainerStatuses: [" + end("i", 0, "Completed", -9000) + "]", want: "unknown app"},
		"one end lost":              {status: "containerStatuses: [" + end("b", 0, "Completed", 1) + ", {name: app, " + madeUp + "}]", want: "unknown app"},
		"the second failed":         {status: "containerStatuses: [" + end("app", 0, "Completed", 3) + ", " + end("b", 2, "Error", 1) + "]", stop: shutdown, want: "failed b 3"},
		"a sidecar after the app":   {spec: "initContainers: [{name: s, restartPolicy: Always}]", status: "initContainerStatuses: [" + end("s", 137, "Error", 3) + "], " + one(1, "Error", 1), stop: shutdown, want: "failed app 1"},
		"a debug shell killed":      {status: one(0, "Completed", 17) + ", ephemeralContainerStatuses: [" + end("d", 137, "Error", 20) + "]", stop: shutdown, want: "clean 17"},
		"backing off":               {status: "containerStatuses: [{name: app, state: {waiting: {reason: CrashLoopBackOff}}, " + lastRun + "}]", stop: shutdown, want: "already-failing app"},
		"the same, a moment later":  {status: fmt.Sprintf("conditions: [{type: Ready, status: 'False', lastTransitionTime: %q}], containerStatuses: [{name: app, %s, %s}]", at(-60), madeUp, lastRun), want: "already-failing app"},
		"lost, after an old crash":  {status: fmt.Sprintf("conditions: [{type: Ready, status: 'False', lastTransitionTime: %q}], containerStatuses: [{name: app, %s, %s}]", at(1), madeUp, lastRun), want: "unknown app"},
		"it ended before the drain": {status: one(1, "Error", -30), stop: drain, want: "already-failing app"},
		"its own grace":             {spec: "terminationGracePeriodSeconds: 5", status: one(137, "Error", 5), stop: shutdown, want: "killed app 5 pod"},
		"the node's":                {spec: "terminationGracePeriodSeconds: 120", status: one(137, "Error", 20), stop: shutdown, want: "killed app 20 node"},
		"the drain's":               {spec: "terminationGracePeriodSeconds: 120", status: one(137, "Error", 20), stop: drain, want: "killed app 20"},
		"a critical pod's":          {spec: "terminationGracePeriodSeconds: 120, priority: 2000001000", status: one(137, "Error", 30), stop: shutdown, want: "killed app"},
		"137 at once":               {status: one(137, "Error", 1), stop: shutdown, want: "failed app 1"},
		"137, and no start known":   {status: one(137, "Error", 1), want: "killed app"},
		"out of memory":             {status: one(137, "OOMKilled", 3), stop: shutdown, want: "oom-killed app 3"},
		"a child's OOM, in a drain": {status: one(143, "OOMKilled", 0), stop: drain, want: "clean 0"},
		"the same, while up":        {status: one(143, "OOMKilled", 0), want: "oom-killed app"},
		"kube-proxy":                {meta: "namespace: kube-system, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]", status: one(2, "Error", 0), want: "clean"},
		"one of that name":          {meta: "namespace: a, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]", status: one(2, "Error", 0), want: "failed app"},
		"a code that is accepted":   {meta: "namespace: monitoring", status: one(3, "Error", 0), want: "clean"},
		"another code there":        {meta: "namespace: monitoring", status: one(4, "Error", 0), want: "failed app"},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {%s}, spec: {%s, %s}, status: {phase: Failed, %s}}", c.meta, app, c.spec, c.status), &pod); err != nil {
			t.Fatal(name, err)
		}
		r := stopped(&pod, Options{CleanExits: []CleanExit{{policy.Override{Namespaces: policy.Namespaces{Include: []string{"monitoring"}}}, []int32{3}}}}, c.stop)
		got := string(r.Outcome)
		if r.Container != "" {
			got += " " + r.Container
		}
		if r.StopSeconds != nil {
			got += fmt.Sprint(" ", *r.StopSeconds)
		}
		if r.Limit != "" {
			got += " " + string(r.Limit)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRunBeforeABoot(t *testing.T) {
	before, after := metav1.Unix(100, 0), metav1.Unix(300, 0)
	running := func(since metav1.Time) corev1.ContainerState {
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: since}}
	}
	ran := func(since metav1.Time, code int32) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: since, ExitCode: code}}
	}
	for want, states := range map[string][2]corev1.ContainerState{
		"unknown in log 5":  {running(before), ran(before, 1)}, // The kubelet has yet to say.
		"killed in log 5":   {ran(before, 137), ran(before, 1)},
		"killed in log 4":   {running(after), ran(before, 137)},
		"unknown in log -1": {running(after), ran(after, 1)}, // A later restart has overwritten it.
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{Phase: "Running", ContainerStatuses: []corev1.ContainerStatus{{RestartCount: 5, State: states[0], LastTerminationState: states[1]}}}}
		r := Options{}.New(NewWatchedPod(pod).Before(&Boot{AtByNode: time.Unix(200, 0)}), policy.Verdict{}, "", NodeBack, Stop{})
		if got := fmt.Sprint(r.Outcome, " in log ", *r.Containers[0].LogOfRun); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
