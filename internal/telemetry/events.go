package telemetry

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	eventBurst    = 3
	eventInterval = 5 * time.Minute
	// lastEventTime fits between the end of the last delete and the promised exit.
	lastEventTime = 300 * time.Millisecond
)

// EventServer takes Events.
type EventServer interface {
	CreateEvent(context.Context, *corev1.Event) error
	Now() time.Time
}

// Events posts an Event for each sweep. Past a burst, sweeps are added up into one Event an interval.
type Events struct {
	server  EventServer
	node    string
	log     *zap.Logger
	pending atomic.Int64
	wake    chan struct{}
}

// NewEvents returns Events that are posted once Run is called.
func NewEvents(server EventServer, node string, log *zap.Logger) *Events {
	return &Events{server: server, node: node, log: log, wake: make(chan struct{}, 1)}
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
	posts, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastEventTime, cancel) })

	for limit := rate.NewLimiter(rate.Every(eventInterval), eventBurst); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-e.wake:
			_ = limit.Wait(ctx) // It fails only at a stop.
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
	now := metav1.NewTime(e.server.Now())
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "nodesweep-"},
		// The kubelet gives the name as the UID too, and kubectl describe looks for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: e.node, UID: types.UID(e.node)},
		Type:           corev1.EventTypeNormal, Reason: "SweptPods", Message: message,
		Source:         corev1.EventSource{Component: "nodesweep", Host: e.node},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if err := e.server.CreateEvent(ctx, event); err != nil {
		e.log.Warn("event not posted", zap.Error(err), zap.String("remedy", kube.AsError(err).Remedy()))
	}
}
