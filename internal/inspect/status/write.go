package status

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// WriteJSON writes every row.
func (report *Report) WriteJSON(out io.Writer) error { return printable.Document(out, report) }

// WriteTable writes the rows, and under them each cause once, with its nodes.
func (report *Report) WriteTable(out io.Writer) error {
	rows := [][]string{{"NODE", "READY", "AGENT", "DUE", "WAITING", "KEPT", "MODE"}}
	for _, n := range report.Nodes {
		rows = append(rows, n.cells())
	}
	remarks := append(report.troubles(), []string{report.conclusion()})
	return printable.Fit(report.Width).Rows(out, rows, remarks)
}

func (n *Node) cells() []string {
	mode := n.mode()
	if n.Cordoned {
		mode = strings.TrimPrefix(mode+", cordoned", ", ")
	}
	return []string{n.Name, strconv.FormatBool(n.Ready), n.agent.Word, strconv.Itoa(n.Due), strconv.Itoa(n.Waiting), strconv.Itoa(n.Kept), cmp.Or(mode, "-")}
}

// trouble is empty if the row says all.
func (n *Node) trouble() string {
	switch {
	case n.agent.Detail != "":
		return n.Agent
	case n.Overdue > 0 && !n.agent.Down():
		return `pods are overdue; look for "delete failed" in the agent's log`
	}
	return ""
}

func (report *Report) troubles() (lines [][]string) {
	var troubles []string
	nodesOf := map[string][]string{}
	for _, n := range report.Nodes {
		trouble := n.trouble()
		if trouble == "" {
			continue
		}
		if nodesOf[trouble] == nil {
			troubles = append(troubles, trouble)
		}
		nodesOf[trouble] = append(nodesOf[trouble], n.Name)
	}
	for _, trouble := range troubles {
		// A command gets a line of its own, so that it is not wrapped.
		words, command := cutCommand(trouble)
		lines = append(lines, []string{printable.Few(nodesOf[trouble]) + ": " + words})
		if command != "" {
			lines = append(lines, []string{"  $ " + command})
		}
	}
	return lines
}

// cutCommand takes the last one, since an earlier one is in something that we quote.
func cutCommand(trouble string) (words, command string) {
	at := max(strings.LastIndex(trouble, ": kubectl "), strings.LastIndex(trouble, ": nodesweep sweep "))
	if at < 0 {
		return trouble, ""
	}
	return trouble[:at], trouble[at+len(": "):]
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
	case !report.install.HasAgents():
		return fmt.Sprintf("The install is %s. It has no agents, and pods that are due go at its next run.", report.install)
	}
	return fmt.Sprintf("The install is %s.", report.install)
}
