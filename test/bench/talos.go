package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

const talosRounds, talosSets = 100, 10

// talosJournals has the journals from Talos once an hour for a hundred hours, on ten sets of nodes.
func (b *bench) talosJournals() (dir string) {
	dir = b.TempDir()
	for _, node := range []string{"cp1", "w1", "w2"} {
		names, err := filepath.Glob(filepath.Join(cluster.Root(b), "internal/inspect/report/testdata/talos-crashes/journals", node, "*0*.jsonl"))
		cluster.Check(b, err)
		for _, name := range names {
			text, err := os.ReadFile(name)
			cluster.Check(b, err)
			var rounds []byte
			for round := range talosRounds {
				rounds = append(rounds, inRound(text, round)...)
			}
			for set := range talosSets {
				b.writeSet(filepath.Join(dir, fmt.Sprint(node, "-", set, "-", filepath.Base(name))), rounds, node, set)
			}
		}
	}
	return dir
}

// inRound moves a file's times, and gives its boots, pods and lines numbers of their own. Each ID has a place for its set.
func inRound(text []byte, round int) []byte {
	recorded := time.Date(2027, 1, 1, 2, 0, 0, 0, time.UTC)
	shift := time.Now().Truncate(time.Minute).Sub(recorded) - time.Duration(talosRounds-1-round)*time.Hour
	lines := bytes.Count(text, []byte("\n"))
	changing := regexp.MustCompile(`"\d{4}-\d\d-\d\dT[\d:.]+Z"|-[0-9a-f]{12}"|"pod":\d+|"n":\d+`)
	return changing.ReplaceAllFunc(text, func(found []byte) []byte {
		key, digits, _ := strings.Cut(string(found), ":")
		number, _ := strconv.Atoi(digits)
		switch {
		case key == `"n"`:
			return fmt.Append(nil, `"n":`, number+round*lines)
		case key == `"pod"`:
			return fmt.Appendf(nil, `"pod":%d%02d\x00`, number/1000+1, round)
		case found[0] == '-':
			return fmt.Appendf(nil, `%s%02d\x00"`, found[:10], round)
		}
		at, _ := time.Parse(`"`+time.RFC3339+`"`, string(found))
		return at.Add(shift).AppendFormat(nil, `"`+time.RFC3339Nano+`"`)
	})
}

func (b *bench) writeSet(path string, rounds []byte, node string, set int) {
	file, err := os.Create(path)
	cluster.Check(b, err)
	out := bufio.NewWriter(file)
	_, err = strings.NewReplacer(`\x00`, fmt.Sprint(set), `"node":"`+node, fmt.Sprint(`"node":"`, node, "-", set)).WriteString(out, string(rounds))
	cluster.Check(b, cmp.Or(err, out.Flush(), file.Close()))
}

// talos needs no server.
func talos(b *bench) {
	dir := b.talosJournals()
	for _, c := range []struct {
		flags   string
		mostMiB float64
	}{{"", 0}, {"-n shop web", 100}, {"--summary --since 1d", 100}} {
		args := append([]string{"history", "-f", dir}, strings.Fields(c.flags)...)
		own, old := b.besideBaseline(strings.TrimSpace("30 nodes with 600 reboots each "+c.flags), min(b.runs, 3), args...)
		if c.mostMiB > 0 {
			target("  its peak, MiB", own.peak(), c.mostMiB)
		}
		if old != nil {
			target("  times the baseline's CPU", own.cpu().over(old.cpu()).median(), 0.5)
			target("  times the baseline's memory", own.peak()/old.peak(), 1)
		}
	}
}
