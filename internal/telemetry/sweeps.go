package telemetry

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// Past a burst, sweeps are added up into one Event an interval.
const (
	eventBurst    = 3
	eventInterval = 5 * time.Minute
)

// Sweeps is an agent's sweep.Reporter. It logs, counts, and posts an Event on the Node.
type Sweeps struct {
	DeleteLog
	metrics *Metrics
	events  *Events
	wake    chan struct{}

	// What the next Event will say.
	mu      sync.Mutex
	swept   int
	unclean map[sweep.UncleanWorkload]bool
}

// NewSweeps returns one that posts once Run is called.
func NewSweeps(log DeleteLog, metrics *Metrics, events *Events) *Sweeps {
	return &Sweeps{DeleteLog: log, metrics: metrics, events: events, wake: make(chan struct{}, 1), unclean: map[sweep.UncleanWorkload]bool{}}
}

// Swept counts the pod.
func (s *Sweeps) Swept(r record.Record) {
	s.DeleteLog.Swept(r)
	s.metrics.swept.WithLabelValues(r.OwnerKind, string(r.Cause)).Inc()
}

// DeleteFailed counts every failure, logged or not.
func (s *Sweeps) DeleteFailed(r record.Record, err *kube.Error, attempt int) {
	s.DeleteLog.DeleteFailed(r, err, attempt)
	if !err.IsStale() {
		s.metrics.failures.WithLabelValues(string(err.Failure)).Inc()
	}
}

// SweepFinished adds the sweep to the next Event.
func (s *Sweeps) SweepFinished(summary sweep.Summary) {
	s.metrics.lastSweep.SetToCurrentTime()
	s.DeleteLog.SweepFinished(summary)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.swept += summary.Swept
	maps.Copy(s.unclean, summary.Unclean)
	signal(s.wake)
}

// Run posts until ctx ends, and then makes one short attempt at what is left.
func (s *Sweeps) Run(ctx context.Context) {
	posts, cancel := kube.Outlast(ctx, lastEventTime)
	defer cancel()
	limit := rate.NewLimiter(rate.Every(eventInterval), eventBurst)
	for {
		select {
		case <-s.wake:
			kube.Sleep(ctx, limit.Reserve().Delay())
			s.post(posts)
		case <-ctx.Done():
			s.post(posts)
			return
		}
	}
}

func (s *Sweeps) post(ctx context.Context) {
	s.mu.Lock()
	swept := s.swept
	event := sweptPods(s.Node, swept, s.unclean)
	s.swept = 0
	clear(s.unclean)
	s.mu.Unlock()
	if swept > 0 {
		s.events.post(ctx, event)
	}
}
