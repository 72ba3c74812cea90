package telemetry

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodesweep/nodesweep/internal/sweep"
)

// aliveTimeout is how long the loop has to answer a liveness probe.
const aliveTimeout = 4 * time.Second

// maxScrapes bounds the memory of scrapes at once.
const maxScrapes = 16

// State is read afresh for each probe and scrape.
type State struct {
	Alive                            func(context.Context) bool
	Connected, NodeExists, NodeReady func() bool
	// Unrecorded is why records cannot be written, or nil.
	Unrecorded func() error
	Counts     func() sweep.Counts
}

// Handler serves /healthz, /readyz and /metrics. It is called once for a Metrics.
func Handler(m *Metrics, s State) http.Handler {
	m.observe(s)
	mux := http.NewServeMux()
	// A gzip writer would outweigh the page by hundreds of times.
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: maxScrapes}))
	mux.Handle("GET /healthz", probe(func(ctx context.Context) string {
		ctx, cancel := context.WithTimeout(ctx, aliveTimeout)
		defer cancel()
		if !s.Alive(ctx) {
			return "the sweep loop does not answer"
		}
		return ""
	}))
	mux.Handle("GET /readyz", probe(func(context.Context) string {
		switch err := s.Unrecorded(); {
		case err != nil:
			return "no pod is deleted, since " + err.Error()
		case !s.Connected():
			return "no current view of the cluster; the log says why"
		case !s.NodeExists():
			return "the Node does not exist"
		}
		return ""
	}))
	return mux
}

func probe(problem func(context.Context) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p := problem(r.Context()); p != "" {
			http.Error(w, p, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
}
