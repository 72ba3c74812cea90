package plan

import (
	"fmt"
	"io"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

type jsonPod struct {
	Namespace  string         `json:"namespace"`
	Name       string         `json:"name"`
	UID        string         `json:"uid"`
	Node       string         `json:"node"`
	Phase      string         `json:"phase"`
	OwnerKind  string         `json:"ownerKind"`
	OwnerName  string         `json:"ownerName"`
	Action     string         `json:"action"`
	Reason     policy.Reason  `json:"reason"`
	Cause      policy.Cause   `json:"cause,omitzero"`
	FinishedAt string         `json:"finishedAt,omitzero"`
	DueAt      string         `json:"dueAt,omitzero"`
	Workload   string         `json:"workload,omitzero"`
	Outcome    record.Outcome `json:"outcome,omitzero"`
}

func (r row) json() jsonPod {
	return jsonPod{
		Namespace: r.Namespace, Name: r.Name, UID: r.UID, Node: r.Node, Phase: r.Phase,
		OwnerKind: r.Owner.Kind, OwnerName: r.OwnerName, Action: r.Action.String(), Reason: r.Reason,
		Cause: r.Cause, FinishedAt: stamp(r.FinishedAt), DueAt: stamp(r.DueAt), Workload: r.workload, Outcome: r.outcome,
	}
}

// WriteJSON writes one pod a line.
func (p *Plan) WriteJSON(out io.Writer) error {
	list := printable.NewJSONList(out, "pods")
	for _, r := range p.rows {
		list.Add(r.json())
	}
	return list.End("summary", p.Summary)
}

// WriteNames writes only the pods that would go, unless all were asked for, since people pipe these on.
func (p *Plan) WriteNames(out io.Writer) error {
	for _, r := range p.rows {
		if r.Action == policy.Delete || p.all {
			if _, err := fmt.Fprintln(out, "pod/"+printable.String(r.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
