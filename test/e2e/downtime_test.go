//go:build linux

package e2e

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/test/cluster"
)

type outage struct {
	Reboot, Namespace, Workload                      string
	OutageSeconds, LeastOutageSeconds                float64
	Uncertain                                        bool
	WaitingSeconds, StartingSeconds, StoppingSeconds *float64
	WaitedForNode                                    *bool
}

func (l *lab) outageIn(t trip, namespace, workload string) outage {
	l.Helper()
	all := l.history(0, "--node", t.node).Workloads
	at := slices.IndexFunc(all, func(o outage) bool { return o.Reboot == t.bootID && o.Namespace == namespace && o.Workload == workload })
	if at < 0 {
		l.Fatalf("%s has no row: %+v", workload, all)
	}
	return all[at]
}

// expectOutages compares two of the shop's with what their containers wrote down: one that is replaced, and one that restarts in place.
func (l *lab) expectOutages(t trip) {
	l.Helper()
	for app, workload := range map[string]string{"calm": "Deployment/calm", "db": "StatefulSet/db"} {
		at := slices.IndexFunc(t.pods, func(p corev1.Pod) bool { return p.Labels["app"] == app })
		last := l.runBefore(&t.pods[at], t.downAt)
		down := map[string]int64{"graceful": last.last, "crash": t.downAt.Unix()}[t.kind]
		if t.drained {
			down = last.told
		}
		truth := float64(t.startedAgain[app] - down)
		got := l.outageIn(t, "shop", workload)
		l.Logf("%s, %s, drained %t: the history has %v to %v s, and its containers %v s", workload, t.kind, t.drained, got.LeastOutageSeconds, got.OutageSeconds, truth)
		// A pod is Ready a moment after its container has started, and a crash is dated by a sign of life.
		most := map[string]float64{"graceful": 4, "crash": 64}[t.kind]
		holds := got.LeastOutageSeconds <= truth+4 && got.OutageSeconds >= truth-2
		if !holds || got.OutageSeconds > truth+most {
			l.Error("those differ")
		}
		if t.kind == "graceful" {
			l.expectParts(got, t, truth, float64(last.last-last.told))
		}
	}
}

// expectParts takes the seconds until the next container started, and those from SIGTERM to the last one's end. The shop's pods are pinned to their node.
func (l *lab) expectParts(got outage, t trip, waiting, stopping float64) {
	l.Helper()
	if t.drained {
		stopping = 0
	}
	if got.WaitingSeconds == nil || got.StoppingSeconds == nil {
		l.Errorf("it does not say where its time went: %+v", got)
		return
	}
	l.Logf("  waiting %v s for a true %v, and stopping %v s for a true %v", *got.WaitingSeconds, waiting, *got.StoppingSeconds, stopping)
	whole := got.OutageSeconds
	if got.Uncertain { // As when the shutdown follows hard on an agent's start.
		whole = got.LeastOutageSeconds
	}
	addsUp := *got.WaitingSeconds+*got.StartingSeconds == whole
	if math.Abs(*got.WaitingSeconds-waiting) > 2 || math.Abs(*got.StoppingSeconds-stopping) > 2 || !addsUp || !*got.WaitedForNode {
		l.Error("those differ")
	}
}

// awaitStarts returns when the first container of each of the shop's apps started after the reboot.
func (l *lab) awaitStarts(t trip, apps ...string) map[string]int64 {
	starts := map[string]int64{}
	l.await("the shop to be Ready again", func() bool {
		for _, p := range l.pods("shop", func(p *corev1.Pod) bool { return slices.Contains(apps, p.Labels["app"]) && isReady(p) }) {
			if runs := l.runs(&p); len(runs) > 0 && runs[len(runs)-1].started > t.downAt.Unix() {
				starts[p.Labels["app"]] = runs[len(runs)-1].started
			}
		}
		return len(starts) == len(apps)
	})
	return starts
}

// withRoamer takes a trip while a workload of one replica is on the node, and is free to move to another. It compares the
// history with the outage that the test watches, after the workload has been deleted.
func (l *lab) withRoamer(t trip, workloads []workload, before func()) trip {
	l.kubectl("apply", "-f", cluster.WriteFile(l, "roamer.yaml", fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: roamer, namespace: apps}
spec:
  selector: {matchLabels: {app: roamer}}
  template:
    metadata: {labels: {app: roamer}}
    spec:
      affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [%s]}]}}]}}
      volumes: [{name: truth, hostPath: {path: /var/log/truth, type: DirectoryOrCreate}}]
      containers:
        - name: app
          image: example.test/busybox:1
          command: [/bin/busybox, sh, -c, 'trap "/bin/busybox touch /truth/roamer; exit 0" TERM; /bin/busybox sleep inf & wait']
          volumeMounts: [{name: truth, mountPath: /truth}]
          readinessProbe: {exec: {command: [/bin/busybox, "true"]}, initialDelaySeconds: 6, periodSeconds: 1}`, t.node)))
	l.awaitWorkloads()
	stop := l.watchOutage("apps", "roamer")
	t = l.take(t, workloads, before, nil)
	l.awaitWorkloads()
	from, to := stop()
	// A busy kubelet reports the end of the process some seconds late.
	exit, err := os.Stat(l.dir + "/nodes/" + t.node + "/var/log/truth/roamer")
	cluster.Check(l, err)
	if exit.ModTime().Before(from) {
		from = exit.ModTime()
	}
	watched := to.Sub(from)
	l.kubectl("delete", "-n", "apps", "deployment/roamer", "--cascade=foreground")

	got := l.outageIn(t, "apps", "Deployment/roamer")
	l.Logf("the history has an outage of %v s, and the test watched one of %s", got.OutageSeconds, watched.Round(100*time.Millisecond))
	if got.Uncertain || watched < 5*time.Second || (time.Duration(got.OutageSeconds)*time.Second-watched).Abs() > 2*time.Second {
		l.Errorf("%+v", got)
	}
	// Its probe waits for 6 s.
	if got.StartingSeconds == nil || *got.StartingSeconds < 5 || *got.StartingSeconds > 9 || *got.WaitedForNode {
		l.Errorf("it moved to another node, and took 6 s to become Ready: %s", record.Encode(got))
	}
	return t
}

func terminatingPodIsKilled(l *lab) {
	workloads := []workload{{kind: "Deployment", name: "lingering", grace: 600, onTerm: hang}}
	t := l.withRoamer(trip{node: "node-3", kind: "graceful", journal: true}, workloads, func() {
		l.kubectl("delete", "-n", "shop", "deployment/lingering")
		l.await("its pod to be Terminating", func() bool {
			return len(l.pods("shop", func(p *corev1.Pod) bool { return p.Labels["app"] == "lingering" && p.DeletionTimestamp != nil })) == 1
		})
	})
	r := l.expectTrip(t)["lingering"]
	if lines := r.Culprit().LastLines; r.Outcome != record.Killed || len(lines) == 0 || l.runBefore(&t.pods[0], t.downAt).outcome() != record.Killed {
		l.Errorf("%s", record.Encode(r))
	}
}

func drainWithNoEvictions(l *lab) {
	const node = "node-3"
	workloads := []workload{{kind: "Deployment", name: "first", onTerm: "leave 1"}, {kind: "StatefulSet", name: "second", onTerm: "work 1; leave 1"}}
	t := l.withRoamer(trip{node: node, kind: "graceful", drained: true, journal: true}, workloads, func() {
		l.kubectl("drain", node, "--disable-eviction", "--force", "--ignore-daemonsets")
	})
	records := l.expectTrip(t)
	for _, w := range workloads {
		if r := records[w.name]; r.Outcome != record.Failed || !r.Drained {
			l.Errorf("%s: %s", w.name, record.Encode(r))
		}
	}
	l.kubectl("delete", "-n", "shop", "deployment/first", "statefulset/second", "--cascade=foreground")
}

// The node reboots, runs with no agent, and crashes.
func bootWithNoAgent(l *lab) {
	const node = "node-3"
	pod := l.open(node, workload{kind: "DaemonSet", name: "slowcsi", onTerm: hang, spec: critical})[0]
	time.Sleep(3 * time.Second)
	l.kubectl("taint", "node", node, "team=db:NoSchedule") // The quiet agent does not tolerate it.
	l.do("shutdown", node)
	l.kubectl("delete", "pods", "-n", cluster.Namespace, "--field-selector", "spec.nodeName="+node, "--force")
	time.Sleep(3 * time.Second)
	l.boot(node)
	l.await("the pod to restart in place", func() bool { return len(l.runs(&pod)) == 2 })
	l.do("crash", node)
	l.kubectl("taint", "node", node, "team-")
	time.Sleep(2 * time.Second)
	l.boot(node)
	l.do("exec", binary, "status", "--node", node, "--wait", "3m")
	l.await("it to restart again", func() bool { return len(l.runs(&pod)) == 3 })

	h := l.history(0, "--node", node, "--last")
	heading, _, _ := strings.Cut(l.do("exec", binary, "history", "--node", node, "--last"), "\n")
	if h.Reboots[0].Complete || h.Reboots[0].Gap != "missed" || strings.Contains(heading, " after ") {
		l.Errorf("%+v: %s", h.Reboots, heading)
	}
	for _, p := range h.Pods {
		if p.Seen == record.NodeBack && p.StopSeconds != nil {
			l.Errorf("a time across the gap: %s", record.Encode(p))
		}
	}
	l.kubectl("delete", "-n", "shop", "daemonset/slowcsi")
	l.kubectl("delete", "-n", "shop", "pods", "-l", "app=slowcsi", "--force")
}

func nodeThatIsDown(l *lab) {
	const node = "node-3"
	l.open(node, workload{kind: "StatefulSet", name: "cache"})
	l.do("crash", node)
	h := l.history(1)
	if len(h.NotRead) != 1 || h.NotRead[0].Node != node || len(h.Pods) == 0 {
		l.Errorf("%d pods, and not read: %+v", len(h.Pods), h.NotRead)
	}
	l.kubectl("wait", "node", node, "--for=condition=Ready=Unknown", "--timeout=2m")
	others, down, _ := strings.Cut(l.try("exec", binary, "history", "--last").Stdout, node+", not Ready since ")
	expectText(l.T, down, "its journal cannot be read", "Not ready now: shop/StatefulSet/cache, 0 of 1")
	if strings.Contains(others, "Not ready now") {
		l.Errorf("another node is blamed:\n%s", others)
	}
}
