package telemetry

import (
	"cmp"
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

// Events posts one on the Node for each sweep, and one on each owner whose pods a reboot ended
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
	pods           int
	posted, repeat bool     // an earlier agent had posted it
	unlessRepeat   []func() // for when that is known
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

// warnOwner calls unlessRepeat, if it is set, unless an earlier agent has warned this owner in this boot.
// The Event's name says so: the server refuses a second.
func (e *Events) warnOwner(r record.Record, unlessRepeat func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.OwnerKind == "" {
		r.OwnerAPIVersion, r.OwnerKind, r.OwnerName, r.OwnerUID = "v1", "Pod", r.Pod, r.UID
	}
	if r.BootID != e.bootID {
		e.bootID, e.warned = r.BootID, map[string]*warning{}
	}
	w := e.warned[r.OwnerUID]
	if w == nil && len(e.warned) < maxOwners && !e.dryRun {
		r.Containers = []record.Container{r.Culprit()}
		w = &warning{Record: r}
		e.warned[r.OwnerUID], e.warnings = w, append(e.warnings, w)
		signal(e.wakeWarnings)
	}
	if w != nil {
		w.pods++
	}
	switch {
	case unlessRepeat == nil:
	case w == nil || w.posted && !w.repeat:
		unlessRepeat()
	case !w.posted:
		w.unlessRepeat = append(w.unlessRepeat, unlessRepeat)
	}
}

// Run posts until ctx ends, and then makes one short attempt at what is left.
func (e *Events) Run(ctx context.Context) {
	posts, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastEventTime, cancel) })
	loop := func(wake <-chan struct{}, delay func() time.Duration, post func(context.Context)) {
		for stopped := false; !stopped; post(posts) {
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
	owners.Go(func() { loop(e.wakeWarnings, func() time.Duration { return ownerDelay }, e.postWarnings) })
	limit := rate.NewLimiter(rate.Every(eventInterval), eventBurst)
	loop(e.wakeNode, func() time.Duration { return limit.Reserve().Delay() }, func(ctx context.Context) {
		if event := e.takeSweeps(); event != nil {
			e.complain(e.post(ctx, event))
		}
	})
}

func (e *Events) takeSweeps() *corev1.Event {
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
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "nodesweep-"},
		// The kubelet gives the name as the UID too, and kubectl describe looks for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: e.node, UID: types.UID(e.node)},
		Type:           corev1.EventTypeNormal, Reason: "SweptPods", Message: message,
	}
}

func (e *Events) postWarnings(ctx context.Context) {
	var failed error
	defer func() { e.complain(failed) }()
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.warnings) > 0 {
		w := e.warnings[0]
		event := w.event()
		e.warnings = e.warnings[1:]
		e.mu.Unlock()
		err := e.post(ctx, event)
		e.mu.Lock()
		if w.posted, w.repeat = true, err != nil && kube.AsError(err).Failure == kube.Conflict; !w.repeat {
			failed = cmp.Or(err, failed)
			for _, call := range w.unlessRepeat {
				call()
			}
		}
		w.unlessRepeat = nil
	}
}

func (w *warning) event() *corev1.Event {
	message := fmt.Sprintf("Pod %s did not stop cleanly when node %s %s: %s", w.Pod, w.Node, map[bool]string{true: "was drained", false: "shut down"}[w.Drained], w.Outcome)
	if c := w.Containers[0]; c.ExitCode != nil {
		message += fmt.Sprintf(", container %s, exit code %d", c.Name, *c.ExitCode)
	}
	if w.pods > 1 {
		message += fmt.Sprintf(". Nor did %s of this owner", printable.Count(w.pods-1, "more pod"))
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: fmt.Sprintf("nodesweep-%x", record.IDOf(w.Node+" "+w.BootID+" "+w.OwnerUID))},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: w.OwnerAPIVersion, Kind: w.OwnerKind, Namespace: w.Namespace, Name: w.OwnerName, UID: types.UID(w.OwnerUID),
		},
		Type: corev1.EventTypeWarning, Reason: "UncleanShutdown", Message: message,
	}
}

func (e *Events) post(ctx context.Context, event *corev1.Event) error {
	now := metav1.NewTime(e.server.Now())
	event.Source = corev1.EventSource{Component: "nodesweep", Host: e.node}
	event.FirstTimestamp, event.LastTimestamp, event.Count, event.Message = now, now, 1, printable.String(event.Message)
	return e.server.CreateEvent(ctx, event)
}

func (e *Events) complain(err error) {
	if err != nil {
		e.log.Warn("event not posted", zap.Error(err), zap.String("remedy", kube.AsError(err).Remedy()))
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
