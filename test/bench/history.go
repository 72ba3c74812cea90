package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// journalText writes lines of format 3, which a baseline can read too.
type journalText struct {
	node string
	text []byte
}

func (j *journalText) add(at time.Time, msg string, boot int, fields string, args ...any) {
	j.text = fmt.Appendf(j.text, `{"v":3,"ts":%q,"msg":%q,"node":%q,"bootID":"boot-%d",`, stamp(at), msg, j.node, boot)
	j.text = append(fmt.Appendf(j.text, fields, args...), "}\n"...)
}

func stamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// journalOf has a node's returns to Ready, the last of them now. With pods, each is a reboot that ended that many.
func journalOf(node string, returns, pods int, apart time.Duration) []byte {
	j := journalText{node: node}
	for i := range returns {
		at := time.Now().Add(-time.Duration(returns-i) * apart)
		boot := i * min(pods, 1)
		j.add(at, record.NodeReady, boot, `"since":%q`, stamp(at))
		if pods > 1 {
			j.add(at, record.NodeBooted, boot, `"previousBootID":"boot-%d","lastAlive":%q,"watched":true`, i-1, stamp(at.Add(-time.Minute)))
		}
		for p := range pods {
			j.add(at, record.PodEnded, boot, `"namespace":"shop","pod":"web-%d","uid":"%s-%d-%[1]d","workload":"Deployment/web","seen":"node-back","phase":"Succeeded",`+
				`"cause":"shutdown","outcome":"clean","containers":[{"name":"app","image":"registry.example.com/web:1","exitCode":0}]`, p, node, i)
		}
	}
	return j.text
}

// history needs no server.
func history(b *bench) {
	for what, pods := range map[string]int{"reboots": 1, "returns to Ready": 0} {
		var seconds []float64
		for _, n := range []int{5200, 52_000} {
			text := string(journalOf("node", n, pods, time.Hour))
			took, _ := b.besideBaseline(fmt.Sprint(n, " ", what), b.runs, "history", "-f", cluster.WriteFile(b, "journal", text))
			seconds = append(seconds, took.seconds().median())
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
		took := b.repeat(fmt.Sprintf("--summary --since 1d over %d journals, %d MiB in all", nodes, size/mib), 1, "history", "-f", dir, "--summary", "--since", "1d")
		seconds = append(seconds, took.seconds().median())
		target("its peak, MiB", took.peak(), 100)
	}
	target("times as long for ten times the journals", seconds[1]/seconds[0], 13)
}

func spansOf(node string, reboots int, apart time.Duration) []byte {
	j := journalText{node: node}
	for i := reboots - 160; i < reboots; i++ {
		at := time.Now().Add(-time.Duration(reboots-i) * apart)
		for p := range 110 {
			j.add(at, record.PodWasReady, i-1, `"span":{"namespace":"shop","workload":"Deployment/web-%d","pod":%d,"from":%q,"to":%q,"untilDown":true}`,
				p, record.IDOf(fmt.Sprint(node, i, "-", p)), stamp(at.Add(-apart)), stamp(at.Add(-time.Minute)))
		}
	}
	return j.text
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
