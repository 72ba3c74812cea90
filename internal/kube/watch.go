package kube

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// View is a local copy that a watch keeps up to date.
type View[T any] interface {
	Replace([]T)
	Put(T)
	Remove(T)
	// SetCurrent is true from when a watch is open on a complete list until that watch ends.
	SetCurrent(bool)
}

// Reporter hears of every failed attempt to read a resource, and of every success with a nil error.
type Reporter func(resource string, err error)

// WatchNode follows one Node until ctx ends.
func (c *Client) WatchNode(ctx context.Context, name string, view View[policy.Node], report Reporter) {
	follow(ctx, &source[*corev1.Node, policy.Node]{
		client: c, resource: "nodes", selector: nodeSelector(name), view: view, report: report,
		shrink: policy.NewNode,
		list:   func(ctx context.Context, each func(*corev1.Node)) (string, error) { return c.EachNode(ctx, name, each) },
		// A resumed watch replays what was missed, and until it has, a node that went down looks Ready.
		// Pods need no such care: a delete's preconditions catch a stale one.
		relistWhenCut: true,
	}, &corev1.Node{})
}

// WatchPods follows one node's ended pods until ctx ends.
func (c *Client) WatchPods(ctx context.Context, node string, view View[*policy.Pod], report Reporter) {
	q := PodQuery{Node: node, Ended: true}
	follow(ctx, &source[*corev1.Pod, *policy.Pod]{
		client: c, resource: "pods", selector: q.selector(), view: view, report: report,
		shrink: policy.NewPod,
		list:   func(ctx context.Context, each func(*corev1.Pod)) (string, error) { return c.EachPod(ctx, q, each) },
	}, &corev1.Pod{})
}

// reconnect waits 6 s at most, jitter included, which leaves time to list within the promised 10.
func reconnect() *wait.Backoff {
	return &wait.Backoff{Duration: 400 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 3 * time.Second, Steps: math.MaxInt32}
}

// follow drives the reflector itself, because the reflector's own loop hides errors and ignores Retry-After.
func follow[O runtime.Object, T any](ctx context.Context, s *source[O, T], example O) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).V(1)) // What matters is reported, at a bounded rate.
	reflector := cache.NewReflectorWithOptions(s, example, s, cache.ReflectorOptions{Name: s.resource, Backoff: reconnect()})
	for backoff := reconnect(); ; {
		started := time.Now()
		err := reflector.ListAndWatchWithContext(ctx)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errRelist) {
			err = s.watchErr
		}
		if time.Since(started) > time.Minute {
			backoff = reconnect()
		}
		delay := backoff.Step()
		if err != nil {
			s.report(s.resource, err)
			delay = max(delay, wait.Jitter(AsError(err).RetryAfter, 0.5))
		}
		if !Sleep(ctx, delay) {
			return
		}
	}
}

const maxBriefWatches = 3

// errRelist makes the reflector return, where it would retry some errors out of sight.
var errRelist = errors.New("the watch must start again from a list")

// source is both ends of a reflector: what it reads from, and the store that it writes to.
type source[O runtime.Object, T any] struct {
	cache.ListerWatcher // Its methods take no context, and the reflector prefers those that do.

	client             *Client
	resource, selector string
	list               func(context.Context, func(O)) (string, error)
	shrink             func(O) T
	relistWhenCut      bool
	view               View[T]
	report             Reporter

	listed       []T       // from ListWithContext to Replace
	renewAt      time.Time // a watch that ends before this was cut
	watchErr     error
	briefWatches int // in a row
}

// IsWatchListSemanticsUnSupported turns streaming lists off. One makes the server walk every pod in
// the cluster, where a LIST by node uses an index.
func (*source[O, T]) IsWatchListSemanticsUnSupported() bool { return true }

// ListWithContext shrinks each page as it comes and hands the reflector an empty list: given the
// pages, it would hold them all.
func (s *source[O, T]) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	var items []T
	version, err := s.list(ctx, func(o O) { items = append(items, s.shrink(o)) })
	if err != nil {
		return nil, err
	}
	s.listed, s.renewAt = items, time.Time{}
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, nil
}

func (s *source[O, T]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.watchErr = nil
	if s.relistWhenCut && time.Now().Before(s.renewAt) {
		return nil, errRelist
	}
	lifetime := time.Duration(*options.TimeoutSeconds) * time.Second
	s.renewAt = time.Now().Add(lifetime - time.Second)

	// A proxy can answer pings for a server that is gone, so neither opening nor watching may take for ever.
	ctx, cancel := context.WithTimeout(ctx, lifetime+readTimeout)
	opening := time.AfterFunc(readTimeout, cancel)
	ctx, seen := withReply(ctx)
	options.Watch, options.FieldSelector = true, s.selector
	w, err := s.client.rest.Get().Resource(s.resource).VersionedParams(&options, s.client.params).MaxRetries(0).Watch(ctx)
	opening.Stop()
	if err == nil {
		err = seen.err // client-go turns a timeout into an empty watch.
	}
	if err != nil {
		cancel()
		s.watchErr = fmt.Errorf("watching %s: %w", s.resource, classify(err, seen))
		return nil, errRelist
	}
	// The reflector says nothing of a watch that opens and then ends at once.
	if s.briefWatches < maxBriefWatches {
		s.report(s.resource, nil)
	} else {
		s.report(s.resource, errors.New("each watch ends as soon as it opens, as behind a proxy that does not stream"))
	}
	s.view.SetCurrent(true)
	opened := time.Now()
	return openWatch{w, func() {
		s.view.SetCurrent(false)
		if s.briefWatches++; time.Since(opened) > time.Second {
			s.briefWatches = 0
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.renewAt = time.Now().Add(lifetime) // It outlived its time, so it had gone deaf.
		}
		cancel()
	}}, nil
}

// openWatch tells when the reflector is done with a watch, for whatever reason.
type openWatch struct {
	watch.Interface
	ended func()
}

func (w openWatch) Stop() {
	w.Interface.Stop()
	w.ended()
}

func (s *source[O, T]) Replace([]any, string) error {
	s.view.Replace(s.listed)
	s.listed = nil
	return nil
}

// The reflector checks each object's type before it calls these.
func (s *source[O, T]) Add(o any) error    { s.view.Put(s.shrink(o.(O))); return nil }
func (s *source[O, T]) Update(o any) error { return s.Add(o) }
func (s *source[O, T]) Delete(o any) error { s.view.Remove(s.shrink(o.(O))); return nil }
func (s *source[O, T]) Resync() error      { return nil }
