package doctor

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(out io.Writer) error { return printable.Document(out, r) }

// WriteTable writes a row for each object that a check found, with its reason and its command on lines of their own.
func (r *Report) WriteTable(out io.Writer) error {
	var findings, nodes, pods [][]string
	for _, alike := range byObject(r.Findings) {
		findings = append(findings, rowsOf(alike)...)
	}
	for _, n := range r.Nodes {
		nodes = append(nodes, []string{n.Name, strconv.FormatBool(n.ScaleDownDisabled), cmp.Or(strings.Join(n.Taints, ","), "<none>")})
		for _, p := range n.Pods {
			pods = append(pods, []string{p.Namespace + "/" + p.Name, p.Phase, cmp.Or(p.OwnerKind, "<none>"), cmp.Or(p.SafeToEvict, "<unset>")})
		}
	}
	return printable.Fit(r.Width).Table(out,
		headed(findings, "CHECK", "NAMESPACE", "OBJECT", "NODE"),
		headed(nodes, "NODE", "SCALE-DOWN-DISABLED", "AUTOSCALER TAINTS"),
		headed(pods, "POD", "PHASE", "OWNER KIND", "SAFE-TO-EVICT"),
		headed(r.notRunRows(), "NOT RUN"),
		slices.Values([][]string{{r.conclusion()}}))
}

// byObject puts together what one check found of one object, on however many nodes.
func byObject(findings []Finding) (groups [][]Finding) {
	index := map[[4]string]int{}
	for _, f := range findings {
		key := [4]string{f.Check, f.Kind, f.Namespace, f.Name}
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], f)
	}
	return groups
}

// rowsOf says each part of a reason and each command once, in order.
func rowsOf(alike []Finding) [][]string {
	var nodes, commands []string
	for _, f := range alike {
		nodes = appendNew(nodes, f.Node)
		commands = appendNew(commands, f.Command, f.OtherCommand)
	}
	first := alike[0]
	rows := [][]string{{first.Check, cmp.Or(first.Namespace, "-"), first.Kind + "/" + first.Name, cmp.Or(printable.Few(nodes), "-")}}
	for _, paragraph := range paragraphsOf(alike) {
		rows = append(rows, []string{"    " + paragraph})
	}
	for _, command := range commands {
		rows = append(rows, []string{"    " + printable.Prompt + command})
	}
	return rows
}

// paragraphsOf has what holds on only some of the nodes, a line for each, and then what holds on all.
func paragraphsOf(alike []Finding) (paragraphs []string) {
	isCommon := func(part string) bool {
		return !slices.ContainsFunc(alike, func(f Finding) bool { return !slices.Contains(f.parts, part) })
	}
	common := slices.DeleteFunc(slices.Clone(alike[0].parts), func(part string) bool { return !isCommon(part) })
	for _, f := range alike {
		own := slices.DeleteFunc(slices.Clone(f.parts), func(part string) bool { return slices.Contains(common, part) })
		if len(own) > 0 && f.Node != "" {
			own = slices.Insert(own, 0, f.Node+":")
		}
		paragraphs = appendNew(paragraphs, strings.Join(own, " "))
	}
	return appendNew(paragraphs, strings.Join(common, " "))
}

// notRunRows say each error once, under the checks that it stopped.
func (r *Report) notRunRows() (rows [][]string) {
	var problems []string
	checksOf := map[string][]string{}
	for _, n := range r.NotRun {
		problem := n.Error + "; " + n.Remedy
		problems = appendNew(problems, problem)
		checksOf[problem] = append(checksOf[problem], n.Check)
	}
	for _, problem := range problems {
		rows = append(rows, []string{strings.Join(checksOf[problem], ", ")}, []string{"    " + problem})
	}
	return rows
}

// appendNew leaves out what is empty, or there already.
func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if item != "" && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func headed(rows [][]string, heading ...string) iter.Seq[[]string] {
	if len(rows) > 0 {
		rows = slices.Insert(rows, 0, heading)
	}
	return slices.Values(rows)
}

func (r *Report) conclusion() string {
	line := "No findings."
	if !r.Healthy() {
		line = fmt.Sprintf("%s, %s not run. Nothing was changed.",
			printable.Count(len(r.Findings), "finding"), printable.Count(len(r.NotRun), "check"))
	}
	if len(r.SingleReplicas) > 0 {
		line += " These have one replica, so a reboot takes them down: " + printable.Few(r.SingleReplicas) + "."
	}
	if r.Install != nil {
		line += " " + r.Install.String()
	}
	return line
}
