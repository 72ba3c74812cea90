package history_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/report"

	"github.com/nodesweep/nodesweep/internal/history"
	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// This file is the machine's agent, and what a scenario can expect of it.

func (m *machine) startAgent() {
	var j *journal.Journal
	var left notes.Left
	if m.dir != "" {
		var err error
		j, left, err = journal.Open(m.dir, nil)
		m.check(err)
	}
	m.log = nil
	m.cutOff = nodewatch.New(nodewatch.Options{
		Node: "n", Now: time.Now, Wall: func() time.Time { return m.byNode().Time },
		Uptime: func(string) (time.Duration, bool) { return time.Since(m.bootedAt), true },
	})
	m.agentsConfig.Store(new(m.config))
	config := func() notes.Config { return *m.agentsConfig.Load() }
	keeper := history.NewKeeper(history.Options{Node: "n", View: m.cutOff, Config: config, HasJournal: j != nil}, left)
	m.recorder = history.NewRecorder(keeper, j, m)
	ctx, cancel := context.WithCancel(m.Context())
	var running sync.WaitGroup
	running.Go(func() { m.recorder.Run(ctx) })
	m.stopAgent = func() {
		cancel()
		running.Wait()
		m.view = nil
	}
	m.serverReturns()
}

func (m *machine) serverReturns() {
	m.view = m.cutOff
	m.view.NodeStore().Put(m.node)
	var pods []*nodewatch.Pod
	for _, pod := range m.pods {
		pods = append(pods, m.view.PodStore().Shrink(pod))
	}
	m.view.PodStore().Replace(pods)
	m.view.NodeStore().SetCurrent(true)
	m.view.PodStore().SetCurrent(true)
	m.wait(1)
}

func (m *machine) serverGoes() {
	m.view.NodeStore().SetCurrent(false)
	m.view.PodStore().SetCurrent(false)
	m.view = nil
	m.wait(5)
}

func (m *machine) Log(l record.Line) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.log = append(m.log, l)
}

func (m *machine) Unclean(pod *record.Pod, _ string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counted = append(m.counted, fmt.Sprint(pod.Pod, " ", pod.Seen))
}

func (*machine) NodeChanged(_, _ *nodewatch.Node) {}
func (*machine) Rebooted(record.Reboot)           {}

// periods are from the journal, or with none from the present agent's log.
func (m *machine) periods() []*group.Period {
	m.wait(1)
	var records group.Records
	if m.dir == "" {
		for _, l := range m.log {
			records.Add(l)
		}
		return records.Periods()
	}
	var dump bytes.Buffer
	m.check(journal.Dump(m.dir, m.part, &dump))
	for text := range bytes.Lines(dump.Bytes()) {
		if l, err := record.Parse(text); err == nil {
			records.Add(l)
		}
	}
	periods := records.Periods()
	records.Measure(periods, m.cluster, time.Now())
	return periods
}

// expect takes a line for each period, and under it one for each pod and each outage.
func (m *machine) expect(want ...string) {
	m.Helper()
	var got []string
	for _, p := range m.periods() {
		got = append(got, heading(p))
		var rows []string
		for _, pod := range p.Pods {
			rows = append(rows, row(pod))
		}
		got = append(got, slices.Sorted(slices.Values(rows))...)
		for _, o := range p.Outages {
			got = append(got, fmt.Sprint("  ", o.Workload, " was down for ", report.Figure(o.Down())))
		}
	}
	if !slices.Equal(got, want) {
		m.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func heading(p *group.Period) string {
	if p.When != group.Reboot {
		return map[group.When]string{group.Earlier: "earlier", group.Up: "while up", group.Down: "down"}[p.When]
	}
	text := fmt.Sprint(p.Kind, ", ", cmp.Or(p.Gap, "complete"))
	if p.Drained {
		text += ", drained"
	}
	if !p.DownAt.IsZero() {
		text += fmt.Sprint(", away for ", p.BackAt.Sub(p.DownAt))
	}
	return text
}

func row(pod *record.Pod) string {
	text := fmt.Sprint("  ", pod.Pod, " ", pod.Outcome)
	if pod.StopSeconds != nil {
		text += fmt.Sprintf(" after %ds", *pod.StopSeconds)
	}
	if pod.Limit != "" {
		text += fmt.Sprintf(", at the %s's limit", pod.Limit)
	}
	return text
}

// expectCounted takes the unclean pods that the agents have reported so far.
func (m *machine) expectCounted(want ...string) {
	m.Helper()
	m.wait(1)
	if got := slices.Sorted(slices.Values(m.counted)); !slices.Equal(got, want) {
		m.Errorf("counted %q, want %q", got, want)
	}
}
