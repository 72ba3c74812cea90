package report

import (
	"io"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/printable"
)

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
	Namespace   string `json:"namespace"`
	Workload    string `json:"workload"`
	ReadyBefore int    `json:"readyBefore"`
	FewestReady int    `json:"fewestReady"`
	// These bound the time with no Ready pod. They are nil where NoFigure says why, and its parts are where they are not known.
	OutageSeconds      *float64       `json:"outageSeconds"`
	LeastOutageSeconds *float64       `json:"leastOutageSeconds"`
	NoFigure           string         `json:"noFigure,omitempty"`
	WaitingSeconds     *float64       `json:"waitingSeconds"`
	StartingSeconds    *float64       `json:"startingSeconds"`
	WaitedForNode      *bool          `json:"waitedForNode"`
	StoppingSeconds    *float64       `json:"stoppingSeconds"`
	Back               *time.Time     `json:"back"` // nil if it is not, or was never short
	Uncertain          bool           `json:"uncertain"`
	Doubt              downtime.Doubt `json:"doubt,omitempty"`
	// Short is true if nothing shows that it has had as many Ready pods again.
	Short bool `json:"short"`
}

const noLongerWanted = "no-longer-wanted"

// WorkloadOf gives an outage those fields.
func WorkloadOf(o downtime.Outage) Workload {
	w := Workload{
		Namespace:       o.Namespace,
		Workload:        o.Workload,
		ReadyBefore:     o.ReadyBefore,
		FewestReady:     o.FewestReady(),
		NoFigure:        ifTrue(o.NoLongerWanted, noLongerWanted),
		WaitingSeconds:  inSeconds(o.Waiting),
		StartingSeconds: inSeconds(o.Starting),
		WaitedForNode:   o.WaitedForNode,
		StoppingSeconds: inSeconds(o.Stopping),
		Back:            orNull(o.Back.UTC().Truncate(time.Second)),
		Uncertain:       o.Down().AreApart(),
		Doubt:           o.Doubt,
		Short:           o.Back.IsZero() && o.HasFigure(),
	}
	if o.HasFigure() {
		w.OutageSeconds = inSeconds(new(o.Down().Most))
		w.LeastOutageSeconds = inSeconds(new(o.Down().Least))
	}
	return w
}

func inSeconds(d *time.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(d.Round(100 * time.Millisecond).Seconds())
}

type jsonOutage struct {
	Node   string `json:"node"`
	Reboot string `json:"reboot"`
	Workload
	LostOnNode int             `json:"lostOnNode"`
	ReadyNow   int             `json:"readyNow"`
	Steps      []downtime.Step `json:"steps"`
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// WriteJSON writes each pod once, oldest first, one a line.
func (h *History) WriteJSON(out io.Writer) error {
	list := h.JSON(out)
	list.Next("workloads")
	for _, p := range h.Periods {
		for _, o := range p.Outages {
			list.Add(jsonOutage{p.Node, p.BootID, WorkloadOf(o), o.LostOnNode, o.ReadyNow, append([]downtime.Step{}, o.Steps...)})
		}
	}
	if h.Filter.Swept {
		list.Next("noDeletesOnRecord")
		for _, u := range h.unrecorded {
			list.Add(u)
		}
	}
	return h.endJSON(list)
}

// endJSON says what the answer rests on.
func (h *History) endJSON(list *printable.JSONList) error {
	if len(h.fromJournalsOf) > 0 {
		list.Next("onlyFromJournalsOf")
		for _, node := range h.fromJournalsOf {
			list.Add(node)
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
