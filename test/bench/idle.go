package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// idleTime outlasts the longest watch, so that every renewal shows.
const idleTime = 11 * time.Minute

// idleAgent starts an agent on a node that is full of running pods.
func (b *bench) idleAgent() (*cluster.Agent, scene) {
	b.start()
	node, id := b.newNode()
	s := scene{node, id, cluster.Numbered(110, node, "web", node, realistic)}
	b.c.Load(b, s.pods)
	a := b.c.StartAgent(b, b.binary, id, b.c.Endpoint(), "--config", cluster.WriteFile(b, "config.yaml", "{}"))
	a.AwaitReady(b, true)
	return a, s
}

func idle(b *bench) {
	a, s := b.idleAgent()
	started := time.Now()
	var resident samples
	for i := 0; time.Since(started) < idleTime; i++ {
		cluster.Sleep(b, 5*time.Second)
		a.Ready(b)
		if i%6 == 0 { // as the kubelet and Prometheus would
			a.Get(b, "/healthz")
			a.Get(b, "/metrics")
		}
		resident = append(resident, b.memory(a.Process.Pid, "VmRSS"))
	}
	verbs := map[string]int{}
	for _, r := range b.c.Audit.Requests(b, s.id.Pod.Name) {
		if r.Received.After(started) {
			verbs[r.Verb]++
		}
	}
	report(fmt.Sprint("requests in ", idleTime), verbs)
	report("CPU seconds, with probes and scrapes", a.Metric(b, "process_cpu_seconds_total"))
	report("resident MiB", resident)
	report("of that, anonymous at the end", fmt.Sprintf("%.2f", b.memory(a.Process.Pid, "RssAnon")))
	target("highest, MiB", slices.Max(resident), 24)
}

func latency(b *bench) {
	_, s := b.idleAgent()
	// A pod that ends in a shutdown on a settled node is due as soon as the server has its status.
	written := map[string]time.Time{}
	for _, pod := range s.pods[:50] {
		written[pod.Name] = time.Now()
		b.c.End(b, pod, cluster.ShutDown)
		cluster.Sleep(b, 200*time.Millisecond)
	}
	var ended samples
	for _, d := range b.c.Audit.Deletions(b, s.id.Pod.Name) {
		ended = append(ended, d.Received.Sub(written[d.Pod.Name]).Seconds()*1000)
	}
	report(fmt.Sprintf("from sending a last status to the DELETE, ms, %d pods", len(ended)), ended)

	var settled samples
	for range b.runs {
		settled = append(settled, b.agent(b.newScene(1)).firstDelete.Seconds()*1000)
	}
	report("from the end of the settle time to the DELETE, ms", settled)
	target("slowest, ms", slices.Max(slices.Concat(ended, settled)), 100)
}
