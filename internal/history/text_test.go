package history_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
)

// secrets counts the copies of a pod's termination message in the journal's files whose names match.
func (m *machine) secrets(pattern string) (n int) {
	m.wait(2)
	names, err := filepath.Glob(filepath.Join(m.dir, pattern))
	m.check(err)
	for _, name := range names {
		text, err := os.ReadFile(name)
		m.check(err)
		n += strings.Count(string(text), "a secret")
	}
	return n
}

func (m *machine) reload(change func(*notes.Config)) {
	change(&m.config)
	m.agentsConfig.Store(new(m.config))
	m.recorder.LookAgain()
}

func (m *machine) drainAFailingPod() {
	m.cordon(true)
	m.wait(5)
	m.delete("web")
	m.end("web", 1)
	m.remove("web")
	if m.secrets("notes.jsonl") == 0 {
		m.Fatal("the notes never had the text")
	}
}

func selecting(text string) func(*notes.Config) {
	return func(c *notes.Config) { c.Policy.Selector, _ = labels.Parse(text) }
}

func TestTextThatIsBarredIsNotWrittenAgainAndLeavesTheNotes(t *testing.T) {
	for name, bar := range map[string]func(*notes.Config){
		"no messages": func(c *notes.Config) { c.NoText = true },
		"namespaces":  func(c *notes.Config) { c.Policy.Namespaces.Exclude = []string{"shop"} },
		"selector":    selecting("app=other"),
	} {
		for how, load := range map[string]func(*machine){
			"reloaded":  func(m *machine) { m.reload(bar) },
			"restarted": func(m *machine) { m.stopAgent(); bar(&m.config); m.startAgent() },
		} {
			t.Run(name+", "+how, func(t *testing.T) {
				play(t, withJournal, "web", func(m *machine) {
					m.drainAFailingPod()
					before := m.secrets("*0001.jsonl")
					load(m)
					if n := m.secrets("notes.jsonl"); n > 0 {
						m.Errorf("the notes have it %d times", n)
					}
					m.log = nil
					m.cordon(false) // That revises the pod's record.
					m.expect("while up", "  web failed")
					if after := m.secrets("*0001.jsonl"); after != before || strings.Contains(string(record.Encode(m.log)), "a secret") {
						m.Errorf("the journal had it %d times, and has it %d. The log has %s", before, after, record.Encode(m.log))
					}
				})
			})
		}
	}
}

func TestTextStaysUnderASelectorThatStillPicksItsPod(t *testing.T) {
	play(t, withJournal, "", func(m *machine) {
		m.reload(selecting("app!=other"))
		m.start("web", "api")
		m.drainAFailingPod()
		m.stopAgent()
		m.startAgent()
		ofTheGonePod := m.secrets("notes.jsonl")
		m.exit("api", 1)
		m.reload(selecting("app!=another"))
		if ofTheLivePod := m.secrets("notes.jsonl"); ofTheGonePod == 0 || ofTheLivePod == 0 {
			m.Errorf("the notes have %d and then %d", ofTheGonePod, ofTheLivePod)
		}
	})
}

func TestTextLeavesTheNotesWhenItsPodIsRelabelled(t *testing.T) {
	play(t, withJournal, "api", func(m *machine) {
		m.reload(selecting("app!=other"))
		m.exit("api", 1)
		m.wait(2)
		m.change("api", func(pod *corev1.Pod, _ *corev1.ContainerStatus) { pod.Labels = map[string]string{"app": "other"} })
		m.remove("api")
		if n := m.secrets("notes.jsonl"); n > 0 {
			m.Errorf("the notes have it %d times", n)
		}
	})
}
