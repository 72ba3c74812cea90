package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// WriteJSON writes every row.
func (report *Report) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(printable.JSON(out))
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// WriteTable writes the rows, and under them each cause once, with its nodes.
func (report *Report) WriteTable(out io.Writer) error {
	rows := [][]string{{"NODE", "READY", "AGENT", "DUE", "WAITING", "KEPT", "MODE"}}
	var causes []string
	nodesOf := map[string][]string{}
	for _, n := range report.Nodes {
		mode := n.mode()
		if n.Cordoned {
			mode = strings.TrimPrefix(mode+", cordoned", ", ")
		}
		rows = append(rows, []string{n.Name, strconv.FormatBool(n.Ready), n.agent.Word, strconv.Itoa(n.Due), strconv.Itoa(n.Waiting), strconv.Itoa(n.Kept), cmp.Or(mode, "-")})
		cause := n.Agent
		if n.agent.Detail == "" {
			if n.Overdue == 0 || n.agent.Down() {
				continue
			}
			cause = `pods are overdue; look for "delete failed" in the agent's log`
		}
		if nodesOf[cause] == nil {
			causes = append(causes, cause)
		}
		nodesOf[cause] = append(nodesOf[cause], n.Name)
	}
	var remarks [][]string
	for _, cause := range causes {
		// A command gets a line of its own, so that it is not wrapped.
		words, command, hasCommand := strings.Cut(cause, ": kubectl ")
		if remarks = append(remarks, []string{printable.Few(nodesOf[cause]) + ": " + words}); hasCommand {
			remarks = append(remarks, []string{"  $ kubectl " + command})
		}
	}
	return printable.Fit(report.Width).Rows(out, rows, append(remarks, []string{report.conclusion()}))
}

func (n *Node) mode() string {
	switch {
	case n.Paused:
		return "paused"
	case n.DryRun:
		return "dry run"
	}
	return ""
}

func (report *Report) conclusion() string {
	switch {
	case report.install == nil:
		return fmt.Sprintf("%v.", report.absent)
	case report.rejected != nil:
		return fmt.Sprintf("The config of %s is rejected, so pods are counted by the defaults: %v", report.install, report.rejected)
	case !report.hasAgents():
		return fmt.Sprintf("The install is %s. It has no agents, and pods that are due go at its next run.", report.install)
	}
	return fmt.Sprintf("The install is %s.", report.install)
}
