package history_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/report"
)

// These scenarios are of crashes, long absences, and journals that have been through other hands.

// fails is why history --fail-on would exit 1, or empty.
func (m *machine) fails(f report.Filter, failOn string) string {
	m.wait(1)
	var dump bytes.Buffer
	m.check(journal.Dump(m.dir, journal.Part{}, &dump))
	files := report.Files{Into: report.NewSources(f)}
	m.check(files.Read("journal", &dump))
	h := files.Into.Join()
	var check report.FailOn
	m.check(check.Set(failOn))
	if err := check.Check(h, h); err != nil {
		return err.Error()
	}
	return ""
}

func TestDailyReportHasAllOfAnOutageThatBeganOnFriday(t *testing.T) {
	play(t, withJournal, "db", func(m *machine) {
		m.shutDown()
		m.end("db", 0)
		m.remove("db")
		m.wait(1)
		m.stopAgent()
		m.wait(50*3600 - 12)
		m.boot()
		m.startAgent()
		m.start("db-2")
		m.wait(3600)
		if got := m.fails(report.Filter{Since: time.Now().Add(-24 * time.Hour)}, "outage"); got != "--fail-on outage: a workload was down for 50h" {
			m.Error(got)
		}
	})
}

func TestEachUncleanEndOfTwoRebootsBackToBackCountsOnce(t *testing.T) {
	play(t, withJournal, "job-1 job-2", func(m *machine) {
		m.shutDown()
		m.end("job-1", 1)
		m.wait(1)
		m.stopAgent()
		m.wait(5)
		m.end("job-2", 137)
		m.wait(60)
		m.boot()
		m.start("job-3")
		m.wait(30)
		m.shutDown()
		m.end("job-3", 0)
		m.reboot()
		m.expectCounted("job-1 node-down", "job-2 node-back")
		if got := m.fails(report.Filter{Last: true}, "unclean"); !strings.Contains(got, "did not stop cleanly") {
			m.Error(got)
		}
	})
}

func TestNotesThatWereClonedFromAnotherNodeAreNotJudged(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.powerCut()
		for _, name := range []string{"heartbeat.json", "00000001.jsonl", "ready-00000001.jsonl"} {
			text := strings.ReplaceAll(m.read(name), `"node":"n"`, `"node":"template"`)
			m.check(os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o600))
		}
		m.remove("web-1")
		m.node.CreationTimestamp.Time = time.Now().Add(5 * time.Second)
		m.boot()
		m.startAgent()
		m.expect()
	})
}

func TestNotesFromBeforeARollbackAreNotJudged(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.stopAgent()
		m.wait(60)
		m.remove("web-1") // A rollout takes it, while an agent of format 3 runs.
		m.wait(600)
		m.boot()
		alive := fmt.Sprintf(`{"v":3,"ts":%q,"msg":"node is alive","node":"n","bootID":"boot-2"}`, time.Now().UTC().Format(time.RFC3339))
		m.check(os.WriteFile(filepath.Join(m.dir, record.Format3Alive), []byte(alive+"\n"), 0o600))
		m.wait(5)
		m.startAgent()
		for _, p := range m.periods() {
			if len(p.Pods) > 0 {
				m.Errorf("%s is listed", p.Pods[0].Pod)
			}
		}
	})
}

func TestFullNodeThatRebootsAgainAndAgainIsAlwaysWatched(t *testing.T) {
	const pods, reboots = 110, 12
	names := func(boot int) (all []string) {
		for i := range pods {
			all = append(all, fmt.Sprintf("w%d-%d", i, boot))
		}
		return all
	}
	play(t, withJournal, strings.Join(names(0), " "), func(m *machine) {
		for boot := range reboots {
			m.shutDown()
			for i, name := range names(boot) {
				m.exit(name, 0)
				// Long last words make it likely that the notes fill up during a shutdown.
				m.change(name, func(_ *corev1.Pod, c *corev1.ContainerStatus) { c.State.Terminated.Message = strings.Repeat("x", 1000) })
				m.terminate(name)
				if i%10 == 0 {
					m.wait(1)
				}
			}
			m.reboot()
			for _, name := range names(boot) {
				m.remove(name)
			}
			m.start(names(boot + 1)...)
			m.wait(120)
			periods := m.periods()
			if last := periods[len(periods)-1]; last.Gap != "" || len(last.Pods) != pods {
				m.Errorf("reboot %d has %d pods, and the gap %q", boot+1, len(last.Pods), last.Gap)
			}
		}
	})
}

func TestCrashJustAfterTheServersReturnMayHaveBeenAShutdown(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.serverGoes()
		m.serverReturns()
		m.powerCut() // The kubelet has yet to post what it had missed.
		m.boot()
		m.startAgent()
		if last := m.periods()[0]; last.Gap == "" {
			m.Errorf("it is a complete %s", last.Kind)
		}
	})
}

func TestPodThatRanAgainUnwatchedMayHaveBeenReady(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.exit("web-1", 1)
		m.wait(1)
		m.stopAgent()
		m.wait(10)
		m.start("web-1")
		m.wait(100)
		m.shutDown()
		m.end("web-1", 0)
		m.wait(20)
		m.boot()
		m.startAgent()
		m.start("web-2")
		periods := m.periods()
		if down := periods[len(periods)-1].Outages[0].Down(); down.Least > 42*time.Second || down.Most < 42*time.Second {
			m.Errorf("it was down for 11 s and then for 31 s, and that is given as %+v", down)
		}
	})
}

func TestSpanThatIsInDoubtIsWrittenOnce(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		for i := range 20 {
			m.change("web-1", func(pod *corev1.Pod, _ *corev1.ContainerStatus) {
				m.setPodReady(pod, []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue}[i%2])
			})
			m.wait(5)
		}
		before := m.read("ready-00000001.jsonl")
		m.start("job")
		m.wait(5)
		if added := strings.TrimPrefix(m.read("ready-00000001.jsonl"), before); added != "" {
			m.Error(added)
		}
	})
}
