package telemetry

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	eventBurst    = 3
	eventInterval = 5 * time.Minute
	// lastEventTime fits between the end of the last delete and the promised exit.
	lastEventTime = 300 * time.Millisecond
)

// Events posts an Event for each sweep. Past a burst, sweeps are added up into one Event an interval.
type Events struct {
	post    func(ctx context.Context, reason, message string) error
	log     *zap.Logger
	pending atomic.Int64
	wake    chan struct{}
}

// NewEvents returns Events that are posted once Run is called.
func NewEvents(post func(ctx context.Context, reason, message string) error, log *zap.Logger) *Events {
	return &Events{post: post, log: log, wake: make(chan struct{}, 1)}
}

func (e *Events) add(swept int) {
	e.pending.Add(int64(swept))
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// Run posts until ctx ends, and then makes one short attempt at what is left.
func (e *Events) Run(ctx context.Context) {
	posts, cancel := kube.Outlast(ctx, lastEventTime)
	defer cancel()

	for limit := rate.NewLimiter(rate.Every(eventInterval), eventBurst); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-e.wake:
			kube.Sleep(ctx, limit.Reserve().Delay())
			e.flush(posts)
		}
	}
	e.flush(posts)
}

func (e *Events) flush(ctx context.Context) {
	swept := int(e.pending.Swap(0))
	if swept == 0 {
		return
	}
	message := fmt.Sprintf("Deleted %s; the nodesweep log on this node lists each", printable.Count(swept, "terminated pod"))
	if err := e.post(ctx, "SweptPods", message); err != nil {
		e.log.Warn("event not posted", zap.Error(err), zap.String("remedy", kube.AsError(err).Remedy()))
	}
}
