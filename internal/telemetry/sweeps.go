package telemetry

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// Past a burst, sweeps are added up into one Event an interval.
const (
	eventBurst    = 3
	eventInterval = 5 * time.Minute
)

// Sweeps counts an agent's sweeps, and posts an Event on the Node.
type Sweeps struct {
	metrics *Metrics
	events  *Events
	wake    chan struct{}

	// What the next Event will say.
	mu      sync.Mutex
	pods    int
	unclean map[uncleanWorkload]bool
}

// uncleanWorkload is a workload, and an unclean outcome that one of its pods had.
type uncleanWorkload struct {
	namespace, workload string
	outcome             record.Outcome
}

// NewSweeps returns a Sweeps that posts once Run is called.
func NewSweeps(metrics *Metrics, events *Events) *Sweeps {
	return &Sweeps{metrics: metrics, events: events, wake: make(chan struct{}, 1), unclean: map[uncleanWorkload]bool{}}
}

func (s *Sweeps) swept(pod *record.Pod) {
	s.metrics.swept.WithLabelValues(pod.OwnerKind, string(pod.Cause)).Inc()
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod.Outcome.Unclean() {
		s.unclean[uncleanWorkload{pod.Namespace, pod.Workload, pod.Outcome}] = true
	}
}

// finished adds a sweep to the next Event.
func (s *Sweeps) finished(summary sweep.Summary) {
	s.metrics.lastSweep.SetToCurrentTime()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pods += summary.Swept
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
	swept := s.pods
	event := sweptPods(s.events.Node, swept, s.unclean)
	s.pods = 0
	clear(s.unclean)
	s.mu.Unlock()
	if swept > 0 {
		s.events.post(ctx, event)
	}
}
