package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// journalLimit is the MiB that the manual allows a journal.
const journalLimit = 28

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
	seconds, _ := b.race(1000, b.runs,
		contender{"from its start, with the journal", func(s scene) outcome { return b.fromStart(s, "--journal", b.diskDir()) }},
		contender{"from its start, without", func(s scene) outcome { return b.fromStart(s) }})
	report("times as long with the journal, round by round", seconds[0].over(seconds[1]))

	// These also fill the journal.
	dir := b.diskDir()
	distinct := func(p *corev1.Pod) {
		cluster.ShutDownWith(1)(p)
		cluster.Saying(strings.Repeat(p.Name+" ", 400))(p)
	}
	target("10,000 with distinct messages, peak MiB", b.agentWith(b.binary, b.newScene(10_000, distinct), "--journal", dir).peakMiB, containerLimit)

	const pods = 6000
	s := b.newScene(pods, func(p *corev1.Pod) {
		cluster.ShutDownWith(1)(p)
		p.Spec.Containers = []corev1.Container{{Name: "app", Image: "i"}}
		for i := range 15 {
			p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: fmt.Sprint("c", i), Image: "i"})
		}
	})
	config := cluster.WriteFile(b, "config.yaml", "concurrency: 64")
	o := b.agentWith(b.binary, s, "--journal", dir, "--pod-logs", b.nulLogs(s, pods), "--config", config)
	target("16 containers with logs of NULs, 64 at once, peak MiB", o.peakMiB, containerLimit)
	target("the journal after those two floods, MiB", b.sizeOf(dir)/mib, journalLimit)
}

func (b *bench) sizeOf(dir string) (bytes float64) {
	files, err := os.ReadDir(dir)
	cluster.Check(b, err)
	for _, f := range files {
		info, err := f.Info()
		cluster.Check(b, err)
		bytes += float64(info.Size())
	}
	return bytes
}
