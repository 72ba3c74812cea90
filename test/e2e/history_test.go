//go:build linux

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/test/cluster"
)

const critical = "priorityClassName: system-node-critical,"

var everyKind = []workload{
	{kind: "Deployment", name: "calm"},
	{kind: "Deployment", name: "orders", onTerm: `say "could not flush 42 orders of $RUN"; leave 1`},
	{kind: "StatefulSet", name: "db", grace: 23, onTerm: hang},
	{kind: "DaemonSet", name: "csi", onTerm: hang, spec: critical},
	{kind: "DaemonSet", name: "cni", onTerm: `work 4; say "links of $RUN are still up"; leave 2`, spec: critical},
	{kind: "Job", name: "backup", onTerm: `say "$RUN interrupted"; leave 3`, spec: "restartPolicy: Never,"},
	{kind: "Pod", name: "debug"},
	{kind: "Cluster", name: "pg", onTerm: "work 3; leave 0"},
}

type podRecord = record.Pod

type historyPod struct {
	podRecord
	Reboot string
}

type history struct {
	Pods    []historyPod
	Reboots []struct {
		BootID, Kind, Gap string
		Drained, Complete bool
		DownAt, BackAt    time.Time
	}
	Workloads []outage
	NotRead   []struct{ Node, Error string }
}

func (l *lab) history(status int, args ...string) (h history) {
	l.Helper()
	r := l.try(append([]string{"exec", binary, "history", "-o", "json"}, args...)...)
	if r.Status != status {
		l.Fatalf("history exited %d, want %d:\n%s%s", r.Status, status, r.Stdout[max(0, len(r.Stdout)-1000):], r.Stderr)
	}
	cluster.Check(l, json.Unmarshal([]byte(r.Stdout), &h))
	return h
}

// trip is a reboot as the test saw it.
type trip struct {
	node, kind, bootID     string
	drained, journal       bool
	pods                   []corev1.Pod // the shop's
	others                 []corev1.Pod // all else that was running
	downAt, backAt, doneAt time.Time
	startedAgain           map[string]int64 // by app
}

// take opens the shop and takes its node down, which before may come ahead of. It returns when the node is back and swept.
func (l *lab) take(t trip, workloads []workload, before, whileDown func()) trip {
	l.agentLog(t.node)
	t.pods = l.open(t.node, workloads...)
	t.others = l.pods("apps", func(p *corev1.Pod) bool { return p.Spec.NodeName == t.node && isReady(p) })
	// The kubelet signals a pod only once the sync that started it is over, and the containers count their time from that signal.
	time.Sleep(3 * time.Second)
	if before != nil {
		before()
	}
	old := l.node(t.node).Status.NodeInfo.BootID
	t.downAt = time.Now()
	l.do(map[string]string{"graceful": "shutdown", "crash": "crash"}[t.kind], t.node)
	if whileDown != nil {
		whileDown()
	}
	time.Sleep(2 * time.Second) // No machine boots in the second in which it went down.
	t.backAt = time.Now()
	l.do("boot", t.node)
	if readySince := l.awaitBoot(t.node, old); readySince.After(t.backAt) {
		t.backAt = readySince
	}
	t.bootID = l.node(t.node).Status.NodeInfo.BootID
	l.kubectl("uncordon", t.node)
	l.do("exec", binary, "status", "--node", t.node, "--wait", "3m")
	l.await("the kubelet to report on the pods that restart in place", func() bool {
		return len(l.pods("", func(p *corev1.Pod) bool {
			return p.Spec.NodeName == t.node && slices.ContainsFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
				return !cluster.Terminated(p) && c.State.Running != nil && c.State.Running.StartedAt.Time.Before(t.downAt)
			})
		})) == 0
	})
	l.agentLog(t.node)
	l.Log("\n" + l.do("exec", binary, "history", "--node", t.node, "--last"))
	t.doneAt = time.Now()
	return t
}

// expectTrip checks the reboot itself, and that it has each pod once. It returns the shop's records by workload.
func (l *lab) expectTrip(t trip) map[string]record.Pod {
	l.Helper()
	h := l.history(0, "--node", t.node)
	found := 0
	for _, r := range h.Reboots {
		if r.BootID != t.bootID {
			continue
		}
		found++
		early := map[string]time.Duration{"graceful": 2 * time.Second, "crash": 62 * time.Second}[t.kind]
		rightDown := r.DownAt.After(t.downAt.Add(-early)) && r.DownAt.Before(t.downAt.Add(3*time.Second))
		// Through a short crash Ready keeps its time, and the return is dated by the first container to start.
		late := map[string]time.Duration{"graceful": 3 * time.Second, "crash": 10 * time.Second}[t.kind]
		rightBack := r.BackAt.After(t.backAt.Add(-3*time.Second)) && r.BackAt.Before(t.backAt.Add(late))
		if r.Kind != t.kind || r.Drained != t.drained || r.Complete != t.journal || !rightBack ||
			t.journal && !rightDown || !t.journal && !r.DownAt.IsZero() {
			l.Errorf("got %+v, want %s, down at %s and back at %s", r, t.kind, t.downAt, t.backAt)
		}
	}
	if found != 1 {
		l.Fatalf("the reboot is there %d times: %+v", found, h.Reboots)
	}
	records, times := map[string]record.Pod{}, map[string]int{}
	for _, p := range h.Pods {
		if p.Reboot != t.bootID || p.Outcome == record.NeverStarted || p.Namespace == cluster.Namespace {
			continue
		}
		times[p.UID]++
		at := slices.IndexFunc(t.pods, func(pod corev1.Pod) bool { return string(pod.UID) == p.UID })
		if at >= 0 {
			records[t.pods[at].Labels["app"]] = p.podRecord
		} else if p.Namespace != "apps" || strings.HasPrefix(p.Workload, "Job/") {
			l.Errorf("%s/%s is no pod of this reboot", p.Namespace, p.Pod)
		}
	}
	for _, pod := range slices.Concat(t.pods, t.others) {
		// Without the journal a pod is on record only if it outlasted the power-off.
		_, outlasted := l.outlasted(pod, t)
		if n := times[string(pod.UID)]; n > 1 || n == 0 && (t.journal || outlasted) {
			l.Errorf("%s is there %d times", pod.Name, n)
		}
	}
	return records
}

// outlasted is true if nothing but the sweep had deleted the pod by the time that the test looked at its reboot.
func (l *lab) outlasted(pod corev1.Pod, t trip) (last corev1.Pod, there bool) {
	there = true
	for _, r := range l.audit.Requests(l, string(pod.UID)) {
		var deleted corev1.Pod
		if json.Unmarshal(r.ResponseObject, &deleted) == nil && deleted.UID == pod.UID && r.Received.Before(t.doneAt) {
			last, there = deleted, there && strings.HasPrefix(r.UserAgent, "nodesweep/")
		}
	}
	return last, there
}

// expectTruth compares each of the shop's records with what its container did.
func (l *lab) expectTruth(t trip) {
	l.Helper()
	records := l.expectTrip(t)
	for _, pod := range t.pods {
		got, found := records[pod.Labels["app"]]
		did := l.runBefore(&pod, t.downAt)
		if !found {
			continue
		}
		want, lastLine := did.outcome(), ""
		if lines := got.Containers[0].LastLines; len(lines) > 0 {
			lastLine = lines[len(lines)-1]
		}
		// A pod's end cannot be known if it was removed with none in its status, or while no agent ran.
		if last, there := l.outlasted(pod, t); !there && got.Outcome == record.Unknown &&
			t.kind != "crash" && (last.Status.ContainerStatuses[0].State.Terminated == nil || pod.Labels["app"] == "csi") {
			l.Logf("%s was %s, and went unseen", pod.Name, want)
			if want = record.Unknown; lastLine == "" {
				did.said = ""
			}
		}
		if want == record.Clean || want == record.Lost || !t.journal {
			did.said = ""
		}
		if got.Outcome != want || lastLine != did.said {
			l.Errorf("%s: got %s and %q, want %s and %q", pod.Name, got.Outcome, lastLine, want, did.said)
		}
		timed := t.journal && t.kind == "graceful" && pod.Spec.PriorityClassName == "" && want != record.Unknown
		if took := did.last - did.told; (got.StopSeconds != nil) != timed || timed && max(*got.StopSeconds-took, took-*got.StopSeconds) > 2 {
			l.Errorf("%s took %d s: %s", pod.Name, took, record.Encode(got))
		}
	}
}

func TestEveryReboot(t *testing.T) {
	const node = "node-1"
	l := newLab(t, 3, compiled)
	l.kubectl("scale", "-n", "apps", "deployment/pinned", "--replicas=0")
	l.run("three quiet reboots in a row", quietReboots)
	l.run("the rolling-reboot script", scriptRollsOrStops)
	l.run("graceful, without the journal", func(l *lab) {
		trip := l.take(trip{node: node, kind: "graceful"}, everyKind, nil, nil)
		l.expectTruth(trip)
		expectText(l.T, l.do("exec", binary, "history", "--last", "--node", node), "pods may be missing or wrongly listed, as the node had no journal")
	})

	var trips []trip
	take := func(t trip, before, whileDown func(*lab)) func(*lab) {
		return func(l *lab) {
			call := func(step func(*lab)) func() {
				return func() {
					if step != nil {
						step(l)
					}
				}
			}
			t.node, t.journal = node, true
			t = l.take(t, everyKind, call(before), call(whileDown))
			t.startedAgain = l.awaitStarts(t, "calm", "db")
			trips = append(trips, t)
			l.expectTruth(t)
		}
	}
	l.installWith("daemonset", "journal", "deploy/journal", "deploy/quiet-reboot")
	journalsBegan := time.Now()
	var elsewhere sync.WaitGroup
	elsewhere.Go(func() { l.Run("the true reason, and advice that works", func(t *testing.T) { trueReasons(l.with(t)) }) })
	defer elsewhere.Wait()
	l.run("a long power cut", take(trip{kind: "crash"}, nil, func(l *lab) {
		l.kubectl("wait", "-n", "shop", "pod/db-0", "--for=jsonpath={.metadata.deletionTimestamp}", "--timeout=2m")
	}))
	l.run("graceful", take(trip{kind: "graceful"}, nil, nil))
	l.run("its Events and counts, once", toldOnce)
	l.run("a drain and a reboot", take(trip{kind: "graceful", drained: true}, func(l *lab) { l.kubectl("drain", node, "--force", "--ignore-daemonsets") }, nil))
	l.run("a short power cut", take(trip{kind: "crash"}, nil, nil))
	elsewhere.Wait()
	l.run("a pod that is Terminating, and a workload that moves", terminatingPodIsKilled)
	l.run("a drain with no evictions, and a workload that moves", drainWithNoEvictions)
	l.run("a boot with no agent", bootWithNoAgent)
	l.run("with the API server, under a flood", take(trip{kind: "graceful"}, func(l *lab) {
		l.kubectl("scale", "-n", "apps", "deployment/pinned", "--replicas=1")
		l.awaitWorkloads()
		l.do("host-api", node)
	}, nil))
	l.run("they all stand", func(l *lab) {
		for _, t := range trips {
			l.expectTruth(t)
			l.expectOutages(t)
		}
		l.Log("\n" + l.do("exec", binary, "history", "--summary", "--since", "1d"))
		l.history(1, "--fail-on", "outage")
		expectText(l.T, l.do("exec", binary, "history", "--node", node, "--last"), " never started")
		expectText(l.T, l.do("exec", binary, "history", "-n", "shop", "sts/db"), "asks for 23s; the node gave 2", "Last lines: run ")
		l.history(1, "--fail-on", "crash")
		if len(l.history(0, "--fail-on", "crash", "--last").Reboots) != 3 {
			l.Error("--last has not one reboot for each node")
		}
	})
	l.run("what was swept", func(l *lab) { l.expectSweptAsAudited(journalsBegan) })
	l.run("the agent is not root", func(l *lab) {
		status := l.do("on", node, "sh", "-c", `cat /proc/"$(pgrep -f '^/nodesweep run')"/status`)
		expectText(l.T, status, "Uid:\t65532\t65532", "CapEff:\t0000000000000000")
	})
	l.run("a role with only create on pods/exec", onlyCreate)
	l.run("the journal's directory is removed", directoryRemoved)
	l.run("a node that is down is named", nodeThatIsDown)
}
