package follow

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Gate says whether a node may be rebooted. It is a pure function of what was read.
type Gate struct {
	Node   string
	Ignore Ignored
	// Drains says that the command drains the node when it is told to, and so obeys the budgets itself.
	Drains bool
}

// Verdict is the gate's. Its zero value is to wait.
type Verdict struct {
	Node string `json:"node"`
	Safe bool   `json:"safe"`
	// WaitsFor are the reasons why it is not, and Ignore is every name that it takes to go ahead anyway.
	WaitsFor []string `json:"waitsFor,omitempty"`
	Ignore   []string `json:"ignore,omitempty"`
	// DrainFor are the budgets that a drain will keep, and a reboot without one would break.
	DrainFor []string `json:"drainFor,omitempty"`
	// Warnings are what the reboot will take down, and no wait would save.
	Warnings []string `json:"warnings,omitempty"`
}

// Judge looks once.
func (g Gate) Judge(c *workload.Cluster) Verdict {
	v := Verdict{Node: g.Node}
	for _, h := range slices.Concat(c.NodesDown(), c.AlreadyShort(), c.Uncounted(g.Node)) {
		if slices.Contains(h.Nodes, g.Node) && !g.Ignore.Has(h.Key) {
			v.WaitsFor = append(v.WaitsFor, h.Name()+", "+h.State)
			v.ignoreToo(h.Name())
		}
	}
	g.judgeBudgets(c, &v)
	v.Warnings = slices.Concat(g.brokenAnyway(c), g.takenDown(c, len(v.DrainFor) > 0))
	v.Safe = len(v.WaitsFor) == 0
	return v
}

func (g Gate) judgeBudgets(c *workload.Cluster, v *Verdict) {
	needing := slices.DeleteFunc(g.brokenBudgets(c), func(b *workload.Budget) bool { return !b.NeedsADrainOf(g.Node) })
	if len(needing) == 0 || !c.OthersTakePods(g.Node) {
		return
	}
	// A budget that is ignored asks for no drain, but it would stop one all the same.
	obstacles := c.ObstaclesToADrainOf(g.Node)
	if g.Drains && len(obstacles) == 0 {
		for _, b := range needing {
			v.DrainFor = append(v.DrainFor, b.Key().String())
		}
		return
	}
	for _, o := range obstacles {
		v.WaitsFor = append(v.WaitsFor, o.Budget.Key().String()+" "+o.Why)
	}
	for _, b := range needing {
		v.ignoreToo(b.Key().String())
		isObstacle := slices.ContainsFunc(obstacles, func(o workload.Obstacle) bool { return o.Budget == b })
		switch {
		case len(obstacles) == 0:
			v.WaitsFor = append(v.WaitsFor, g.stateOf(b)+", so drain first")
		case !isObstacle:
			v.WaitsFor = append(v.WaitsFor, g.stateOf(b)+", so a reboot with no drain breaks it")
		}
	}
}

// brokenBudgets are those that a reboot with no drain would break, and that are not ignored.
func (g Gate) brokenBudgets(c *workload.Cluster) []*workload.Budget {
	return slices.DeleteFunc(slices.Clone(c.Budgets), func(b *workload.Budget) bool {
		return !b.BrokenByARebootOf(g.Node) || g.Ignore.Has(b.Key())
	})
}

func (g Gate) stateOf(b *workload.Budget) string { return b.Key().String() + " " + b.StateOn(g.Node) }

// brokenAnyway names the budgets that the gate does not wait for.
func (g Gate) brokenAnyway(c *workload.Cluster) (warnings []string) {
	for _, b := range g.brokenBudgets(c) {
		switch {
		case !c.OthersTakePods(g.Node):
			warnings = append(warnings, g.stateOf(b)+". No other node takes pods, so no drain helps, and the reboot goes ahead.")
		case !b.NeedsADrainOf(g.Node):
			warnings = append(warnings, g.stateOf(b)+". That counts a DaemonSet's pod, which no drain moves, so the reboot goes ahead.")
		}
	}
	return warnings
}

func (g Gate) takenDown(c *workload.Cluster, drains bool) (warnings []string) {
	for _, group := range c.Groups {
		if group.HuddledOn() == g.Node && !group.HasBudget {
			warnings = append(warnings, fmt.Sprintf("%s has every Ready replica on %s, so it will be down. %s", group.Key, g.Node, advice.Spread(false)))
		}
	}
	for _, p := range c.Pods {
		switch {
		case p.Node != g.Node:
			continue
		case c.IsRunningAJob(p):
			warnings = append(warnings, fmt.Sprintf("%s is running on %s, and will be interrupted.", c.KeyOf(p), g.Node))
		case drains && p.Bare() && p.Live():
			warnings = append(warnings, fmt.Sprintf("%s has no controller, so kubectl drain will refuse the node unless it is forced.", c.KeyOf(p)))
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

func (v *Verdict) ignoreToo(name string) {
	if !slices.Contains(v.Ignore, name) {
		v.Ignore = append(v.Ignore, name)
	}
}

// awaited is empty if the reboot is safe.
func (v *Verdict) awaited() string {
	if v.Safe {
		return ""
	}
	return fmt.Sprintf("a safe moment: %s. To go ahead anyway, add %s", strings.Join(v.WaitsFor, "; "), workload.IgnoreFlags(v.Ignore...))
}

// WriteJSON is for a dry run.
func (v *Verdict) WriteJSON(out io.Writer) error { return printable.Document(out, v) }

// WriteTable is for a dry run.
func (v *Verdict) WriteTable(out io.Writer) error {
	_, err := fmt.Fprintln(out, printable.String(v.summary()))
	return err
}

func (v *Verdict) summary() string {
	budgets := strings.Join(v.DrainFor, ", ")
	switch {
	case v.Safe && budgets == "":
		return v.Node + " is safe to reboot as it is."
	case v.Safe:
		return fmt.Sprintf("%s is safe to drain and reboot. The drain is for %s.", v.Node, budgets)
	case budgets == "":
		return v.Node + " is not safe to reboot now."
	}
	return fmt.Sprintf("%s is not safe to reboot now. Once it is, it needs a drain for %s.", v.Node, budgets)
}
