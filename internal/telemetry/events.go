package telemetry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// Past a burst, sweeps are added up into one Event an interval.
	eventBurst, eventInterval = 3, 5 * time.Minute
	// maxOwners are warned in one boot: more than a full node has pods.
	maxOwners = 256
	// maxNamed workloads fit in an Event on the Node.
	maxNamed = 8
	// ownerDelay lets an owner's pods share its Event, and still posts it before a shutdown's 3 s are over.
	ownerDelay = 500 * time.Millisecond
	// lastEventTime fits between the end of the last delete and the promised exit.
	lastEventTime = 300 * time.Millisecond
)

// EventServer takes Events.
type EventServer interface {
	CreateEvent(context.Context, *corev1.Event) error
	Now() time.Time
}

// Events posts one on the Node for each sweep, and one on each owner whose pods a shutdown ended
// uncleanly. They never hold text that an application wrote.
type Events struct {
	server                 EventServer
	node                   string
	log                    *zap.Logger
	wakeNode, wakeWarnings chan struct{}

	mu       sync.Mutex
	dryRun   bool
	swept    int
	unclean  map[string]bool // the workloads of those pods, and one more than can be named
	bootID   string
	warned   map[string]*warning // by the owner's UID, in that boot
	warnings []*warning          // not yet posted
}

// warning is the first of an owner's unclean pods, and how many there are.
type warning struct {
	record.Record
	pods int
}

// NewEvents returns Events that are posted once Run is called.
func NewEvents(server EventServer, node string, log *zap.Logger) *Events {
	return &Events{
		server: server, node: node, log: log, wakeNode: make(chan struct{}, 1), wakeWarnings: make(chan struct{}, 1),
		unclean: map[string]bool{}, warned: map[string]*warning{},
	}
}

// SetDryRun keeps the pods that others remove from making Events, since a dry run writes nothing.
func (e *Events) SetDryRun(dryRun bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.dryRun = dryRun
}

func (e *Events) noteSwept(r record.Record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.Outcome.Unclean() && len(e.unclean) <= maxNamed {
		e.unclean[fmt.Sprintf("%s/%.100s (%s)", r.Namespace, r.Workload, r.Outcome)] = true
	}
}

func (e *Events) sweepFinished(swept int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.swept += swept
	signal(e.wakeNode)
}

func (e *Events) warnOwner(r record.Record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.Cause != policy.Shutdown || e.dryRun {
		return
	}
	if r.BootID != e.bootID {
		e.bootID, e.warned = r.BootID, map[string]*warning{}
	}
	if w := e.warned[r.OwnerUID]; w != nil {
		w.pods++
	} else if len(e.warned) < maxOwners {
		r.Containers = []record.Container{r.Culprit()}
		w = &warning{r, 1}
		e.warned[r.OwnerUID], e.warnings = w, append(e.warnings, w)
		signal(e.wakeWarnings)
	}
}

// Run posts until ctx ends, and then makes one short attempt at what is left.
func (e *Events) Run(ctx context.Context) {
	posts, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastEventTime, cancel) })
	loop := func(wake <-chan struct{}, delay func() time.Duration, take func() []*corev1.Event) {
		for stopped := false; !stopped; e.post(posts, take()) {
			select {
			case <-ctx.Done():
			case <-wake:
				select {
				case <-ctx.Done():
				case <-time.After(delay()):
				}
			}
			stopped = ctx.Err() != nil
		}
	}
	var owners sync.WaitGroup
	defer owners.Wait()
	owners.Go(func() { loop(e.wakeWarnings, func() time.Duration { return ownerDelay }, e.takeWarnings) })
	limit := rate.NewLimiter(rate.Every(eventInterval), eventBurst)
	loop(e.wakeNode, func() time.Duration { return limit.Reserve().Delay() }, e.takeSweeps)
}

func (e *Events) takeSweeps() []*corev1.Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.swept == 0 {
		return nil
	}
	message := fmt.Sprintf("Deleted %s; the nodesweep log on this node lists each", printable.Count(e.swept, "terminated pod"))
	if names := slices.Sorted(maps.Keys(e.unclean)); len(names) > 0 {
		if len(names) > maxNamed {
			names[maxNamed] = "and more"
		}
		message += ". Unclean: " + strings.Join(names, ", ")
	}
	e.swept, e.unclean = 0, map[string]bool{}
	return []*corev1.Event{{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault},
		// The kubelet gives the name as the UID too, and kubectl describe looks for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: e.node, UID: types.UID(e.node)},
		Type:           corev1.EventTypeNormal, Reason: "SweptPods", Message: message,
	}}
}

func (e *Events) takeWarnings() (events []*corev1.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, w := range e.warnings {
		message := fmt.Sprintf("Pod %s did not stop cleanly when node %s shut down: %s", w.Pod, w.Node, w.Outcome)
		if c := w.Containers[0]; c.ExitCode != nil {
			message += fmt.Sprintf(", container %s, exit code %d", c.Name, *c.ExitCode)
		}
		if w.pods > 1 {
			message += fmt.Sprintf(". Nor did %s of this owner", printable.Count(w.pods-1, "more pod"))
		}
		events = append(events, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace},
			InvolvedObject: corev1.ObjectReference{
				APIVersion: w.OwnerAPIVersion, Kind: w.OwnerKind, Namespace: w.Namespace, Name: w.OwnerName, UID: types.UID(w.OwnerUID),
			},
			Type: corev1.EventTypeWarning, Reason: "UncleanShutdown", Message: message,
		})
	}
	e.warnings = nil
	return events
}

func (e *Events) post(ctx context.Context, events []*corev1.Event) {
	var last error
	for _, event := range events {
		now := metav1.NewTime(e.server.Now())
		event.GenerateName, event.Source = "nodesweep-", corev1.EventSource{Component: "nodesweep", Host: e.node}
		event.FirstTimestamp, event.LastTimestamp, event.Count, event.Message = now, now, 1, printable.String(event.Message)
		if err := e.server.CreateEvent(ctx, event); err != nil {
			last = err
		}
	}
	if last != nil {
		e.log.Warn("event not posted", zap.Error(last), zap.String("remedy", kube.AsError(last).Remedy()))
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
