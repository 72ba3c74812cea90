package history

import (
	"cmp"
	"io"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

type jsonPod struct {
	TS time.Time `json:"ts"`
	record.Record
	Count  int       `json:"count,omitempty"`
	Reboot string    `json:"reboot,omitempty"`
	BackAt time.Time `json:"backAt,omitzero"`
}

type jsonReboot struct {
	Node           string      `json:"node"`
	BootID         string      `json:"bootID"`
	PreviousBootID string      `json:"previousBootID,omitempty"`
	Kind           reboot.Kind `json:"kind"`
	Drained        bool        `json:"drained"`
	DownAt         *time.Time  `json:"downAt"`
	BackAt         *time.Time  `json:"backAt"`
	Complete       bool        `json:"complete"`
	Gap            reboot.Gap  `json:"gap,omitempty"`
	Dropped        int         `json:"dropped,omitempty"`
}

// WriteJSON writes each pod once, oldest first, one a line.
func (h *History) WriteJSON(out io.Writer) error {
	return h.JSON(out).End("notRead", append([]NotRead{}, h.notRead...))
}

// JSON begins an object with the pods, the reboots and the workloads that are not ready.
func (h *History) JSON(out io.Writer) *printable.JSONList {
	known := func(t time.Time) *time.Time {
		if t.IsZero() {
			return nil
		}
		return &t
	}
	list := printable.NewJSONList(out, "pods")
	for _, p := range h.Periods() {
		for _, l := range p.Pods {
			item := jsonPod{TS: l.TS, Record: l.Record, Count: l.Count}
			if p.When == reboot.Reboot {
				item.Reboot, item.BackAt = p.BootID, p.BackAt
			}
			list.Add(item)
		}
	}
	list.Next("reboots")
	for _, p := range h.Periods() {
		if p.When == reboot.Reboot {
			list.Add(jsonReboot{p.Node, p.BootID, p.PreviousBootID, p.Kind, p.Drained, known(p.DownAt), known(p.BackAt), p.Gap == "", p.Gap, p.Missing})
		}
	}
	list.Next("notReady")
	for _, n := range h.notReady {
		list.Add(n)
	}
	return list
}

// savedHistory is that object, read back.
type savedHistory struct {
	Pods    []jsonPod
	Reboots []jsonReboot
	NotRead []NotRead
}

// facts passes on some that give the same history again.
func (s *savedHistory) facts(each func(*record.Line)) {
	firstSeen := map[string]time.Time{}
	for _, p := range s.Pods {
		l := &record.Line{V: record.Version, TS: p.TS, Msg: record.PodEnded, Record: p.Record, Fold: record.Fold{Count: p.Count}}
		if p.Reboot == "" && l.Seen != record.NodeBack {
			l.Seen, l.Drained = record.NodeUp, false
		}
		if p.Reboot != "" { // Its own boot may be one that was filtered out.
			l.BootID, l.Seen = p.Reboot, record.NodeBack
		}
		if firstSeen[p.Reboot] = cmp.Or(firstSeen[p.Reboot], p.TS); l.Pods() > 0 {
			each(l)
		}
	}
	for _, r := range s.Reboots {
		at, downAt := *cmp.Or(r.BackAt, new(firstSeen[r.BootID])), *cmp.Or(r.DownAt, new(time.Time))
		c := record.Change{PreviousBootID: cmp.Or(r.PreviousBootID, "unknown"), ShuttingDown: r.Kind == reboot.Graceful, Since: downAt, Watched: r.Gap != reboot.NoAgent, AgentStopped: r.Kind != reboot.Crash}
		if r.Gap != reboot.NoJournal {
			c.LastAlive = cmp.Or(downAt, at)
		}
		if r.BackAt != nil {
			c.BootedAt = at
		}
		for i := range min(r.Dropped, 10_000) {
			c.Expected = append(c.Expected, record.ID(i))
		}
		each(&record.Line{V: record.Version, TS: at, Msg: record.NodeBooted, Record: record.Record{Node: r.Node, BootID: r.BootID}, Change: c})
	}
}
