// Package advice turns evidence into what to change, for history and for doctor.
package advice

import (
	"fmt"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Spread is for a workload that has several pods, all on one node. It takes whether a PodDisruptionBudget covers them.
func Spread(hasBudget bool) string {
	if hasBudget {
		return "Spread them with topologySpreadConstraints, or drain first, which moves them within their budget."
	}
	return "Spread them with topologySpreadConstraints, or give them a PodDisruptionBudget and then drain. With no budget, a drain evicts them all at once."
}

// Advice is one thing to change. Its zero value is none.
type Advice struct {
	// Change is a few words, for a table.
	Change string
	// sentences have %s for the workloads.
	sentences string
}

// For words it for some workloads.
func (a Advice) For(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 1 {
		return fmt.Sprintf(a.sentences, names[0])
	}
	return printable.Capital(fmt.Sprintf(a.sentences, "each of "+printable.FewAnd(names)))
}

// ForPod takes the exit codes that the config lists for the pod's workload now. It names no setting's value,
// since a record does not say what the node has.
func ForPod(r *record.Pod, harmless []int32) Advice {
	switch {
	case !r.Outcome.Unclean():
		return Advice{}
	case r.Outcome == record.OOMKilled:
		return Advice{"raise its memory limit", "%s ran out of memory. Raise resources.limits.memory, or make it use less, as when it flushes to stop."}
	case r.Evicted():
		return Advice{"set its resource requests",
			"The kubelet evicted %s, which leaves little time to stop. Set resources.requests to what it uses; the record's message says what ran short."}
	case r.Outcome == record.Failed:
		return withItsWords(forError(r, harmless), r)
	}
	a := forKill(r)
	if r.Culprit().PreStop {
		a.sentences += " Its preStop hook runs in that time, so a shorter hook may do."
	}
	return a
}

// withItsWords adds how to learn why a pod failed, where its record has nothing that it wrote.
func withItsWords(a Advice, r *record.Pod) Advice {
	c := r.Culprit()
	isSilent := c.Message == "" && len(c.LastLines) == 0
	if a.Change != "" && isSilent && !r.LeftOut {
		a.sentences += " With terminationMessagePolicy: FallbackToLogsOnError, its record would have its last lines."
	}
	return a
}

func forError(r *record.Pod, harmless []int32) Advice {
	c := r.Culprit()
	switch {
	case c.ExitCode != nil && slices.Contains(harmless, *c.ExitCode):
		return Advice{} // It will count as clean from now on.
	case r.OfJob():
		return Advice{"let it finish first", "%s was interrupted, which counts against its backoffLimit. Let it finish before a reboot, or make sure that it can be run again."}
	case c.Signal() == "SIGKILL":
		return Advice{"see why it exits 137", "%s exited 137 before any deadline, by itself or because something else killed it. If that is harmless, list the code under cleanExits in the config."}
	case c.Signal() != "" && len(c.LastLines) > 0:
		return Advice{"see why it dies", "%s died of a signal, and more time would not help. Its last lines may say why."}
	case c.Signal() != "":
		return Advice{"see why it dies", "%s died of a signal, and more time would not help."}
	}
	return Advice{"make it exit 0 on SIGTERM", "%s exited with an error. If that is normal for it on SIGTERM, list the code under cleanExits in the config."}
}

func forKill(r *record.Pod) Advice {
	a := forMoreTime(r)
	asksForNothing := r.GraceSeconds != nil && *r.GraceSeconds == nodewatch.DefaultGrace && !r.Culprit().PreStop
	hadMoreThanItAsks := r.Limit == record.DrainLimit && r.GraceSeconds != nil && r.DrainSeconds > *r.GraceSeconds
	if !asksForNothing && !hadMoreThanItAsks {
		return a
	}
	const ignores = "%s most likely ignores SIGTERM, as a shell or any PID 1 with no handler does. Have it exit on that signal."
	if r.Critical {
		return Advice{"have it exit on SIGTERM", ignores + " If it does need longer, its time is the kubelet's " + setting(true) + "."}
	}
	return Advice{"have it exit on SIGTERM", ignores + " If it does need longer, raise its terminationGracePeriodSeconds."}
}

func forMoreTime(r *record.Pod) Advice {
	const seeDoctor = " nodesweep doctor --reboot works out the value."
	switch {
	case r.Limit == record.PodLimit:
		return Advice{"raise its grace period", "%s used up its own grace period. Raise its terminationGracePeriodSeconds, or have it exit on SIGTERM."}
	case r.Limit == record.DrainLimit:
		return Advice{"drain with kubectl", "The drain gave %s less time than it asks for, as Talos' own does. Drain first with kubectl drain, which gives a pod its own grace period."}
	case r.Critical:
		return Advice{"raise " + setting(true), "%s is critical, so a shutdown stops it last. To give it its time, raise the kubelet's " + setting(true) + "." + seeDoctor}
	case r.Limit == record.NodeLimit && r.OfNode():
		return Advice{"raise " + setting(false), "To give %s its time, raise the kubelet's " + setting(false) + "." + seeDoctor}
	case r.Limit == record.NodeLimit:
		return Advice{"raise " + setting(false), "To give %s its time, drain first, or raise the kubelet's " + setting(false) + "." + seeDoctor}
	}
	return Advice{"see doctor --reboot", "%s was killed, and it is not known which time ran out: its terminationGracePeriodSeconds, or the kubelet's " + setting(false) + "."}
}
