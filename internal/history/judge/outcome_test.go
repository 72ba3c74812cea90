package judge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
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
		pod := nodewatch.NewPod(&c.Pod)
		action := policy.Decide(&pod.Pod, nil, policy.Default(), time.Date(2026, 1, 3, 9, 5, 0, 0, time.UTC)).Action
		got := record.Outcome("")
		if pod.Terminated() {
			got = of(&c.Pod).Outcome
		}
		if string(got) != c.Expect.Outcome || action.String() != c.Expect.Action {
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

// stop is what an agent saw begin, at the second 0.
type stop int

const (
	nothing stop = iota
	shutdown
	drain
)

// stopped judges a pod that had been running since long before.
func stopped(in *corev1.Pod, config notes.Config, how stop) *record.Pod {
	const began = 1_800_000_000
	last := config.NoteOf(nodewatch.NewPod(in))
	last.At = began + 100
	if how == nothing {
		end := Alone(last)
		return end.Record()
	}
	up := nodewatch.NodeState{BootID: "a", Ready: true}
	down := nodewatch.NodeState{BootID: "a", ShuttingDown: true, Since: began}
	if how == drain {
		down = nodewatch.NodeState{BootID: "a", Ready: true, Cordoned: true}
		last.Pod.DeletedAt, last.Pod.DeletionGrace = began, *cmp.Or(last.Pod.Grace, new(int64(30)))
	}
	h := Judge([]*notes.Note{
		{Kind: notes.NodeIs, At: began - 9500, Node: &up},
		{Kind: notes.Listed, At: began - 9500},
		{Kind: notes.PodIs, At: began - 9000, Pod: &nodewatch.State{Phase: corev1.PodRunning, AdmittedAt: began - 9000}},
		{Kind: notes.NodeIs, At: began, Node: &down},
		last,
	})
	return h.Ends[0].Record()
}

func TestOutcomeFollowsTheEvidence(t *testing.T) {
	const app, madeUp = "containers: [{name: app}]", "state: {terminated: {exitCode: 137, reason: ContainerStatusUnknown}}"
	one := func(code int, reason string, after int) string {
		return "containerStatuses: [" + end("app", code, reason, after) + "]"
	}
	accepted := notes.CleanExit{Match: policy.Override{Namespaces: policy.Namespaces{Include: []string{"monitoring"}}}, Codes: []int32{3}}
	lastRun := fmt.Sprintf("restartCount: 9, lastState: {terminated: {exitCode: 7, finishedAt: %q}}", at(-60))
	for name, c := range map[string]struct {
		meta, spec, status string
		stop               stop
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
		if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {creationTimestamp: %q, %s}, spec: {%s, %s}, status: {phase: Failed, %s}}", at(-3e6), c.meta, app, c.spec, c.status), &pod); err != nil {
			t.Fatal(name, err)
		}
		r := stopped(&pod, notes.Config{CleanExits: []notes.CleanExit{accepted}}, c.stop)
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

func TestOutcomesOfARealRollingReboot(t *testing.T) {
	content, err := os.ReadFile("../../policy/testdata/after-rolling-reboot.json")
	var list corev1.PodList
	if err := errors.Join(err, json.Unmarshal(content, &list)); err != nil {
		t.Fatal(err)
	}
	got := map[string]int{}
	for _, pod := range list.Items {
		if r := of(&pod); r.Cause == policy.Shutdown && r.OwnerKind == "ReplicaSet" {
			got[string(r.Outcome)]++
			if !strings.HasPrefix(r.Workload, "Deployment/") || r.Containers[0].Image == "" || r.Outcome == record.NeverStarted && r.Containers[0].ExitCode != nil {
				t.Errorf("%+v", r)
			}
		}
	}
	if fmt.Sprint(got) != "map[clean:12 killed:6 never-started:27]" {
		t.Error(got)
	}
}

func exited(code int32, reason string) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: "app", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason}}}
}

func TestRecordIsBoundedAndKeepsWhatMatters(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}
	for i := range 1000 {
		c := exited(int32(i/999), strings.Repeat("r", 500))
		c.Name = fmt.Sprint(i)
		c.State.Terminated.Message = strings.Repeat("é", 2000) + "end"
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, c)
	}
	r := of(pod)
	text, _ := json.Marshal(r)
	if c := r.Culprit(); len(text) > 64<<10 || c.ExitCode == nil || len(c.Message) != 1023 || !strings.HasSuffix(c.Message, "end") || !utf8.ValidString(c.Message) {
		t.Errorf("%d bytes, and the culprit is %+v", len(text), c)
	}
}

func of(pod *corev1.Pod) *record.Pod {
	end := Alone((&notes.Config{Policy: policy.Default()}).NoteOf(nodewatch.NewPod(pod)))
	return end.Record()
}
