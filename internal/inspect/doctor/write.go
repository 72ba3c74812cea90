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
	var findings, nodes, pods, notRun [][]string
	for _, alike := range byObject(r.Findings) {
		findings = append(findings, rowsOf(alike)...)
	}
	for _, n := range r.Nodes {
		nodes = append(nodes, []string{n.Name, strconv.FormatBool(n.ScaleDownDisabled), cmp.Or(strings.Join(n.Taints, ","), "<none>")})
		for _, p := range n.Pods {
			pods = append(pods, []string{p.Namespace + "/" + p.Name, p.Phase, cmp.Or(p.OwnerKind, "<none>"), cmp.Or(p.SafeToEvict, "<unset>")})
		}
	}
	for _, n := range r.NotRun {
		notRun = append(notRun, []string{n.Check}, []string{"    " + n.Error + "; " + n.Remedy})
	}
	return printable.Fit(r.Width).Table(out,
		headed(findings, "CHECK", "NAMESPACE", "OBJECT", "NODE"),
		headed(nodes, "NODE", "SCALE-DOWN-DISABLED", "AUTOSCALER TAINTS"),
		headed(pods, "POD", "PHASE", "OWNER KIND", "SAFE-TO-EVICT"),
		headed(notRun, "NOT RUN"),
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

// rowsOf says each sentence and each command once, in order.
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
		rows = append(rows, []string{"    $ " + command})
	}
	return rows
}

// paragraphsOf has what holds on only some of the nodes, a line for each, and then what holds on all.
func paragraphsOf(alike []Finding) (paragraphs []string) {
	isCommon := func(sentence string) bool {
		return !slices.ContainsFunc(alike, func(f Finding) bool { return !slices.Contains(sentencesOf(f), sentence) })
	}
	common := slices.DeleteFunc(sentencesOf(alike[0]), func(sentence string) bool { return !isCommon(sentence) })
	for _, f := range alike {
		own := slices.DeleteFunc(sentencesOf(f), func(sentence string) bool { return slices.Contains(common, sentence) })
		if len(own) > 0 {
			paragraphs = appendNew(paragraphs, strings.TrimPrefix(f.Node+": ", ": ")+strings.TrimSpace(strings.Join(own, "")))
		}
	}
	return appendNew(paragraphs, strings.TrimSpace(strings.Join(common, "")))
}

func sentencesOf(f Finding) []string {
	return slices.DeleteFunc(strings.SplitAfter(f.Why+" ", ". "), func(sentence string) bool { return sentence == "" })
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
		line += " With one replica, these are down during a reboot: " + printable.Few(r.SingleReplicas) + "."
	}
	if r.Install != nil {
		line += " " + r.Install.String()
	}
	return line
}
