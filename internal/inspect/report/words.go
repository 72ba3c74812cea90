package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// maxWords is how much of an application's own text a row quotes.
const maxWords = 80

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04 MST") }

func duration(d time.Duration) string {
	d = d.Round(time.Second)
	if d >= time.Hour {
		d = d.Round(time.Minute)
	}
	text := strings.Replace(d.String(), "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}

// seconds takes nil for a time that is not known.
func seconds(n *int64) string {
	if n == nil {
		return "-"
	}
	return fmt.Sprint(*n, "s")
}

// joined leaves out the parts that are empty.
func joined(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

// heading says all of a period in one line.
func heading(p *group.Period, onlyUnclean bool) string {
	return title(p) + ": " + joined("; ", totals(p, onlyUnclean), workloadsDown(p), gap(p))
}

func title(p *group.Period) string {
	switch p.When {
	case group.Down:
		return fmt.Sprintf("%s, down since %s", p.Node, clock(p.At))
	case group.Up:
		return fmt.Sprintf("%s, while up, from %s", p.Node, clock(p.At))
	case group.Earlier:
		return fmt.Sprintf("%s, in earlier reboots, before the one at %s", p.Node, clock(p.At))
	}
	return fmt.Sprintf("%s, %s, %s", p.Node, how(p), back(p))
}

func how(p *group.Period) string {
	verbs := map[record.Kind]string{record.Graceful: "rebooted", record.Crash: "crashed", record.UnknownKind: "rebooted or crashed"}
	if p.Drained {
		return "drained and " + verbs[p.Kind]
	}
	return verbs[p.Kind]
}

func back(p *group.Period) string {
	if p.BackAt.IsZero() {
		return "back before " + clock(p.At)
	}
	at := "back at " + clock(p.BackAt)
	away := p.BackAt.Sub(p.DownAt)
	switch {
	case p.DownAt.IsZero() || away < 0:
		return at
	case p.Gap == record.Missed:
		return at // The node was not down for all of that time.
	case p.DownAtUncertain: // The signs of life are a minute apart.
		return at + " after about " + duration(max(away.Round(time.Minute), time.Minute))
	}
	return at + " after " + duration(away)
}

func totals(p *group.Period, onlyUnclean bool) string {
	counts := map[record.Outcome]int{}
	var pods, unclean int
	for _, l := range p.Pods {
		counts[l.Outcome] += l.Pods()
		pods += l.Pods()
		if l.Outcome.Unclean() {
			unclean += l.Pods()
		}
	}
	text := printable.Count(pods, "pod") + " ended"
	switch {
	case pods == 0:
		return "no pod on record"
	case onlyUnclean:
		return printable.Count(pods, "unclean pod")
	case p.AllClean():
		return text + ", all clean"
	case counts[record.Lost] == pods:
		return printable.Count(pods, "pod") + " lost"
	case unclean > 0:
		text += fmt.Sprintf(", %d unclean", unclean)
	case counts[record.Lost]+counts[record.Unknown] == 0:
		text += ", none unclean"
	}
	for _, o := range []record.Outcome{record.Lost, record.Unknown, record.AlreadyFailing, record.NeverStarted} {
		if counts[o] > 0 {
			text += fmt.Sprintf(", %d %s", counts[o], strings.ReplaceAll(string(o), "-", " "))
		}
	}
	return text
}

func workloadsDown(p *group.Period) string {
	down := 0
	for _, o := range p.Outages {
		if o.Down().WasDown() {
			down++
		}
	}
	switch down {
	case 0:
		return ""
	case 1:
		return "1 workload was down"
	}
	return fmt.Sprint(down, " workloads were down")
}

func gap(p *group.Period) string {
	switch p.Gap {
	case record.NoJournal:
		return "pods may be missing or wrongly listed, as the node had no journal"
	case record.NoAgent:
		return "pods may be missing or wrongly listed, as no agent watched the whole shutdown"
	case record.Missed:
		return "pods may be missing or wrongly listed, as the node ran on with no agent and may have booted again"
	case record.Dropped:
		if p.Missing == 0 {
			return "pods may be missing or wrongly listed, as the journal has lost some lines"
		}
		return fmt.Sprintf("the records of %s are missing, and some of those shown may be wrongly listed", printable.Count(p.Missing, "more pod"))
	}
	return ""
}

// why is a few words on a pod's outcome. Where the evidence does not decide, they say less.
func why(r *record.Pod) string {
	c := r.Culprit()
	switch r.Outcome {
	case record.Clean:
		return ""
	case record.NeverStarted:
		return r.StatusReason
	case record.Lost:
		return "the machine stopped under it"
	case record.Unknown:
		return joined("; it last wrote ", whyUnknown(c), quoted(lastWords(c)))
	}
	text := whyNotClean(r)
	if len(r.Containers) > 1 {
		return c.Name + ": " + text
	}
	return text
}

func whyUnknown(c record.Container) string {
	if c.ExitCode != nil && *c.ExitCode != 0 {
		return exit(c) + ", perhaps before the reboot"
	}
	return "its end was not seen"
}

func whyNotClean(r *record.Pod) string {
	c := r.Culprit()
	words := quoted(lastWords(c))
	switch {
	case r.Outcome == record.OOMKilled:
		return joined(": ", "out of memory", words)
	case r.Evicted():
		return joined(": ", "evicted by the kubelet, "+exit(c), words)
	case r.Outcome == record.AlreadyFailing && c.ExitCode == nil:
		return joined(": ", "it was in a crash loop", words)
	case whoseTime(r) == "":
		return joined(": ", exit(c), words)
	case c.PreStop:
		return whoseTime(r) + ", with a preStop hook"
	}
	return whoseTime(r)
}

// whoseTime is empty unless the record says which deadline a killed pod met.
func whoseTime(r *record.Pod) string {
	if r.Outcome != record.Killed || r.GraceSeconds == nil {
		return ""
	}
	asks := "asks for " + seconds(r.GraceSeconds)
	switch {
	case r.Culprit().ExitCode == nil:
		return asks + "; it was still stopping when the node went down"
	case r.Limit == record.PodLimit:
		return "used up its grace period of " + seconds(r.GraceSeconds)
	case r.Limit == record.DrainLimit:
		return asks + "; the drain gave " + seconds(&r.DrainSeconds)
	case r.Limit == record.NodeLimit && r.StopSeconds != nil:
		return asks + "; the node gave " + seconds(r.StopSeconds)
	}
	return ""
}

// quoted keeps what an application wrote from reading as part of our sentence.
func quoted(words string) string {
	if words == "" {
		return ""
	}
	return `"` + printable.Cut(words, maxWords) + `"`
}

func exit(c record.Container) string {
	if c.ExitCode == nil {
		return "no exit code"
	}
	return "exit " + exitCode(c)
}

// exitCode is for a container whose exit code is known.
func exitCode(c record.Container) string {
	if c.Signal() == "" {
		return fmt.Sprint(*c.ExitCode)
	}
	return fmt.Sprintf("%d (%s)", *c.ExitCode, c.Signal())
}

func hasOrHave(n int, noun string) string {
	if n == 1 {
		return printable.Count(n, noun) + " has"
	}
	return printable.Count(n, noun) + " have"
}
