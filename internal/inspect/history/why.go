package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// why is a few words on a pod's outcome. Where the evidence does not decide, they say less.
func why(r *record.Record) string {
	c := r.Culprit()
	text, words := exit(c), lastWords(c)
	switch {
	case r.Outcome == record.Clean:
		return ""
	case r.Outcome == record.NeverStarted:
		return r.StatusReason
	case r.Outcome == record.Lost:
		return "the machine stopped under it"
	case r.Outcome == record.Unknown:
		text = "its end was not seen"
	case r.Outcome == record.OOMKilled:
		text = "out of memory"
	case evicted(r):
		text = "evicted by the kubelet, " + text
	case r.Limit != "" && r.GraceSeconds != nil && r.StopSeconds != nil:
		if text, words = fmt.Sprintf("used up its own %ds", *r.GraceSeconds), ""; r.Limit == record.NodeLimit {
			text = fmt.Sprintf("asks for %ds; the node gave %ds", *r.GraceSeconds, *r.StopSeconds)
		}
		if c.PreStop {
			text += ", with a preStop hook"
		}
	}
	if len(r.Containers) > 1 && r.Outcome != record.Unknown {
		text = c.Name + ": " + text
	}
	return strings.TrimSuffix(text+": "+printable.Cut(words, 80), ": ")
}

// evicted is true of an eviction under node pressure, or over a limit of the pod's own.
func evicted(r *record.Record) bool {
	return r.StatusReason == "Evicted" || r.StatusReason == "Preempting"
}

func exit(c record.Container) string {
	if c.ExitCode == nil {
		return "no exit code"
	}
	if name := signal(*c.ExitCode); name != "" {
		return fmt.Sprintf("exit %d (%s)", *c.ExitCode, name)
	}
	return fmt.Sprint("exit ", *c.ExitCode)
}

// signal is the one behind an exit code, by Linux's numbers.
func signal(code int32) string {
	return map[int32]string{
		1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE",
		9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 14: "SIGALRM", 15: "SIGTERM", 31: "SIGSYS",
	}[code-128]
}

// trailer matches what runtimes print after an error: indented frames, the end of its fields, and their own name.
var trailer = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\s|\}$|Node\.js v\d|exit status \d+$|$)`) })

// lastWords is the line that carries the error, in the termination message or else in the log. That is
// Go's panic, which comes before its stacks, or else the last that is no trailer.
func lastWords(c record.Container) string {
	lines := c.LastLines
	if strings.TrimSpace(c.Message) != "" {
		lines = strings.Split(c.Message, "\n")
	}
	for _, carries := range []func(string) bool{
		func(line string) bool {
			return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
		},
		func(line string) bool { return !trailer().MatchString(line) },
		func(line string) bool { return strings.TrimSpace(line) != "" },
	} {
		for _, line := range slices.Backward(lines) {
			if carries(strings.TrimSuffix(line, "\r")) {
				return strings.Join(strings.Fields(message(line)), " ")
			}
		}
	}
	return ""
}

// message is a JSON line's, with its error, or else the line.
func message(line string) string {
	var fields struct{ Msg, Message, Error, Err any }
	if json.Unmarshal([]byte(line), &fields) != nil {
		return line
	}
	var parts []string
	for _, field := range []any{fields.Msg, fields.Message, fields.Error, fields.Err} {
		if text, _ := field.(string); text != "" {
			parts = append(parts, text)
		}
	}
	return cmp.Or(strings.Join(parts, ": "), line)
}

// criticalShare is what Talos keeps of shutdownGracePeriod for the critical pods.
const criticalShare = 10

// adviceFor names the setting to change. It has %s for the workloads.
func adviceFor(r *record.Record, longestGrace int64) (text string) {
	c := r.Culprit()
	switch {
	case !r.Outcome.Unclean():
		return ""
	case r.Outcome == record.OOMKilled:
		return "%s ran out of memory. Raise resources.limits.memory, or make it use less, as when it flushes to stop."
	case evicted(r):
		return "The kubelet evicted %s, which leaves little time to stop. Set resources.requests to what it uses; the record's message says what ran short."
	case r.Outcome == record.Failed && c.ExitCode != nil && *c.ExitCode == 137:
		return "%s exited 137 before any deadline, by itself or at another's hand. If that is harmless, list the code under cleanExits in the config."
	case r.Outcome == record.Failed && c.ExitCode != nil && signal(*c.ExitCode) != "" && len(c.LastLines) > 0:
		return "%s died of a signal, and more time would not help. Its last lines may say why."
	case r.Outcome == record.Failed && c.ExitCode != nil && signal(*c.ExitCode) != "":
		return "%s died of a signal, and more time would not help."
	case r.Outcome == record.Failed:
		return "%s exited with an error. If that is normal for it on SIGTERM, list the code under cleanExits in the config."
	case r.Limit == record.NodeLimit && r.GraceSeconds != nil:
		text = fmt.Sprintf("To give %%s its time, raise the kubelet's shutdownGracePeriod to %ds, or drain first.", longestGrace+criticalShare)
	case r.Limit == record.PodLimit:
		text = "%s used up its own grace period. Raise its terminationGracePeriodSeconds, or have it exit on SIGTERM."
	default:
		text = "%s was killed, and nothing says at whose deadline: its terminationGracePeriodSeconds, or the kubelet's shutdownGracePeriod."
	}
	if c.PreStop {
		text += " Its preStop hook runs in that time, so a shorter hook may do."
	}
	if r.Limit == record.NodeLimit && r.GraceSeconds != nil && *r.GraceSeconds > 30 { // doctor passes over the default.
		text += " nodesweep doctor --reboot has the patch."
	}
	return text
}

// advice is for each workload's latest unclean pod. With untilClean, one that has since taken a reboot cleanly gets none.
func advice(periods []*reboot.Period, untilClean bool) (lines [][]string) {
	latest, names := map[[2]string]*record.Line{}, map[string][]string{}
	for _, p := range periods {
		for _, l := range p.Pods {
			if untilClean && p.When == reboot.Reboot && l.Outcome == record.Clean {
				delete(latest, [2]string{l.Namespace, l.Subject()})
			}
		}
		for _, l := range p.Pods {
			if l.Outcome.Unclean() {
				latest[[2]string{l.Namespace, l.Subject()}] = l
			}
		}
	}
	var longestGrace int64 // One setting must do for them all.
	for _, l := range latest {
		if l.Limit == record.NodeLimit && l.GraceSeconds != nil {
			longestGrace = max(longestGrace, *l.GraceSeconds)
		}
	}
	for key, l := range latest {
		_, name, _ := strings.Cut(key[1], "/")
		text := adviceFor(&l.Record, longestGrace)
		names[text] = append(names[text], name)
	}
	for _, text := range slices.Sorted(maps.Keys(names)) {
		who := slices.Compact(slices.Sorted(slices.Values(names[text])))
		subject := printable.Few(who)
		if last := len(who) - 1; last > 0 {
			if strings.HasSuffix(subject, ", "+who[last]) {
				subject = printable.Few(who[:last]) + " and " + who[last]
			}
			subject = map[bool]string{true: "Each of ", false: "each of "}[strings.HasPrefix(text, "%s")] + subject
		}
		lines = append(lines, []string{fmt.Sprintf(text, subject)})
	}
	return lines
}
