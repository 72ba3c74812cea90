package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/report"
)

// This file runs the history command on what the agents have written, and reads its JSON as a user's script would.

type shownPod struct {
	record.Pod
	Reboot string
}

type shownReboot struct {
	Node, BootID, PreviousBootID string
	Kind                         record.Kind
	Gap                          record.Gap
	DownAt, BackAt               time.Time
	DownAtUncertain, Measured    bool

	pods    []*record.Pod
	outages []shownOutage
}

type shownOutage struct {
	Node, Reboot, Workload                           string
	ReadyBefore, FewestReady                         int
	OutageSeconds, LeastOutageSeconds                int64
	Uncertain                                        bool
	NoFigure                                         string
	WaitingSeconds, StartingSeconds, StoppingSeconds *int64
	WaitedForNode                                    bool
	Steps                                            []downtime.Step
}

// answer is what one run of the command gave.
type answer struct {
	*report.History `json:"-"`
	text            []byte

	Pods      []shownPod
	Reboots   []*shownReboot
	Workloads []shownOutage
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func answerOf(h *report.History) *answer {
	var text bytes.Buffer
	must(h.WriteJSON(&text))
	return &answer{History: h, text: text.Bytes()}
}

// decoded gives each reboot its pods and its outages.
func (a *answer) decoded() *answer {
	must(json.Unmarshal(a.text, a))
	for _, r := range a.Reboots {
		for i, p := range a.Pods {
			if p.Node == r.Node && p.Reboot == r.BootID {
				r.pods = append(r.pods, &a.Pods[i].Pod)
			}
		}
		for _, o := range a.Workloads {
			if o.Node == r.Node && o.Reboot == r.BootID {
				r.outages = append(r.outages, o)
			}
		}
	}
	return a
}

// passes is true if the command would exit 0 with that --fail-on.
func (a *answer) passes(failOn string) bool {
	var f report.FailOn
	must(f.Set(failOn))
	return a.Passes() && f.Check(a.History, a.History) == nil
}

func readBack(f report.Filter, text []byte) *answer {
	files := report.Files{Into: report.NewSources(f)}
	must(files.Read("saved", bytes.NewReader(text)))
	return answerOf(files.Into.Join())
}

// logText is the present agent's log, where there is no journal.
func (m *machine) logText() (text []byte) {
	for _, l := range m.disk.records {
		if !record.IsOfSpans(l) {
			text = append(text, record.Encode(l)...)
		}
	}
	return text
}

// writeJournal puts its records in the files that a journal has.
func (m *machine) writeJournal(dir string) {
	files := map[string][]byte{}
	heartbeat := *m.disk.left.Heartbeat
	heartbeat.Last = map[string]int64{}
	for _, l := range m.disk.records {
		h := l.Head()
		h.V, h.File = record.Version, journal.FileOf(l)
		heartbeat.Last[h.File]++
		line := bytes.TrimSuffix(record.Encode(l), []byte("}\n"))
		files[h.File] = fmt.Appendf(files[h.File], `%s,"n":%d}`+"\n", line, heartbeat.Last[h.File])
	}
	must(os.MkdirAll(dir, 0o700))
	for file, prefix := range map[string]string{record.RebootsFile: "", record.OthersFile: "other-", record.FloodsFile: "never-started-", record.SpansFile: "ready-"} {
		must(os.WriteFile(filepath.Join(dir, prefix+"00000001.jsonl"), files[file], 0o600))
	}
	must(os.WriteFile(filepath.Join(dir, "heartbeat.json"), record.Encode(heartbeat), 0o600))
}

// listed are the nodes as the command finds them in the end. It writes their journals under a directory.
func (c *cluster) listed(dir string) (all []report.Node) {
	for _, m := range c.machines {
		n := report.Node{Name: m.name, Ready: m.nodeReady()}
		own := filepath.Join(dir, m.name)
		if !m.unreadable {
			n.Log = func(_ context.Context, out io.Writer) error {
				_, err := out.Write(m.logText())
				return err
			}
		}
		if !m.unreadable && m.journal {
			m.writeJournal(own)
			n.Journal = func(_ context.Context, part journal.Part, out io.Writer) error { return journal.Dump(own, part, out) }
		}
		if !m.removed {
			all = append(all, n)
		}
	}
	return all
}

// history runs the command against the live cluster.
func (c *cluster) history(nodes []report.Node, f report.Filter) *answer {
	sources := report.NewSources(f)
	sources.ReadNodes(context.Background(), nodes, func([]string) {})
	return answerOf(sources.JoinAt(time.Unix(c.now, 0), downtime.Cluster{Ask: c.ask}))
}

func (c *cluster) ask(_, name string) downtime.Now {
	if c.workloads[name] == nil {
		return downtime.Now{}
	}
	return downtime.Now{Known: true, Wants: c.workloads[name].replicas, Ready: c.readinessOf(name).at(c.now)}
}
