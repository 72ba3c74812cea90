package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/history/record"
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
	remarks := slices.Concat(report.troubles(), report.images(), [][]string{{report.conclusion()}})
	return printable.Fit(report.Width).Rows(out, rows, remarks)
}

func (n *Node) cells() []string {
	var modes []string
	if mode := n.mode(); mode != "" {
		modes = append(modes, mode)
	}
	if n.Cordoned {
		modes = append(modes, "cordoned")
	}
	mode := strings.Join(modes, ", ")
	return []string{n.Name, strconv.FormatBool(n.Ready), n.agent.Word, strconv.Itoa(n.Due), strconv.Itoa(n.Waiting), strconv.Itoa(n.Kept), cmp.Or(mode, "-")}
}

// trouble is the zero value if the row says all.
type trouble struct{ words, command string }

func (n *Node) trouble() trouble {
	switch {
	case n.agent.Detail != "":
		return trouble{n.agent.Words(), n.agent.Command}
	case n.Overdue > 0 && !n.agent.Down():
		return trouble{words: fmt.Sprintf("pods are overdue; look for %q in the agent's log", record.DeleteFailed)}
	}
	return trouble{}
}

func (report *Report) troubles() (lines [][]string) {
	troubles, nodesOf := groupBy(report.Nodes, (*Node).trouble)
	for _, t := range troubles {
		lines = append(lines, []string{printable.Few(nodesOf[t]) + ": " + t.words})
		if t.command != "" { // It gets a line of its own, so that it is not wrapped.
			lines = append(lines, []string{"  " + printable.Prompt + t.command})
		}
	}
	return lines
}

// images names the nodes only if they differ, as in an upgrade.
func (report *Report) images() (lines [][]string) {
	images, nodesOf := groupBy(report.Nodes, func(n *Node) string { return n.Image })
	if len(images) == 1 {
		return [][]string{{fmt.Sprintf("Each agent has the image %s.", images[0])}}
	}
	for _, image := range images {
		lines = append(lines, []string{fmt.Sprintf("%s: the image %s", printable.Few(nodesOf[image]), image)})
	}
	return lines
}

// groupBy has each value that is not zero once, in order, and the names of the nodes that have it.
func groupBy[T comparable](nodes []Node, valueOf func(*Node) T) (values []T, nodesOf map[T][]string) {
	var zero T
	nodesOf = map[T][]string{}
	for _, n := range nodes {
		value := valueOf(&n)
		if value == zero {
			continue
		}
		if nodesOf[value] == nil {
			values = append(values, value)
		}
		nodesOf[value] = append(nodesOf[value], n.Name)
	}
	return values, nodesOf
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
