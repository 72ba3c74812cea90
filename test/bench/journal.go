package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// diskDir is under the checkout, since the temporary directory is often in memory, where a sync is free.
func (b *bench) diskDir() string {
	dir, err := os.MkdirTemp(cluster.Root(b)+"/bin", "journal-")
	cluster.Check(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (b *bench) syncTime() (ms samples) {
	f, err := os.Create(b.diskDir() + "/probe")
	cluster.Check(b, err)
	defer f.Close()
	for range 50 {
		fmt.Fprintln(f, "a line")
		started := time.Now()
		cluster.Check(b, f.Sync())
		ms = append(ms, time.Since(started).Seconds()*1000)
	}
	return ms
}

// fromStart is the journal's worst case: the pods are due when the agent starts, so it cannot write them while the node settles.
func (b *bench) fromStart(s scene, args ...string) outcome {
	started := time.Now()
	a := b.c.StartAgent(b, b.binary, s.id, b.c.Endpoint(), args...)
	defer a.Stop(syscall.SIGTERM)
	_, last := b.deleteTimes(s)
	return outcome{seconds: last.Sub(started).Seconds()}
}

func journal(b *bench) {
	b.start()
	report("one sync of this disk, ms", b.syncTime())
	b.floorAsAgent(b.newScene(1000))
	seconds := b.race(1000, b.runs,
		contender{"from its start, with the journal", func(s scene) outcome { return b.fromStart(s, "--journal", b.diskDir()) }},
		contender{"from its start, without", func(s scene) outcome { return b.fromStart(s) }})
	target("times as long with the journal", seconds[0].median()/seconds[1].median(), 1.15)
	report("round by round", seconds[0].over(seconds[1]))

	// These also fill the journal.
	dir := b.diskDir()
	distinct := func(p *corev1.Pod) {
		cluster.ShutDownWith(1)(p)
		cluster.Saying(strings.Repeat(p.Name+" ", 400))(p)
	}
	target("10,000 with distinct messages, peak MiB", b.agentWith(b.newScene(10_000, distinct), "--journal", dir).peakMiB, memoryLimit)
	dump := cluster.Run(b, cluster.Command(b, b.binary, "journal", "dump", dir))
	b.timeHistory(dump)
	// A journal of the shortest lines has the most of them.
	first := strings.Index(dump, `"message":"`)
	line := dump[strings.LastIndexByte(dump[:first], '\n')+1:first] + `"message":""}]}` + "\n"
	var short strings.Builder
	for i := 0; short.Len() < 15*mib; i++ {
		short.WriteString(strings.Replace(line, `"uid":"`, fmt.Sprintf(`"uid":"%d`, i), 1))
	}
	b.timeHistory(short.String())
}

func (b *bench) timeHistory(journal string) {
	what := fmt.Sprintf("history over %.1f MiB, %d lines", float64(len(journal))/mib, strings.Count(journal, "\n"))
	seconds, _ := b.repeat(what, b.runs, "history", "--from-file", cluster.WriteFile(b, "journal.jsonl", journal))
	target("slowest, s", slices.Max(seconds), 1)
}
