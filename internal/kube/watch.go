package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	restwatch "k8s.io/client-go/rest/watch"
)

const (
	// A watch asks to last from shortestWatch to twice that, so that a fleet's renewals spread out.
	shortestWatch = 5 * time.Minute
	// A watch works once it has lasted briefWatch, and is trusted to go on working after steadyWatch.
	briefWatch, steadyWatch = time.Second, time.Minute
	maxBriefWatches         = 3
)

// View is a local copy that a list fills and a watch keeps up to date.
type View[T any] interface {
	// Replace calls list, which yields every object there is. If that fails, it has yielded only some.
	Replace(list func(each func(T)) error) error
	Put(T)
	Remove(T)
	// SetCurrent is true from when a watch is open on a complete list until that watch ends.
	SetCurrent(bool)
}

// Reporter hears of every failed attempt to read a resource, and of every success with a nil error.
type Reporter func(resource string, err error)

// WatchNode follows one Node until ctx ends.
func (c *Reader) WatchNode(ctx context.Context, name string, view View[*corev1.Node], report Reporter) {
	Watch[corev1.Node](ctx, c, nodeQuery(name), view, report)
}

// WatchPods follows all of one node's pods until ctx ends, with only the fields that record.NewPod reads.
// It lists them again at each signal on relist.
func (c *Reader) WatchPods(ctx context.Context, node string, view View[*corev1.Pod], relist <-chan struct{}, report Reporter) {
	f := follower[leanPod, *leanPod, *corev1.Pod]{
		client: c, query: PodQuery{Node: node}.Query(), formats: c.formats, view: view, report: report, relist: relist, mayLag: true,
		shrink: func(pod *leanPod) *corev1.Pod { return &pod.Pod },
	}
	f.run(ctx)
}

// Watch follows whole objects until ctx ends.
func Watch[V any, O Object[V]](ctx context.Context, c *Reader, q Query, view View[O], report Reporter) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, O(new(V)))
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	f := follower[V, O, O]{client: c, query: q, shrink: func(o O) O { return o }, view: view, report: report}
	f.formats = runtime.NewClientNegotiator(serializer.NewCodecFactory(scheme).WithoutConversion(), corev1.SchemeGroupVersion)
	f.run(ctx)
}

// follower lists objects of type O and then watches them, into a view of T.
type follower[V any, O Object[V], T any] struct {
	client  *Reader
	query   Query
	formats runtime.ClientNegotiator
	shrink  func(O) T
	view    View[T]
	relist  <-chan struct{}
	report  Reporter
	// mayLag lets a watch that ended early resume. It replays what was missed, and until it has, a
	// node that went down would look Ready. A stale pod is caught by its delete's preconditions.
	mayLag bool

	version string
	brief   int // watches in a row that ended at once
}

var (
	errRelist = errors.New("the view asked for a list")
	errCut    = errors.New("the stream broke off")
	errBrief  = errors.New("each watch ends as soon as it opens, as behind a proxy that does not stream")
)

// reconnect waits 6 s at most, jitter included, which leaves time to list within the promised 10.
func reconnect() wait.Backoff {
	return wait.Backoff{Duration: 400 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 3 * time.Second, Steps: math.MaxInt32}
}

func (f *follower[V, O, T]) run(ctx context.Context) {
	for backoff := reconnect(); ; {
		started := time.Now()
		err := f.listAndWatch(ctx)
		if errors.Is(err, errRelist) {
			continue
		}
		f.view.SetCurrent(false)
		if time.Since(started) > steadyWatch {
			backoff = reconnect()
		}
		delay := backoff.Step()
		// A version that is too old is no fault, and the next list mends it.
		if err != nil && ctx.Err() == nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			f.report(f.query.Resource, err)
			delay = max(delay, wait.Jitter(AsError(err).RetryAfter, 0.5))
		}
		if !sleep(ctx, delay) {
			return
		}
	}
}

// listAndWatch returns when only a new list can make the view current again.
func (f *follower[V, O, T]) listAndWatch(ctx context.Context) error {
	err := f.view.Replace(func(each func(T)) (err error) {
		f.version, err = f.client.each(ctx, f.query, decoding(func(o O) { each(f.shrink(o)) }))
		return err
	})
	if err != nil {
		return err
	}
	for {
		lifetime, opened := wait.Jitter(shortestWatch, 1).Truncate(time.Second), time.Now()
		err := f.watch(ctx, lifetime)
		if err != nil && !errors.Is(err, errCut) { // The next request shows whether a cut is worth a report.
			return fmt.Errorf("watching %s: %w", f.query.Resource, err)
		}
		f.view.SetCurrent(false)
		lasted := time.Since(opened)
		if f.brief++; lasted >= briefWatch {
			f.brief = 0
		}
		if f.brief >= maxBriefWatches {
			return errBrief
		}
		if cut := err != nil || lasted < lifetime-time.Second; f.brief > 0 || cut && !f.mayLag {
			return nil
		}
	}
}

// watch returns nil when the server ends the stream.
func (f *follower[V, O, T]) watch(ctx context.Context, lifetime time.Duration) error {
	r, err := open(ctx, readTimeout, f.client.get(f.query).VersionedParams(&metav1.ListOptions{
		Watch: true, FieldSelector: f.query.Fields, LabelSelector: f.query.Labels, ResourceVersion: f.version,
		AllowWatchBookmarks: true, TimeoutSeconds: new(int64(lifetime.Seconds())),
	}, f.client.params))
	if err != nil {
		return err
	}
	defer r.end()
	// A proxy can answer pings for a server that is gone, so a watch may not outlive its time by much.
	r.deadline.Reset(lifetime + readTimeout)
	objects, frames, framer, err := f.formats.StreamDecoder(r.mediaType, nil)
	if err != nil {
		return err
	}
	events := restwatch.NewDecoder(streaming.NewDecoder(framer.NewFrameReader(r), frames), objects)

	defer time.AfterFunc(briefWatch, func() { f.report(f.query.Resource, nil) }).Stop()
	f.view.SetCurrent(true)
	ended := make(chan error, 1)
	go func() { ended <- f.apply(events) }()
	select {
	case <-f.relist:
		r.cancel(nil)
		<-ended
		return errRelist
	case err := <-ended:
		if errors.Is(err, io.EOF) {
			return nil
		}
		if _, fromServer := errors.AsType[*apierrors.StatusError](err); fromServer || r.ctx.Err() != nil {
			return r.failed(err)
		}
		return errCut
	}
}

// apply passes events to the view until the stream ends, or brings an error of the server's.
func (f *follower[V, O, T]) apply(events watch.Decoder) error {
	for {
		kind, decoded, err := events.Decode()
		if err != nil {
			return err
		}
		object, ok := decoded.(O)
		if !ok {
			return apierrors.FromObject(decoded)
		}
		switch f.version = object.GetResourceVersion(); kind {
		case watch.Added, watch.Modified:
			f.view.Put(f.shrink(object))
		case watch.Deleted:
			f.view.Remove(f.shrink(object))
		}
	}
}
