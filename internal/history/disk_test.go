package history_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
)

// These scenarios are about what stands on the disk.

func (m *machine) rebootWithAnOutage() {
	m.shutDown()
	m.end("web-1", 0)
	m.reboot()
	m.start("web-2")
	m.wait(70)
}

func (m *machine) read(name string) string {
	text, err := os.ReadFile(filepath.Join(m.dir, name))
	m.check(err)
	return string(text)
}

func TestLostLineShows(t *testing.T) {
	torn := func(lines []string, at int) []string { return slices.Replace(lines, at, at+1, lines[at][:40]+"\n") }
	cutOff := func(lines []string, at int) []string { return lines[:at] }
	for _, c := range []struct{ file, line string }{
		{"ready-00000001.jsonl", `"to"`}, {"ready-00000001.jsonl", `"bootID":"boot-2","span"`}, {"00000001.jsonl", "pod ended"}, {"00000001.jsonl", "shuttingDown"},
	} {
		for _, damage := range []func([]string, int) []string{torn, cutOff} {
			play(t, withJournal, "web-1", func(m *machine) {
				m.rebootWithAnOutage()
				lines := slices.Collect(strings.Lines(m.read(c.file)))
				at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, c.line) && !strings.Contains(line, `"first"`) })
				m.check(os.WriteFile(filepath.Join(m.dir, c.file), []byte(strings.Join(damage(lines, at), "")), 0o600))
				for _, p := range m.periods() {
					isExact := slices.ContainsFunc(p.Outages, func(o downtime.Outage) bool { return !o.Down().AreApart() })
					lostASpan := strings.HasPrefix(c.file, "ready-")
					if p.When == group.Reboot && (p.Gap == "" || (lostASpan && isExact)) {
						m.Errorf("without %s of %s: %+v", c.line, c.file, p)
					}
				}
			})
		}
	}
}

func TestLostNoteShows(t *testing.T) {
	for _, lost := range []int{0, 2, 5} {
		play(t, withJournal, "job", func(m *machine) {
			m.shutDown()
			m.end("job", 0)
			m.wait(1)
			m.stopAgent()
			lines := slices.Collect(strings.Lines(m.read("notes.jsonl")))
			m.check(os.WriteFile(m.dir+"/notes.jsonl", []byte(strings.Join(slices.Delete(lines, lost, lost+1), "")), 0o600))
			m.reboot()
			if periods := m.periods(); periods[len(periods)-1].Gap == "" {
				m.Errorf("it is complete without note %d", lost)
			}
		})
	}
}

func TestAgentReadsOnlyItsNotes(t *testing.T) {
	play(t, withJournal, "job", func(m *machine) {
		m.stopAgent()
		m.check(syscall.Mkfifo(m.dir+"/other-00000001.jsonl", 0o600)) // Whoever opens that waits for ever.
		m.check(os.Remove(m.dir + "/00000001.jsonl"))
		_, left, err := journal.Open(m.dir, nil)
		if err != nil || len(left.Notes) == 0 || left.SomeAreLost {
			m.Errorf("%+v, %v", left, err)
		}
	})
}

func TestNotesObeyTheBarOnText(t *testing.T) {
	for name, bar := range map[string]func(*notes.Config){
		"none":     func(*notes.Config) {},
		"all text": func(c *notes.Config) { c.NoText = true },
		"excluded": func(c *notes.Config) { c.Policy.Namespaces.Exclude = []string{"shop"} },
	} {
		play(t, withJournal, "job", func(m *machine) {
			bar(&m.config)
			m.stopAgent()
			m.startAgent()
			m.shutDown()
			m.end("job", 1)
			m.reboot()
			for _, file := range []string{"notes.jsonl", "00000001.jsonl"} {
				if strings.Contains(m.read(file), "a secret") != (name == "none") {
					m.Errorf("with the bar on %s, %s has\n%s", name, file, m.read(file))
				}
			}
		})
	}
}

func TestOrdinaryServiceIsThinnedOutAndTheNextRebootIsStillComplete(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.rebootWithAnOutage()
		for i := range 400 {
			name := fmt.Sprint("job-", i)
			m.start(name)
			m.wait(5)
			m.end(name, 0)
			m.remove(name)
		}
		if kept := m.read("notes.jsonl"); strings.Contains(kept, "boot-1\",\"bootedAt") || strings.Contains(kept, `"job-1"`) {
			m.Errorf("%d bytes of notes still reach back to the last reboot", len(kept))
		}
		m.shutDown()
		m.end("web-2", 1)
		m.reboot()
		m.start("web-3")
		m.expect("graceful, complete, away for 1m11s", "  web-1 clean after 0s", "  ReplicaSet/web was down for 1m12s",
			"graceful, complete, away for 1m11s", "  web-2 failed after 0s", "  ReplicaSet/web was down for 1m12s")
	})
}

func TestProbeThatFlapsIsNotedOnlyAFewTimesAndLeavesADoubt(t *testing.T) {
	play(t, withJournal, "web-1 web-2", func(m *machine) {
		before := len(m.read("notes.jsonl"))
		for i := range 200 {
			m.change("web-1", func(pod *corev1.Pod, _ *corev1.ContainerStatus) {
				m.setPodReady(pod, []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue}[i%2])
			})
			m.wait(5)
		}
		if grown := len(m.read("notes.jsonl")) - before; grown > 8000 || !strings.Contains(m.read("ready-00000001.jsonl"), `not watched","node":"n","bootID":"boot-1","span":{"namespace":"shop"`) {
			m.Errorf("the notes grew by %d bytes, and the spans are\n%s", grown, m.read("ready-00000001.jsonl"))
		}
	})
}

func TestFloodOfRefusedPodsCostsTheRebootNothing(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.shutDown()
		m.end("web-1", 1)
		for i := range 4000 {
			m.change(fmt.Sprint("proxy-", i), func(pod *corev1.Pod, _ *corev1.ContainerStatus) {
				pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "NodeShutdown", StartTime: pod.Status.StartTime}
			})
			if i%500 == 0 {
				m.wait(1)
			}
		}
		m.reboot()
		periods := m.periods()
		failed := func(pod *record.Pod) bool { return pod.Outcome == record.Failed }
		if p := periods[0]; len(periods) != 1 || p.Gap != "" || !slices.ContainsFunc(p.Pods, failed) || len(p.Pods) < 2000 || len(m.read("notes.jsonl")) > 2<<20 {
			m.Errorf("%d periods; the first is %q, with %d pods", len(periods), p.Gap, len(p.Pods))
		}
	})
}

func TestFloodIsNotRecordedAgainByTheNextAgent(t *testing.T) {
	play(t, withJournal, "", func(m *machine) {
		for i := range 2000 {
			name := fmt.Sprint("web-", i)
			m.change(name, func(pod *corev1.Pod, _ *corev1.ContainerStatus) {
				pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", StartTime: pod.Status.StartTime}
			})
		}
		m.wait(120)
		m.stopAgent()
		m.startAgent()
		var dump strings.Builder
		m.check(journal.Dump(m.dir, journal.Part{}, &dump))
		if records := strings.Count(dump.String(), record.PodEnded); records != 2000 {
			m.Errorf("2000 pods have %d records", records)
		}
	})
}

func TestRecordOfADeleteObeysTheBarOnTextAtOnce(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.end("web-1", 1)
		m.wait(1)
		pod, node, _ := m.view.Get(m.Context(), "web-1")
		for _, barred := range []bool{false, true} {
			m.agentsConfig.Store(&notes.Config{Policy: m.config.Policy, NoText: barred})
			r := m.recorder.RecordOf(pod, node)
			if hasText := r.WantsLastLines || r.Containers[0].Message != ""; hasText == barred {
				m.Errorf("barred is %t, and the record is %+v", barred, r)
			}
		}
	})
}

// The node controller marks the pods of a silent node as not Ready. The kubelet then posts its own status again, times and all.
func TestPodThatIsReadyAgainWithItsOldTimeIsUp(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		asItWas := m.pods["web-1"].Status.Conditions[0]
		m.change("web-1", func(pod *corev1.Pod, _ *corev1.ContainerStatus) { m.setPodReady(pod, corev1.ConditionFalse) })
		m.wait(30)
		m.change("web-1", func(pod *corev1.Pod, _ *corev1.ContainerStatus) { pod.Status.Conditions[0] = asItWas })
		m.wait(300)
		m.stopAgent()
		m.startAgent()
		m.wait(300)
		m.rebootWithAnOutage()
		m.expect("graceful, complete, away for 1m11s", "  web-1 clean after 0s", "  ReplicaSet/web was down for 1m12s")
	})
}

func TestDeadPodsPastTheCapGetNoNoteAndStillHaveARecordForTheirDelete(t *testing.T) {
	play(t, noJournal, "web-1", func(m *machine) {
		m.stopAgent()
		for i := range 3000 {
			m.change(fmt.Sprintf("old-%05d", i), func(pod *corev1.Pod, _ *corev1.ContainerStatus) {
				pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", StartTime: pod.Status.StartTime}
			})
		}
		m.startAgent()
		pod, node, _ := m.view.Get(m.Context(), "old-02999")
		if r := m.recorder.RecordOf(pod, node); r.StatusReason != "Evicted" || r.BootID != "boot-1" {
			m.Errorf("the last pod's record is %+v", r)
		}
		ended := func(l record.Line) bool { return l.Head().Msg == record.PodEnded }
		if others := slices.DeleteFunc(slices.Clone(m.log), ended); len(m.log)-len(others) != 2499 {
			m.Errorf("%d pods were judged", len(m.log)-len(others))
		}
	})
}
