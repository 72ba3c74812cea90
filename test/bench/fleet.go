package main

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// fleet restarts the server under many agents.
func fleet(b *bench) {
	const size = 100
	b.start()
	var agents []*cluster.Agent
	for range size {
		_, id := b.newNode()
		agents = append(agents, b.c.StartAgent(b, b.binary, id, b.c.Endpoint()))
	}
	awaitAll := func(ready bool) {
		for rest := slices.Clone(agents); len(rest) > 0; cluster.Sleep(b, 250*time.Millisecond) {
			rest = slices.DeleteFunc(rest, func(a *cluster.Agent) bool { return a.Ready(b) == ready })
		}
	}
	awaitAll(true)

	var recovery, requests, throttled, otherwise samples
	for range min(b.runs, 3) {
		b.c.StopServer()
		awaitAll(false)
		cluster.Sleep(b, 15*time.Second) // Every backoff reaches its cap.
		launched := time.Now()
		b.c.StartServer(b)
		healthy := time.Now()
		awaitAll(true)
		recovery = append(recovery, time.Since(healthy).Seconds())

		cluster.Sleep(b, 5*time.Second)
		total, codes := 0.0, map[int]float64{}
		for _, r := range b.c.Audit.Requests(b, `"nodesweep/`) {
			if r.Received.After(launched) {
				total++
				codes[r.ResponseStatus.Code]++
			}
		}
		requests, throttled = append(requests, total), append(throttled, codes[http.StatusTooManyRequests])
		otherwise = append(otherwise, total-codes[http.StatusOK]-codes[http.StatusTooManyRequests])
	}
	report(fmt.Sprint(size, " agents: requests after a restart"), requests)
	report("of those, answered 429", throttled)
	report("of those, refused otherwise while the server started", otherwise)
	report("from a healthy server until all are ready, s", recovery)
	target("slowest, s", slices.Max(recovery), 10)
}
