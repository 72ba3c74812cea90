//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// trueReasons ends pods in six ways that look alike, follows the advice for each, and reboots again.
func trueReasons(l *lab) {
	const node, sidecar = "node-2", `initContainers: [{name: mesh, image: "example.test/busybox:1", restartPolicy: Always}],`
	workloads := []workload{
		{kind: "Deployment", name: "looping", start: `say "no database"; leave 7`},
		{kind: "Deployment", name: "meshed", grace: 6, onTerm: `say "cart not saved"; leave 1`, spec: sidecar},
		{kind: "Deployment", name: "hasty", grace: 5, onTerm: "work 8; leave 0"},
		{kind: "Deployment", name: "patient", grace: 120, onTerm: "work 24; leave 0"},
		{kind: "Deployment", name: "hooked", grace: 60, onTerm: "work 3; leave 0", container: "lifecycle: {preStop: {sleep: {seconds: 25}}},"},
		{kind: "Deployment", name: "abrupt", onTerm: "leave 137"},
	}
	// The kubelet reads its new setting as it boots.
	kubelet := l.dir + "/nodes/" + node + "/kubelet.yaml"
	first := l.take(trip{node: node, kind: "graceful", journal: true}, workloads, func() {
		l.kubectl("wait", "-n", "shop", "pods", "-l", "app=looping", "--for=jsonpath={.status.containerStatuses[0].restartCount}=2", "--timeout=2m")
		l.do("exec", "sleep", "4") // It is between two runs, of which the last is over.
	}, func() {
		text, err := os.ReadFile(kubelet)
		cluster.Check(l, err)
		cluster.Check(l, os.WriteFile(kubelet, []byte(strings.Replace(string(text), "shutdownGracePeriod: 30s", "shutdownGracePeriod: 130s", 1)), 0o600))
	})
	records := l.expectTrip(first)
	for name, want := range map[string]string{
		"looping": "already-failing  7 no database", "meshed": "failed  1 cart not saved", "abrupt": "failed  137",
		"hasty": "killed pod 137", "patient": "killed node 137", "hooked": "killed node 137",
	} {
		r := records[name]
		if c := r.Culprit(); c.ExitCode == nil || !strings.HasPrefix(fmt.Sprint(r.Outcome, " ", r.Limit, " ", *c.ExitCode, " ", strings.Join(c.LastLines[min(1, len(c.LastLines)):], "")), want) {
			l.Errorf("%s: want %s: %s", name, want, record.Encode(r))
		}
	}
	expectText(l.T, l.do("exec", binary, "history", "--node", node, "--last", "-n", "shop"),
		"To give patient its time, drain first, or raise the kubelet's shutdownGracePeriod.", "hasty used up its own grace period. Raise its terminationGracePeriodSeconds",
		"To give hooked its time", "works out the value. Its preStop hook", `app: exit 1: "cart not saved"`, "meshed exited with an error", "abrupt exited 137 before any deadline")

	l.kubectl("delete", "-n", "shop", "deployment/looping")
	workloads[2].grace = 15
	l.setConfig(`{settleTime: 3s, cleanExits: [{match: {selector: "app in (meshed, abrupt)"}, codes: [1, 137]}]}`)
	l.kubectl("delete", "-n", cluster.Namespace, "pod/"+l.agentPod(node).Name) // The next one has the config at once.
	l.agentLog(node)
	if advice := l.do("exec", binary, "history", "--node", node, "--last", "-n", "shop"); strings.Contains(advice, "cleanExits") {
		l.Errorf("it advises what has been done:\n%s", advice)
	}
	for name, r := range l.expectTrip(l.take(trip{node: node, kind: "graceful", journal: true}, workloads[1:], nil, nil)) {
		if r.Outcome != record.Clean {
			l.Errorf("%s: %s", name, record.Encode(r))
		}
	}
}
