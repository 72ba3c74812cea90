package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func TestKeepsRecreatedPodOfSameName(t *testing.T) {
	s := newScene(t)
	db := cluster.OwnedBy("apps/v1", "StatefulSet", "db")
	old := s.leftovers(1, db)[0]
	release := s.holdDeletes(0)
	a := s.start()
	s.await("the delete", func() bool { return s.deletes() == 1 })

	s.c.Remove(t, old)
	s.keep(s.pod(old.Name, db))
	release()
	a.AwaitLine(t, "pod changed before its delete")
	s.verify()
	expect(t, "pods logged as swept", len(a.Log().Lines(t, "swept pod")), 0)
}

func TestKeepsPodProtectedBetweenVerdictAndDelete(t *testing.T) {
	t.Parallel()
	for name, patch := range map[string]string{
		"annotated": `{"metadata":{"annotations":{"nodesweep/keep":"true"}}}`,
		"orphaned":  `{"metadata":{"ownerReferences":null}}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			pod := s.pod("saved", cluster.ShutDown)
			s.keep(pod)
			release := s.holdDeletes(0)
			a := s.start()
			s.await("the delete", func() bool { return s.deletes() == 1 })

			s.patch(pod, patch)
			release()
			a.AwaitLine(t, "pod changed before its delete")
			s.expectNoDeletes(2 * time.Second)
			s.verify()
		})
	}
}

func TestDecidesAgainAfterAHarmlessChange(t *testing.T) {
	s := newScene(t)
	pod := s.leftovers(1)[0]
	release := s.holdDeletes(0)
	a := s.start()
	s.await("the delete", func() bool { return s.deletes() == 1 })
	s.patch(pod, `{"metadata":{"labels":{"touched":"yes"}}}`)
	release()
	a.AwaitMetric(t, "nodesweep_pods_swept_total", 1)
	expect(t, "failures", a.Metric(t, "nodesweep_delete_failures_total"), 0)
	s.verify()
	expect(t, "deletes", s.deletes(), 2)
}

// The agent runs as the admin here, behind a proxy that drops its selector: only its own check is left.
func TestLeavesOtherNodesPodsEvenIfTheServerSendsThem(t *testing.T) {
	s := newScene(t)
	s.leftovers(3)
	admin := s.c.ProxyAsAdmin(t)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.URL.Path == "/api/v1/pods" {
			query := r.URL.Query()
			query.Set("fieldSelector", "metadata.namespace="+s.name)
			r.URL.RawQuery = query.Encode()
		}
		admin.ServeHTTP(w, r)
	})
	s.start().AwaitLine(t, "sweep finished")
	expect(t, "leftovers", s.present(s.doomed...), 0)
	expect(t, "pods that must stay", s.present(s.stay...), len(s.stay))
	expect(t, "deletes", s.deletes(), 3)
}

func TestDeletesNothingWhileNodeIsNotReady(t *testing.T) {
	s := newScene(t)
	s.leftovers(5)
	s.setReady(false)
	a := s.start()
	a.AwaitMetric(t, "nodesweep_pods_waiting", 5)
	s.expectNoDeletes(time.Second)
	expect(t, "deletes", s.deletes(), 0)
	expect(t, "node_ready", a.Metric(t, "nodesweep_node_ready"), 0)
	s.setReady(true)
	a.AwaitMetric(t, "nodesweep_pods_waiting", 0)
	s.verify()
}

func TestStopsMidSweepWhenNodeGoesDown(t *testing.T) {
	s := newScene(t)
	a, release := s.midSweep()
	s.setReady(false)
	a.AwaitLine(t, "node is not ready")
	release()
	a.AwaitMetric(t, "nodesweep_pods_waiting", 22)
	expect(t, "deletes", s.deletes(), 18)
	s.setReady(true)
	s.verify()
}

func TestDeletesNothingUntilItHasReadItsNode(t *testing.T) {
	s := newScene(t)
	s.leftovers(3)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path == "/api/v1/nodes" {
			refuse(w, http.StatusInternalServerError)
			return
		}
		server.ServeHTTP(w, r)
	})
	a := s.start()
	a.AwaitLine(t, "cannot read the cluster")
	time.Sleep(time.Second)
	expect(t, "deletes", s.deletes(), 0)
	expect(t, "ready", a.Ready(t), false)
	s.proxy.Intercept(nil)
	s.verify()
}

func TestSweepsWhenStartedAfterReady(t *testing.T) {
	s := newScene(t)
	s.leftovers(260) // more than a page
	a := s.start()
	expect(t, "swept", a.AwaitLine(t, "sweep finished")["swept"], 260.0)
	s.verify()

	expect(t, "deletes", s.deletes(), 260)
	expect(t, "reads: two pages, the node, two watches", len(s.proxy.Seen(http.MethodGet)), 5)
	for _, r := range s.proxy.Seen(http.MethodGet) {
		want := map[string]string{
			"/api/v1/nodes": "metadata.name=" + s.name,
			"/api/v1/pods":  "spec.nodeName=" + s.name,
		}[r.URL.Path]
		expect(t, "selector", r.URL.Query().Get("fieldSelector"), want)
	}
	for _, d := range s.deletions() {
		var options metav1.DeleteOptions
		cluster.Check(t, json.Unmarshal(d.RequestObject, &options))
		if p := options.Preconditions; p == nil || p.UID == nil || *p.UID != d.Pod.UID || p.ResourceVersion == nil || options.GracePeriodSeconds != nil {
			t.Fatalf("want both preconditions and no grace period, got %s", d.RequestObject)
		}
	}
}

func TestWaitsOutTheSettleTime(t *testing.T) {
	s := newScene(t)
	s.leftovers(2)
	s.setConfig("settleTime: 4s")
	since := time.Now().Truncate(time.Second)
	s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: since, BootID: "boot-2"})
	s.start()
	s.verify()
	if waited := s.proxy.Seen(http.MethodDelete)[0].At.Sub(since); waited < 4*time.Second {
		t.Errorf("deleted %s after Ready, want 4s or more", waited)
	}
}

func TestSweepsOnNewBootIDAlone(t *testing.T) {
	s := newScene(t)
	s.setConfig("settleTime: 2s")
	state := cluster.LongReady()
	s.c.SetNode(t, s.name, state)
	s.leftovers(2, cluster.Exited(255), endedAgo(time.Minute)) // No marker, so they have an hour to wait.
	a := s.start()
	a.AwaitMetric(t, "nodesweep_pods_waiting", 2)
	awaitFirstNotes(t, a)

	state.BootID = "boot-2"
	booted := time.Now()
	s.c.SetNode(t, s.name, state)
	line := a.AwaitLine(t, "swept pod")
	expect(t, "its cause, and the boot in which it ended", line.Text("cause")+" "+line.Text("bootID"), "unmarked boot-1")
	if waited := s.proxy.Seen(http.MethodDelete)[0].At.Sub(booted); waited < 2*time.Second {
		t.Errorf("deleted %s after the boot, want the settle time restarted", waited)
	}
	s.verify()
}

func TestSweepsPodThatEndsLater(t *testing.T) {
	s := newScene(t)
	s.setConfig("{settleTime: 0s, minAge: {other: 3s}}")
	pod := s.pod("late")
	s.c.Create(t, pod)
	s.doomed = append(s.doomed, pod)
	a := s.start()
	a.AwaitReady(t, true)
	ended := time.Now().Truncate(time.Second)
	s.c.End(t, pod, cluster.Exited(1))
	s.verify()
	if age := s.proxy.Seen(http.MethodDelete)[0].At.Sub(ended); age < 3*time.Second {
		t.Errorf("deleted at the age of %s, want 3s or more", age)
	}
}

func TestDryRunWritesNothing(t *testing.T) {
	s := newScene(t)
	pods := s.leftovers(3)
	s.setConfig("{settleTime: 0s, dryRun: false}") // The flag wins.
	a := s.start("--dry-run")
	s.await("three lines", func() bool { return len(a.Log().Lines(t, "would sweep pod")) == 3 })
	a.AwaitMetric(t, "nodesweep_pods_would_sweep", 3)
	s.patch(pods[0], `{"metadata":{"labels":{"touched":"yes"}}}`)
	s.setConfig("{settleTime: 1s, dryRun: false}")
	a.AwaitLine(t, "config reloaded")
	s.leftovers(1)
	s.await("the fourth line", func() bool { return len(a.Log().Lines(t, "would sweep pod")) >= 4 })
	a.Stop(syscall.SIGTERM)

	expect(t, "lines, at one a pod", len(a.Log().Lines(t, "would sweep pod")), 4)
	expect(t, "requests that are not reads", len(s.proxy.Seen(""))-len(s.proxy.Seen(http.MethodGet)), 0)
	expect(t, "leftovers", s.present(s.doomed...), 4)
}

func TestRecordHasTheEvidenceAndNoSecrets(t *testing.T) {
	s := newScene(t)
	pod := s.leftovers(1, cluster.ShutDownWith(137), cluster.Annotated("password", "hunter2"), func(p *corev1.Pod) {
		p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}
		p.Status.ContainerStatuses[0].RestartCount = 3
		p.Status.ContainerStatuses[0].State.Terminated.Message = "last words"
		p.Status.Message += "\x1b[2J\u009b"
	})[0]
	a := s.start("--log-level", "debug")
	line := a.AwaitLine(t, "swept pod")
	finished, err := time.Parse(time.RFC3339, line.Text("finishedAt"))
	if err != nil || finished.Sub(pod.CreationTimestamp.Time).Abs() > 30*time.Second {
		t.Errorf("finishedAt is %v", line["finishedAt"])
	}
	const toTheSecond = len("2006-01-02T15:04:05")
	expect(t, "sweptAt", line.Text("sweptAt")[:toTheSecond], line.Text("ts")[:toTheSecond])
	delete(line, "ts")
	delete(line, "sweptAt")
	delete(line, "finishedAt")
	expect(t, "record", fmt.Sprint(line), fmt.Sprint(cluster.Line{
		"level": "info", "msg": "swept pod", "node": s.name, "bootID": "boot-1", "namespace": s.name, "pod": pod.Name,
		"uid": pod.UID, "ownerKind": "ReplicaSet", "ownerName": "web", "phase": "Failed", "cause": "shutdown",
		"statusReason": "Terminated", "statusMessage": pod.Status.Message,
		"workload": "ReplicaSet/web", "outcome": "killed", "seen": "node-back", "container": "app",
		"ownerUID": "uid-web", "ownerAPIVersion": "apps/v1", "graceSeconds": 30, "stopSeconds": nil,
		"containers": []any{map[string]any{
			"name": "app", "image": "example.test/app:1", "exitCode": 137, "reason": "Error", "restarts": 3, "message": "last words",
		}},
	}))

	s.await("the Event", func() bool { return len(s.events()) > 0 })
	expectText(t, s.c.Kubectl(t, "describe", "node", s.name), "SweptPods", "Deleted 1 terminated pod;")
	for _, series := range []string{
		`nodesweep_pods_swept_total{cause="shutdown",owner_kind="ReplicaSet"}`, "nodesweep_node_ready",
		"nodesweep_api_connected", "nodesweep_config_last_reload_successful", "nodesweep_build_info",
	} {
		expect(t, series, a.Metric(t, series), 1)
	}
	expect(t, "a last sweep", a.Metric(t, "nodesweep_last_sweep_timestamp_seconds") >= float64(finished.Unix()), true)
	s.verify()
	expect(t, "Events", len(s.events()), 1)
	expect(t, "sweeps", len(a.Log().Lines(t, "sweep finished")), 1)
	expect(t, "a secret or a control character in the log",
		strings.Contains(string(a.Log()), "hunter2") || strings.ContainsAny(string(a.Log()), "\x1b\u009b"), false)
}

func TestIdleAgentMakesNoRequestAndNoEvent(t *testing.T) {
	s := newScene(t)
	a := s.start()
	a.AwaitReady(t, true)
	time.Sleep(20 * time.Second)
	s.verify()
	expect(t, "requests: two lists and two watches", len(s.proxy.Seen("")), 4)
	expect(t, "sweeps", len(a.Log().Lines(t, "sweep finished")), 0)
}

func TestManySweepsMakeFewEvents(t *testing.T) {
	s := newScene(t)
	a := s.start()
	for i := 1; i <= 6; i++ {
		s.leftovers(1)
		s.await("a sweep", func() bool { return len(a.Log().Lines(t, "sweep finished")) == i })
	}
	expect(t, "Events", len(s.events()), 3)
	s.verify()
}

func TestMissingNodeLeavesAgentUpAndUnready(t *testing.T) {
	s := newScene(t)
	s.leftovers(2)
	s.c.Kubectl(t, "delete", "node", s.name)
	a := s.start()
	expectText(t, a.AwaitLine(t, "node not found").Text("remedy"), "NODE_NAME")
	a.AwaitMetric(t, "nodesweep_pods_waiting", 2)
	expect(t, "ready", a.Ready(t), false)
	expect(t, "deletes", s.deletes(), 0)
	s.setReady(true)
	s.verify()
}
