package plan

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

type jsonPod struct {
	Namespace  string        `json:"namespace"`
	Name       string        `json:"name"`
	UID        string        `json:"uid"`
	Node       string        `json:"node"`
	Phase      string        `json:"phase"`
	OwnerKind  string        `json:"ownerKind"`
	OwnerName  string        `json:"ownerName"`
	Action     string        `json:"action"`
	Reason     policy.Reason `json:"reason"`
	Cause      policy.Cause  `json:"cause,omitzero"`
	FinishedAt string        `json:"finishedAt,omitzero"`
	DueAt      string        `json:"dueAt,omitzero"`
}

// WriteJSON writes one pod a line, and never holds the whole document.
func (p *Plan) WriteJSON(out io.Writer) error {
	out = printable.JSON(out)
	write := func(before string, value any, after string) error {
		text, err := json.Marshal(value)
		if err == nil {
			_, err = fmt.Fprintf(out, "%s%s%s", before, text, after)
		}
		return err
	}
	if _, err := io.WriteString(out, `{"pods": [`); err != nil {
		return err
	}
	before := "\n  "
	for _, r := range p.rows {
		pod := jsonPod{
			Namespace: r.Namespace, Name: r.Name, UID: r.UID, Node: r.Node, Phase: r.Phase,
			OwnerKind: r.Owner.Kind, OwnerName: r.OwnerName, Action: r.Action.String(), Reason: r.Reason,
			Cause: r.Cause, FinishedAt: stamp(r.FinishedAt), DueAt: stamp(r.DueAt),
		}
		if err := write(before, pod, ""); err != nil {
			return err
		}
		before = ",\n  "
	}
	return write("\n], \"summary\": ", p.Summary, "}\n")
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
