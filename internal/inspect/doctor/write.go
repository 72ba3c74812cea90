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

// WriteTable writes a row for each finding, with its reason and its command on lines of their own.
func (r *Report) WriteTable(out io.Writer) error {
	var findings, nodes, pods, notRun [][]string
	for _, f := range r.Findings {
		findings = append(findings, []string{f.Check, cmp.Or(f.Namespace, "-"), f.Kind + "/" + f.Name, cmp.Or(f.Node, "-")},
			[]string{"    " + f.Why}, []string{"    $ " + f.Command})
		if f.OtherCommand != "" {
			findings = append(findings, []string{"    $ " + f.OtherCommand})
		}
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
