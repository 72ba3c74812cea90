package install

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/internal/config"
)

func decode[T any](t *testing.T, text string) (value T) {
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestAgentThatIsNotReadyComesWithItsCause(t *testing.T) {
	const ready = "status: {conditions: [{type: Ready, status: 'True'}]}"
	const linux = "metadata: {name: a, labels: {os: linux}}, "
	const diskPressure = "{phase: Failed, reason: Evicted, message: 'Pod was rejected: The node had condition: [DiskPressure]. '}"
	pressure := func(status string) string {
		return "status: {conditions: [{type: Ready, status: 'True'}, {type: MemoryPressure, status: 'False'}, {type: DiskPressure, status: '" + status + "'}]}"
	}
	const crashed = "{phase: Running, containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: "
	in := &Install{Kind: "DaemonSet", Namespace: "ns", Name: "ds", Spec: decode[corev1.PodSpec](t, "{nodeSelector: {os: linux}, tolerations: [{key: gpu, operator: Exists}]}")}
	for _, c := range [][3]string{
		{linux + ready, "{phase: Running, conditions: [{type: Ready, status: 'True'}]}", "ready"},
		{linux, "{phase: Running, conditions: [{type: Ready, status: 'True'}]}", "node down"},
		{ready, "", "not selected"},
		{linux + ready + ", spec: {taints: [{key: gpu, effect: NoSchedule}, {key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}", "", "starting: the DaemonSet has yet to make its pod"},
		{linux + ready + ", spec: {taints: [{key: db, value: only, effect: NoSchedule}]}", "", "untolerated taint: db=only:NoSchedule"},
		{linux + ready, "{phase: Failed, reason: NodeShutdown}", "backoff: the DaemonSet waits up to 15 minutes to replace a Failed pod; end the wait: kubectl delete -n ns pod/a"},
		{linux + pressure("True"), diskPressure, `refused: the kubelet says "Pod was rejected: The node had condition: [DiskPressure]."; until that is mended, sweep it from here: nodesweep sweep --node a`},
		{linux + pressure("False"), diskPressure, "backoff"},
		{linux + ready, "{phase: Failed, reason: NodeAffinity, message: 'Pod was rejected: no match'}", `refused: the kubelet says "Pod was rejected: no match"`},
		{linux + ready, "{phase: Running, containerStatuses: [{name: nodesweep, state: {running: {startedAt: '2026-01-02T23:59:57Z'}}}]}", "starting"},
		{linux + ready, "{phase: Failed, reason: OutOfpods}", "node full: OutOfpods"},
		{linux + ready, "{conditions: [{type: PodScheduled, status: 'False', message: '0/3 nodes are available: 1 Insufficient cpu, 2 node(s) did not.'}]}", "node full: Insufficient cpu;"},
		{linux + ready, "{initContainerStatuses: [{state: {waiting: {reason: ImagePullBackOff, message: no such tag}}}]}", "cannot pull image: no such tag"},
		{linux + ready, crashed + `{exitCode: 2, message: "nodesweep: config.yaml:1: x: unknown key\n"}}}]}`, "bad config: config.yaml:1: x: unknown key"},
		{linux + ready, crashed + "{exitCode: 137, reason: OOMKilled}}}]}", "crashing: OOMKilled, exit 137"},
		{linux + ready, "{phase: Running, containerStatuses: [{state: {terminated: {exitCode: 255, reason: Unknown}}}]}", "starting: the machine stopped"},
		{linux + ready, "{phase: Running, containerStatuses: [{name: nodesweep, state: {running: {}}}]}", "unready: see why: kubectl logs -n ns a"},
		{linux + ready, "{containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}", "starting"},
	} {
		var pods []*corev1.Pod
		if c[1] != "" {
			pods = append(pods, decode[*corev1.Pod](t, "{metadata: {namespace: ns, name: a}, spec: {containers: [{name: nodesweep}]}, status: "+c[1]+"}"))
		}
		if got := in.AgentState(decode[*corev1.Node](t, "{"+c[0]+"}"), pods, "", time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC)).String(); !strings.HasPrefix(got, c[2]) {
			t.Errorf("got %q, want %q", got, c[2])
		}
	}
}

// A kubelet takes a container that keeps crashing through each of these states, again and again.
func TestAgentInACrashLoopHasOneCauseThroughout(t *testing.T) {
	const (
		node      = "{status: {conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-02T23:00:00Z'}]}}"
		badConfig = "{terminated: {exitCode: 2, message: 'nodesweep: no such key', finishedAt: '2026-01-02T23:55:00Z'}}"
		restarted = "{running: {startedAt: '2026-01-02T23:59:59Z'}}"
	)
	for name, c := range map[string]struct{ state, last, sidecar, want string }{
		"exited":                      {badConfig, "{}", "", "bad config"},
		"backing off":                 {"{waiting: {reason: CrashLoopBackOff}}", badConfig, "", "bad config"},
		"created again":               {"{waiting: {}}", badConfig, "", "bad config"},
		"running again":               {restarted, badConfig, "", "bad config"},
		"has outlived its last crash": {"{running: {startedAt: '2026-01-02T23:56:00Z'}}", badConfig, "", Unready},
		"killed by a reboot":          {restarted, "{terminated: {exitCode: 137, finishedAt: '2026-01-02T22:59:00Z'}}", "", Starting},
		"stopped cleanly":             {restarted, "{terminated: {exitCode: 0, finishedAt: '2026-01-02T23:55:00Z'}}", "", Starting},
		"beside one that recovered":   {restarted, "{}", "{ready: true, lastState: " + badConfig + "}", Starting},
	} {
		pod := decode[*corev1.Pod](t, fmt.Sprintf(`{spec: {containers: [{name: nodesweep}]},
			status: {phase: Running, initContainerStatuses: [%s], containerStatuses: [{name: nodesweep, state: %s, lastState: %s}]}}`, c.sidecar, c.state, c.last))
		got := new(Install).AgentState(decode[*corev1.Node](t, node), []*corev1.Pod{pod}, "", time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC))
		if got.Word != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestConfigFollowsTheMountAndTheFlags(t *testing.T) {
	in := &Install{Namespace: "ns", Spec: decode[corev1.PodSpec](t, `
containers:
  - name: injected
  - name: nodesweep
    args: [sweep, --all-nodes, --min-age-at-least, 2h, --dry-run, -n, shop, -l, tier=db, --config=/etc/a/config.yaml]
    volumeMounts: [{name: other, mountPath: /etc/ab}, {name: config, mountPath: /etc/a/}]
volumes: [{name: other, configMap: {name: wrong}}, {name: config, configMap: {name: ours, items: [{key: mine, path: config.yaml}]}}]`)}
	c, err := in.ConfigFrom(&corev1.ConfigMap{Data: map[string]string{"mine": "minAge: {shutdown: 1d}"}}, nil)
	if got := strings.Join(c.Changes(config.Default()), "; "); err != nil || !strings.HasPrefix(got, "minAge.shutdown: 0s -> 24h; minAge.unmarked: 0s -> 2h") ||
		!strings.HasSuffix(got, `namespaces.include: [] -> [shop]; selector: "" -> "tier=db"; dryRun: false -> true`) {
		t.Errorf("%s, %v", got, err)
	}
	if _, err := in.ConfigFrom(&corev1.ConfigMap{}, nil); err == nil || err.Error() != "ConfigMap ns/ours: mine is missing" {
		t.Error(err)
	}
}
