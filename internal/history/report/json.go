package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// savedHistory is the part of history -o json that can be read back.
type savedHistory struct {
	Pods      []jsonPod
	Reboots   []jsonReboot
	Workloads []jsonOutage
	NotRead   []NotRead
}

type jsonPod struct {
	record.Pod
	Reboot string `json:"reboot,omitempty"`
	// BackAt is that reboot's. For a pod whose node has not returned there is DownSince instead.
	BackAt    time.Time `json:"backAt,omitzero"`
	DownSince time.Time `json:"downSince,omitzero"`
}

type jsonReboot struct {
	Node            string      `json:"node"`
	BootID          string      `json:"bootID"`
	PreviousBootID  string      `json:"previousBootID,omitempty"`
	Kind            record.Kind `json:"kind"`
	Drained         bool        `json:"drained"`
	DownAt          *time.Time  `json:"downAt"`
	DownAtUncertain bool        `json:"downAtUncertain,omitempty"`
	BackAt          *time.Time  `json:"backAt"`
	Complete        bool        `json:"complete"`
	Gap             record.Gap  `json:"gap,omitempty"`
	Dropped         int         `json:"dropped,omitempty"`
	Measured        bool        `json:"measured"`
}

// Workload is how one took a reboot, in the JSON of history and of follow.
type Workload struct {
	Namespace     string     `json:"namespace"`
	Workload      string     `json:"workload"`
	ReadyBefore   int        `json:"readyBefore"`
	FewestReady   int        `json:"fewestReady"`
	OutageSeconds float64    `json:"outageSeconds"` // with no Ready pod
	Back          *time.Time `json:"back"`          // nil if it is not, or was never short
	Uncertain     bool       `json:"uncertain"`
	// Short is true if it has not had as many Ready pods again.
	Short bool `json:"short"`
}

// WorkloadOf gives an outage those fields.
func WorkloadOf(o downtime.Outage) Workload {
	return Workload{
		Namespace:     o.Namespace,
		Workload:      o.Workload,
		ReadyBefore:   o.ReadyBefore,
		FewestReady:   o.FewestReady,
		OutageSeconds: o.Down().Round(100 * time.Millisecond).Seconds(),
		Back:          orNull(o.Back.UTC().Truncate(time.Second)),
		Uncertain:     o.Uncertain,
		Short:         o.Back.IsZero(),
	}
}

type jsonOutage struct {
	Node   string `json:"node"`
	Reboot string `json:"reboot"`
	Workload
	LostOnNode int             `json:"lostOnNode"`
	Steps      []downtime.Step `json:"steps"`
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

func orZero(t *time.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return *t
}

// WriteJSON writes each pod once, oldest first, one a line.
func (h *History) WriteJSON(out io.Writer) error {
	list := h.JSON(out)
	list.Next("workloads")
	for _, p := range h.Periods {
		for _, o := range p.Outages {
			list.Add(jsonOutage{p.Node, p.BootID, WorkloadOf(o), o.LostOnNode, o.Steps})
		}
	}
	return list.End("notRead", append([]NotRead{}, h.NotRead...))
}

// JSON begins an object with the pods, the reboots, and what is not ready now.
func (h *History) JSON(out io.Writer) *printable.JSONList {
	list := printable.NewJSONList(out, "pods")
	for _, p := range h.Periods {
		for _, l := range p.Pods {
			list.Add(encodePod(p, l))
		}
	}
	list.Next("reboots")
	for _, p := range h.Periods {
		if p.When == group.Reboot {
			list.Add(encodeReboot(p))
		}
	}
	h.addLiveJSON(list)
	return list
}

func (h *History) addLiveJSON(list *printable.JSONList) {
	list.Next("notReady")
	for _, n := range h.notReady {
		list.Add(n)
	}
	list.Next("downNodes")
	for _, n := range h.downNodes {
		list.Add(n)
	}
}

func encodePod(p *group.Period, l *record.Pod) jsonPod {
	pod := jsonPod{Pod: *l}
	pod.Header = record.Header{TS: l.TS, Node: l.Node, BootID: l.BootID}
	pod.Earlier = p.When == group.Earlier
	pod.Folded = nil
	switch p.When {
	case group.Reboot:
		pod.Reboot = p.BootID
		pod.BackAt = p.BackAt
	case group.Down:
		pod.DownSince = p.At
	}
	return pod
}

// period is the one that it was encoded from, with no pod yet.
func (pod *jsonPod) period() *group.Period {
	p := &group.Period{When: group.Up, At: pod.TS}
	p.Node = pod.Node
	p.BootID = pod.BootID
	switch {
	case pod.Reboot != "": // This stands in if somebody has taken the reboot out of the file.
		p.When = group.Reboot
		p.BootID = pod.Reboot
		p.Kind = record.UnknownKind
		p.Gap = record.NoJournal
		p.BackAt = pod.BackAt
		p.At = cmp.Or(pod.BackAt, pod.TS)
	case !pod.DownSince.IsZero():
		p.When = group.Down
		p.At = pod.DownSince
	case pod.Earlier || pod.Seen == record.NodeBack:
		p.When = group.Earlier
	}
	return p
}

func encodeReboot(p *group.Period) jsonReboot {
	return jsonReboot{
		Node:            p.Node,
		BootID:          p.BootID,
		PreviousBootID:  p.PreviousBootID,
		Kind:            p.Kind,
		Drained:         p.Drained,
		DownAt:          orNull(p.DownAt),
		DownAtUncertain: p.DownAtUncertain,
		BackAt:          orNull(p.BackAt),
		Complete:        p.Gap == "",
		Gap:             p.Gap,
		Dropped:         p.Missing,
		Measured:        p.Measured,
	}
}

func (r *jsonReboot) period() *group.Period {
	p := &group.Period{When: group.Reboot, At: orZero(r.BackAt), Drained: r.Drained, Missing: r.Dropped, Measured: r.Measured}
	p.Reboot = record.Reboot{
		Header:          record.Header{Node: r.Node, BootID: r.BootID},
		PreviousBootID:  r.PreviousBootID,
		Kind:            r.Kind,
		DownAt:          orZero(r.DownAt),
		DownAtUncertain: r.DownAtUncertain || r.Kind == record.Crash,
		BackAt:          orZero(r.BackAt),
		Gap:             r.Gap,
	}
	if !r.Complete {
		p.Gap = cmp.Or(r.Gap, record.NoJournal)
	}
	return p
}

func (o *jsonOutage) outage() downtime.Outage {
	return downtime.Outage{
		Namespace:   o.Namespace,
		Workload:    o.Workload.Workload,
		ReadyBefore: o.ReadyBefore,
		FewestReady: o.FewestReady,
		Back:        orZero(o.Back),
		Uncertain:   o.Uncertain,
		LostOnNode:  o.LostOnNode,
		Steps:       o.Steps,
	}
}

// asSavedHistory is nil for any other JSON value.
func asSavedHistory(value []byte) *savedHistory {
	if !bytes.Contains(value, []byte(`"pods"`)) { // This saves decoding each line twice.
		return nil
	}
	var saved savedHistory
	if json.Unmarshal(value, &saved) != nil || saved.Pods == nil {
		return nil
	}
	return &saved
}

type periodKey struct {
	node, bootID string
	when         group.When
}

func keyOfPeriod(p *group.Period) periodKey { return periodKey{p.Node, p.BootID, p.When} }

func (s *savedHistory) periods() (periods []*group.Period) {
	known := map[periodKey]*group.Period{}
	add := func(p *group.Period) *group.Period {
		if known[keyOfPeriod(p)] == nil {
			known[keyOfPeriod(p)] = p
			periods = append(periods, p)
		}
		return known[keyOfPeriod(p)]
	}
	for _, r := range s.Reboots {
		add(r.period())
	}
	for _, pod := range s.Pods {
		if pod.UID == "" {
			continue
		}
		p := add(pod.period())
		p.Pods = append(p.Pods, &pod.Pod)
		p.At = cmp.Or(p.At, pod.TS)
	}
	for _, o := range s.Workloads {
		p := known[periodKey{o.Node, o.Reboot, group.Reboot}]
		if p != nil && len(o.Steps) > 0 {
			p.Outages = append(p.Outages, o.outage())
		}
	}
	return periods
}
