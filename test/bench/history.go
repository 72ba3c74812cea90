package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// journalOf has a node's returns to Ready, the last of them now. With pods, each is a reboot that ended that many.
func journalOf(node string, returns, pods int, apart time.Duration) (text []byte) {
	for i := range returns {
		l := record.Line{TS: time.Now().Add(-time.Duration(returns-i) * apart).UTC(), Msg: record.NodeReady}
		l.Node, l.BootID, l.Since = node, fmt.Sprint("boot-", i*min(pods, 1)), l.TS
		text = append(text, l.Encode()...)
		if pods > 1 {
			booted := l
			booted.Msg, booted.Change = record.NodeBooted, record.Change{PreviousBootID: fmt.Sprint("boot-", i-1), LastAlive: l.TS.Add(-time.Minute), Watched: true}
			text = append(text, booted.Encode()...)
		}
		l.Msg, l.Change, l.Phase, l.Seen, l.Cause, l.Outcome = record.PodEnded, record.Change{}, "Succeeded", record.NodeBack, "shutdown", record.Clean
		for p := range pods {
			l.Identity = record.Identity{Namespace: "shop", Pod: fmt.Sprint("web-", p), UID: fmt.Sprint(node, "-", i, "-", p), Workload: "Deployment/web"}
			l.Containers = []record.Container{{Name: "app", Image: "registry.example.com/web:1", ExitCode: new(int32)}}
			text = append(text, l.Encode()...)
		}
	}
	return text
}

// history needs no server.
func history(b *bench) {
	for what, pods := range map[string]int{"reboots": 1, "returns to Ready": 0} {
		var seconds []float64
		for _, n := range []int{5200, 52_000} {
			// These lines are the same in format 2, which a baseline can read.
			text := strings.ReplaceAll(string(journalOf("node", n, pods, time.Hour)), fmt.Sprintf(`{"v":%d,`, record.Version), `{"v":2,`)
			took, _ := b.besideBaseline(fmt.Sprint(n, " ", what), b.runs, "history", "-f", cluster.WriteFile(b, "journal", text))
			seconds = append(seconds, took.median())
		}
		target("times as long for ten times the "+what, seconds[1]/seconds[0], 13)
	}

	var seconds []float64
	for _, nodes := range []int{4, 40} {
		dir, size := b.TempDir(), 0
		for i := range nodes {
			node := fmt.Sprint("node-", i)
			text := append(journalOf(node, 380, 110, 20*time.Hour), spansOf(node, 380, 20*time.Hour)...)
			size += len(text)
			cluster.Check(b, os.WriteFile(filepath.Join(dir, node), text, 0o600))
		}
		took, peak := b.repeat(fmt.Sprintf("--summary --since 1d over %d journals, %d MiB in all", nodes, size/mib), 1, "history", "-f", dir, "--summary", "--since", "1d")
		seconds = append(seconds, took.median())
		target("its peak, MiB", slices.Max(peak), 100)
	}
	target("times as long for ten times the journals", seconds[1]/seconds[0], 13)
}

// spansOf fills a node's spans: those of the last 160 of its reboots, each with 110 pods of as many workloads.
func spansOf(node string, reboots int, apart time.Duration) (text []byte) {
	for i := reboots - 160; i < reboots; i++ {
		l := record.Line{TS: time.Now().Add(-time.Duration(reboots-i) * apart).UTC(), Msg: record.PodWasReady}
		l.Node, l.BootID = node, fmt.Sprint("boot-", i-1)
		for p := range 110 {
			from, to := l.TS.Add(-apart).Truncate(time.Second), l.TS.Add(-time.Minute).Truncate(time.Second)
			l.Span = &record.Span{Namespace: "shop", Workload: fmt.Sprint("Deployment/web-", p), Pod: record.IDOf(fmt.Sprint(node, i, "-", p)), From: from, To: to, UntilDown: true}
			text = append(text, l.Encode()...)
		}
	}
	return text
}

// nulLogs gives each of a pod's containers a log that is six times as long once it is escaped.
func (b *bench) nulLogs(s scene, pods int) (dir string) {
	dir = b.TempDir()
	var log string
	for i, pod := range b.c.Pods(b, s.node)[:pods] {
		if i%1000 == 0 { // A file can have only so many links.
			log = cluster.WriteFile(b, "0.log", strings.Repeat("2026-01-03T09:00:00Z stdout F "+strings.Repeat("\x00", 1000)+"\n", 100))
		}
		for _, c := range pod.Spec.Containers {
			path := filepath.Join(dir, fmt.Sprintf("%s_%s_%s", pod.Namespace, pod.Name, pod.UID), c.Name)
			cluster.Check(b, os.MkdirAll(path, 0o700))
			cluster.Check(b, os.Link(log, path+"/0.log"))
		}
	}
	return dir
}
