package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func (s *scene) warnings() (messages []string) {
	list, err := s.c.Admin.CoreV1().Events(s.name).List(s.Context(), metav1.ListOptions{FieldSelector: "reason=UncleanShutdown,type=Warning"})
	cluster.Check(s, err)
	for _, e := range list.Items {
		messages = append(messages, fmt.Sprintf("%s/%s %s: %s", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.InvolvedObject.UID, e.Message))
	}
	slices.Sort(messages)
	return messages
}

func TestUncleanShutdownIsToldToItsOwnerAndItsWordsToNobodyElse(t *testing.T) {
	s := newScene(t)
	s.leftovers(30, cluster.OfDeployment("orders"), cluster.ShutDownWith(1), cluster.Saying("hunter2"))
	s.leftovers(30, cluster.OfDeployment("proxy"), cluster.Refused)
	s.leftovers(2)
	a := s.start()
	expect(t, "outcomes", fmt.Sprint(a.AwaitLine(t, "sweep finished")["outcomes"]), "map[already-failing:0 clean:2 failed:30 killed:0 lost:0 never-started:30 oom-killed:0 unknown:0]")
	a.AwaitMetric(t, `nodesweep_unclean_exits_total{ended_by="reboot",outcome="failed",workload="Deployment/orders",workload_namespace="`+s.name, 30)
	expect(t, "all series", a.Metric(t, "nodesweep_unclean_exits_total"), 30)
	s.await("the Events", func() bool { return len(s.events()) == 1 && len(s.warnings()) > 0 })
	_, page := a.Get(t, "/metrics")
	s.verify()

	expectText(t, s.events()[0].Message, "Unclean: "+s.name+"/Deployment/orders (failed)")
	expect(t, "warnings", len(s.warnings()), 1)
	expectText(t, s.warnings()[0], "ReplicaSet/orders-5d9c7 uid-orders-5d9c7: Pod left0-", "node "+s.name, "failed, container app, exit code 1")
	expect(t, "the message in an Event or a metric", strings.Contains(fmt.Sprint(s.events(), s.warnings(), string(page)), "hunter2"), false)
	expectText(t, string(a.Log()), "hunter2")
}

func TestPodRemovedByAnotherIsLoggedAndARolloutIsNot(t *testing.T) {
	t.Parallel()
	for dryRun, warnings := range map[bool]int{false: 1, true: 0} {
		t.Run(fmt.Sprint("dry run ", dryRun), func(t *testing.T) {
			s := newScene(t)
			db, rolled := s.pod("db-0", cluster.OwnedBy("apps/v1", "StatefulSet", "db")), s.pod("rolled")
			s.c.Create(t, db, rolled)
			s.setReady(false)
			a := s.start(fmt.Sprint("--dry-run=", dryRun))
			awaitFirstNotes(t, a)
			s.c.Kubectl(t, "delete", "pod", "-n", s.name, rolled.Name, "--wait=false")
			s.c.End(t, rolled, cluster.Exited(1))
			s.c.Remove(t, rolled)
			cluster.Sleep(t, 3*time.Second) // In the very second of the shutdown, its error would be the shutdown's.
			s.c.End(t, db, cluster.ShutDownWith(137))
			s.c.Remove(t, db)

			line := a.AwaitLine(t, "pod removed by another")
			expect(t, "the line", fmt.Sprint(line["pod"], " ", line["workload"], " ", line["outcome"], " ", line["seen"]), "db-0 StatefulSet/db killed node-down")
			expect(t, "nodesweep_dry_run", a.Metric(t, "nodesweep_dry_run") == 1, dryRun)
			s.await("the warning", func() bool { return len(s.warnings()) >= warnings })
			a.Stop(syscall.SIGTERM)
			expect(t, "lines", len(a.Log().Lines(t, "pod removed by another")), 1)
			expect(t, "warnings", len(s.warnings()), warnings)
		})
	}
}

// journalled counts the pods that history finds in a directory, by UID.
func (s *scene) journalled(dir string) map[string]int {
	var history struct{ Pods []struct{ UID string } }
	cluster.Check(s, json.Unmarshal([]byte(cluster.Run(s, s.c.Command(s, binary, "history", "--from-file", dir, "-o", "json"))), &history))
	pods := map[string]int{}
	for _, p := range history.Pods {
		pods[p.UID]++
	}
	return pods
}

func (s *scene) expectJournalled(dir string, want []*corev1.Pod) {
	s.Helper()
	pods := s.journalled(dir)
	for _, pod := range want {
		if pods[string(pod.UID)] != 1 {
			s.Fatalf("%s is in the history %d times", pod.Name, pods[string(pod.UID)])
		}
	}
}

func TestRecordIsInTheJournalBeforeItsDelete(t *testing.T) {
	s := newScene(t)
	dir, logs := t.TempDir(), t.TempDir()
	var uids sync.Map
	s.onDelete(func(_ int, w http.ResponseWriter, r *http.Request, server http.Handler) {
		text, _ := os.ReadFile(filepath.Join(dir, "other-00000001.jsonl"))
		uids.Store(r.URL.Path, strings.Contains(string(text), `"pod":"`+filepath.Base(r.URL.Path)+`"`))
		server.ServeHTTP(w, r)
	})
	failed := s.leftovers(1, cluster.ShutDownWith(1))[0]
	logDir := filepath.Join(logs, fmt.Sprintf("%s_%s_%s", s.name, failed.Name, failed.UID), "app")
	cluster.Check(t, os.MkdirAll(logDir, 0o700))
	cluster.Check(t, os.WriteFile(logDir+"/0.log", []byte("2026-01-03T09:00:00Z stderr F last \x1b[2Jwords\n"), 0o600))
	s.start("--journal", dir, "--pod-logs", logs).AwaitReady(t, true)
	s.leftovers(50, cluster.ShutDownWith(1)) // They are due as they end, and have no logs.
	s.verify()
	for path, written := range uids.Range {
		expect(t, fmt.Sprint(path, " was in the journal"), written, true)
	}
	expectText(t, cluster.Run(t, s.c.Command(t, binary, "history", "--from-file", dir, failed.Name)), `last \x1b[2Jwords`)
	expect(t, "last lines in the log", strings.Contains(string(s.log()), "words"), false)
}

func TestPodsStayWhileTheJournalCannotBeWritten(t *testing.T) {
	s := newScene(t)
	s.leftovers(3)
	blocker := cluster.WriteFile(t, "file", "")
	a := s.start("--journal", blocker+"/journal")
	expectText(t, a.AwaitLine(t, "cannot write the journal").Text("error"), "not a directory")
	s.awaitUnready(a, "the journal in")
	a.AwaitMetric(t, "nodesweep_api_connected", 1)
	time.Sleep(2 * time.Second)
	expect(t, "deletes", s.deletes(), 0)
	cluster.Check(t, os.Remove(blocker))
	a.AwaitLine(t, "writing the journal again")
	s.verify()
	s.expectJournalled(blocker+"/journal", s.doomed)
}

func TestJournalThroughSIGKILLsAndASecondAgent(t *testing.T) {
	s := newScene(t)
	dir := t.TempDir()
	for range 4 {
		s.leftovers(30, cluster.ShutDownWith(1), cluster.Saying(strings.Repeat("x", 1000)))
		s.leftovers(30, cluster.Refused)
		before, first, second := s.deletes(), s.start("--journal", dir), s.start("--journal", dir)
		s.leftovers(10, cluster.Refused) // These are being written as the agents die.
		s.await("some deletes", func() bool { return s.deletes() > before })
		first.Stop(syscall.SIGKILL)
		second.Stop(syscall.SIGKILL)
	}
	s.start("--journal", dir)
	s.verify()
	s.expectJournalled(dir, s.doomed)
	s.expectEveryDeleteIsListed(dir)
	expect(t, "pods, with the four that the shutdown left and we keep", len(s.journalled(dir)), len(s.doomed)+4)
}

func TestKeptPodsAreReportedOnceHoweverOftenTheAgentRestarts(t *testing.T) {
	t.Parallel()
	for _, journal := range []bool{false, true} {
		t.Run(fmt.Sprint("journal ", journal), func(t *testing.T) {
			s := newScene(t)
			s.keep(s.pod("backup", cluster.ShutDownWith(3), cluster.OwnedBy("batch/v1", "Job", "nightly")), s.pod("bare", cluster.ShutDownWith(137), cluster.Ownerless))
			dir, counted := t.TempDir(), 0.0
			time.Sleep(3 * time.Second) // A pod that is about as old as the sign of life is written again.
			for range 3 {
				a := s.start(map[bool][]string{true: {"--journal", dir}}[journal]...)
				a.AwaitMetric(t, `nodesweep_last_reboot_info{kind="graceful"}`, 1)
				posts := 2 * len(s.agents)
				s.await("its Events to be answered", func() bool { return len(s.c.Audit.Requests(t, "/namespaces/"+s.name+"/events")) >= posts })
				time.Sleep(time.Second)
				counted += a.Metric(t, "nodesweep_unclean_exits_total")
				a.Stop(syscall.SIGTERM)
			}
			expect(t, "counted", counted, 2)
			expect(t, "warnings", len(s.warnings()), 2)
			expectText(t, fmt.Sprint(s.warnings()), "Job/nightly uid-nightly: Pod backup", "Pod/bare ")
			expect(t, "deletes", s.deletes(), 0)
			if journal {
				expect(t, "its lines in the journal", strings.Count(cluster.Run(t, s.c.Command(t, binary, "journal", "dump", dir)), `"pod":"backup"`), 1)
			}
		})
	}
}

func TestLockThatIsHeldAtStartIsNamed(t *testing.T) {
	s := newScene(t)
	s.leftovers(2)
	dir, err := os.Open(t.TempDir())
	cluster.Check(t, err)
	cluster.Check(t, syscall.Flock(int(dir.Fd()), syscall.LOCK_EX))
	a := s.start("--journal", dir.Name())
	expectText(t, a.AwaitLine(t, "cannot write the journal").Text("error"), "another process holds")
	s.awaitUnready(a, "another process holds")
	expect(t, "deletes", s.deletes(), 0)
	cluster.Check(t, dir.Close())
	s.verify()
}
