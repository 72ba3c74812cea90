package history

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// A clean pod that took slowStop or more is named, since it may be near its deadline.
const slowStop = 5

// WriteTable writes a heading for each reboot, and a table for those that were not clean. Given a name, it writes that workload's.
func (h *History) WriteTable(out io.Writer) error {
	return printable.Fit(h.Width).Rows(out, h.Blocks()...)
}

// Blocks are its rows.
func (h *History) Blocks() [][][]string {
	periods := h.Periods()
	var blocks [][][]string
	if h.Filter.Name != "" {
		blocks = details(periods)
		for _, p := range periods {
			blocks = append(blocks, h.notReadyLines(p))
		}
	} else {
		blocks = h.summaries(periods)
	}
	var last [][]string
	for _, n := range h.notRead {
		last = append(last, []string{n.Node + " was not read: " + n.Error})
	}
	if len(periods) == 0 && (h.Complete() || len(h.facts) > 0) {
		last = slices.Insert(last, 0, []string{h.nothing()})
	}
	return append(blocks, last)
}

func (h *History) nothing() string {
	switch f := &h.Filter; {
	case f.Name != "":
		return fmt.Sprintf("No pod or workload named %s is on record.", strings.TrimPrefix(f.Qualifier+"/"+f.Name, "/"))
	case f.Unclean:
		return "No unclean pod is on record."
	case f.Namespace != "":
		return "No pod is on record."
	}
	return "No reboot or pod is on record."
}

func (h *History) summaries(periods []*reboot.Period) (blocks [][][]string) {
	quiet := false // the last block is headings alone
	for _, p := range periods {
		block := [][]string{{title(p) + ": " + totals(p, h.Filter.Unclean) + gap(p)}}
		rows := rowsOf(p.Pods)
		table := [][]string{{"  NAMESPACE", "WORKLOAD", "PODS", "OUTCOME", "TOOK", "WHY"}}
		var neverStarted []string
		for _, r := range rows {
			if r.outcome == record.NeverStarted {
				neverStarted = append(neverStarted, r.namespace+"/"+r.workload)
			}
			// A crash loses every pod, and a list of them says nothing.
			if r.outcome != record.Clean && (r.outcome != record.Lost || p.Kind != reboot.Crash) {
				table = append(table, []string{"  " + r.namespace, r.workload, strconv.Itoa(r.pods), string(r.outcome), seconds(r.took), r.why})
			}
		}
		listed := len(table)-1 > len(neverStarted)
		if listed {
			block = append(block, table...)
		} else if len(neverStarted) > 0 {
			block = append(block, []string{"  Those that never started are of " + printable.Few(slices.Compact(neverStarted)) + "."})
		}
		if line := cleanPods(rows, listed); line != "" {
			block = append(block, []string{line})
		}
		if block = append(block, h.notReadyLines(p)...); len(block) == 1 && quiet {
			blocks[len(blocks)-1] = append(blocks[len(blocks)-1], block...)
		} else {
			blocks, quiet = append(blocks, block), len(block) == 1
		}
	}
	return append(blocks, advice(periods, !h.Filter.Last))
}

func title(p *reboot.Period) string {
	switch p.When {
	case reboot.Down:
		return fmt.Sprintf("%s, down since %s", p.Node, clock(p.At))
	case reboot.Up:
		return fmt.Sprintf("%s, while up, from %s", p.Node, clock(p.At))
	case reboot.Earlier:
		return fmt.Sprintf("%s, in reboots before that of %s", p.Node, clock(p.At))
	}
	back := "back at " + clock(p.BackAt)
	switch down := p.BackAt.Sub(p.DownAt).Round(time.Second); {
	case p.BackAt.IsZero():
		back = "back before " + clock(p.At)
	case p.DownAt.IsZero() || down < 0:
	case p.Kind == reboot.Crash: // The sign of life is a minute apart.
		back += " after about " + duration(max(down.Round(time.Minute), time.Minute))
	default:
		back += " after " + duration(down)
	}
	return fmt.Sprintf("%s, %s, %s", p.Node, how(p), back)
}

func how(p *reboot.Period) string {
	verb := map[reboot.Kind]string{reboot.Graceful: "rebooted", reboot.Crash: "crashed", reboot.Unknown: "rebooted or crashed"}[p.Kind]
	if p.Drained {
		return "drained and " + verb
	}
	return verb
}

func totals(p *reboot.Period, onlyUnclean bool) string {
	counts, pods, unclean := map[record.Outcome]int{}, 0, 0
	for _, l := range p.Pods {
		counts[l.Outcome] += l.Pods()
		if pods += l.Pods(); l.Outcome.Unclean() {
			unclean += l.Pods()
		}
	}
	text := printable.Count(pods, "pod")
	switch {
	case pods == 0:
		return "no pod on record"
	case onlyUnclean:
		return printable.Count(pods, "unclean pod")
	case p.AllClean():
		return text + ", all clean"
	case counts[record.Lost] == pods:
		return text + " lost"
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

func gap(p *reboot.Period) string {
	switch p.Gap {
	case reboot.NoJournal:
		return "; pods may be missing, as no journal followed them"
	case reboot.NoAgent:
		return "; pods may be missing, as no agent was there to the end"
	case reboot.Dropped:
		return fmt.Sprintf("; the records of %d more were dropped", p.Missing)
	}
	return ""
}

// cleanPods is the line about them. Beside no table it is only for a slow one.
func cleanPods(rows []row, always bool) string {
	pods, workloads, slowest := 0, 0, row{took: -1}
	for _, r := range rows {
		if r.outcome == record.Clean {
			if pods, workloads = pods+r.pods, workloads+1; r.took > slowest.took {
				slowest = r
			}
		}
	}
	line := ""
	if always && pods > 0 {
		line = fmt.Sprintf(" %s of %s stopped cleanly.", printable.Count(pods, "pod"), printable.Count(workloads, "workload"))
	}
	if slowest.took >= slowStop {
		line += fmt.Sprintf(" The slowest was %s/%s, at %s.", slowest.namespace, slowest.workload, seconds(slowest.took))
	}
	if line == "" {
		return ""
	}
	return " " + line
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04 MST") }

func duration(d time.Duration) string {
	if d >= time.Hour {
		d = d.Round(time.Minute)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func seconds(n int64) string {
	if n < 0 {
		return "-"
	}
	return fmt.Sprint(n, "s")
}

// row is the pods of one workload that ended in one way.
type row struct {
	likeness
	pods int
	took int64 // the longest, or -1
	why  string
}

type likeness struct {
	namespace, workload, container string
	outcome                        record.Outcome
	limit                          record.Limit
	exit                           int32
}

// rowsOf puts the worst first.
func rowsOf(pods []*record.Line) (rows []row) {
	at := map[likeness]int{}
	for _, l := range pods {
		like := likeness{l.Namespace, l.Subject(), l.Container, l.Outcome, l.Limit, *cmp.Or(l.Culprit().ExitCode, new(int32))}
		i, known := at[like]
		if !known {
			i, at[like], rows = len(rows), len(rows), append(rows, row{likeness: like, took: -1})
		}
		r := &rows[i]
		if r.pods += l.Pods(); l.StopSeconds != nil {
			r.took = max(r.took, *l.StopSeconds)
		}
		if text := why(&l.Record); len(text) > len(r.why) { // Not every pod has last words.
			r.why = text
		}
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(a.outcome.Rank()-b.outcome.Rank(), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.workload, b.workload), cmp.Compare(a.why, b.why))
	})
	return rows
}
