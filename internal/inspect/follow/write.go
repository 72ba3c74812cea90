package follow

import (
	"fmt"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// Rows are a table of the workloads that were short, and what else there is to say.
func (r Result) Rows() (rows [][]string) {
	for _, w := range r.Workloads {
		if w.FewestReady == w.ReadyBefore {
			continue
		}
		outage, back := "-", "it wants fewer now"
		if w.FewestReady == 0 {
			outage = time.Duration(w.OutageSeconds * float64(time.Second)).Round(time.Second).String()
		}
		if w.Short {
			back = "not yet"
		} else if w.Back != nil {
			back = w.Back.Local().Format("15:04:05 MST")
		}
		if w.Uncertain {
			outage, back = outage+"?", back+"?"
		}
		rows = append(rows, []string{w.Namespace, w.Workload, fmt.Sprint(w.FewestReady, " of ", w.ReadyBefore), outage, back})
	}
	if len(rows) > 0 {
		rows = append([][]string{{"NAMESPACE", "WORKLOAD", "FEWEST READY", "OUTAGE", "BACK"}}, rows...)
	} else if r.Ending != "" {
		rows = [][]string{{fmt.Sprintf("None of its %s was seen short of a Ready pod.", printable.Count(len(r.Workloads), "workload"))}}
	}
	if r.Blind > 0 {
		rows = append(rows, []string{fmt.Sprintf("The API server was away for %s, so times with a ? are uncertain, and an outage may be missing.", r.Blind.Round(time.Second))})
	}
	return rows
}
