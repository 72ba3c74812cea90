package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

const (
	// aliveTimeout is how long the loop has to answer a liveness probe.
	aliveTimeout = 4 * time.Second
	// maxScrapes bounds the memory of scrapes at once.
	maxScrapes = 16
)

// State is read afresh for each probe and scrape.
type State struct {
	View   *nodewatch.View
	Agent  *sweep.Agent
	DryRun func() bool
	// Unrecorded is why records cannot be written, or nil.
	Unrecorded func() error
}

// Handler serves /healthz, /readyz and /metrics. It is called once for a Metrics.
func Handler(m *Metrics, s State) http.Handler {
	m.addGauges(s)
	// A gzip writer would outweigh the page by hundreds of times.
	metrics := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: maxScrapes})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /healthz", probe(s.alive))
	mux.Handle("GET /readyz", probe(s.ready))
	return mux
}

func (s State) alive(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, aliveTimeout)
	defer cancel()
	if !s.Agent.Alive(ctx) {
		return errors.New("the sweep loop does not answer")
	}
	return nil
}

func (s State) ready(context.Context) error {
	if err := s.Unrecorded(); err != nil {
		return fmt.Errorf("no pod is deleted, since %w", err)
	}
	if !s.View.Current() {
		return errors.New("no current view of the cluster; the log says why")
	}
	if !s.View.Node().Exists {
		return errors.New("the Node does not exist")
	}
	return nil
}

func probe(check func(context.Context) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
}
