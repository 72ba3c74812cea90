package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	restwatch "k8s.io/client-go/rest/watch"
)

const (
	// A watch works once it has lasted briefWatch. Several in a row that have not are reported.
	briefWatch      = time.Second
	maxBriefWatches = 3
)

var errBrief = errors.New("each watch ends as soon as it opens, as behind a proxy that does not stream")

// source makes a Reflector's requests. It adds what a Reflector does not tell: whether its watch
// is open, and why not. One list or one watch is under way at a time, so it needs no lock.
type source[O runtime.Object, T any] struct {
	config Watch[O, T]
	client *Reader

	mustList     bool // only a new list can make the store current again
	briefWatches int
}

// list pages by itself and shrinks each page at once. The Reflector's pager would keep every page whole.
func (s *source[O, T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &metav1.List{}
	version, err := list(ctx, s.client, s.config.Query, func(object O) {
		item := &shrunk[T]{value: s.config.Shrink(object)}
		all.Items = append(all.Items, runtime.RawExtension{Object: item})
	})
	if err != nil {
		s.failed(ctx, err)
		return nil, err
	}
	all.ResourceVersion = version
	s.mustList = false
	return all, nil
}

// watch opens a watch, unless a list must come first.
func (s *source[O, T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	// A Reflector answers this error, and no other, with a new list and no complaint.
	listAgain := apierrors.NewResourceExpired("a new list must come first")
	if s.mustList {
		return nil, listAgain
	}
	options.Watch = true
	stream, err := open(ctx, readTimeout, s.client.request(s.config.Query, options))
	if err != nil {
		s.failed(ctx, s.watchError(err))
		return nil, listAgain
	}

	s.config.Store.SetCurrent(true)
	events := make(chan watch.Event)
	go func() {
		defer close(events)
		defer stream.end()
		s.follow(ctx, stream, time.Duration(*options.TimeoutSeconds)*time.Second, events)
	}()
	return watch.NewProxyWatcher(events), nil
}

// follow passes on the events of one watch, and then decides what must come next.
func (s *source[O, T]) follow(ctx context.Context, stream *reply, term time.Duration, events chan<- watch.Event) {
	// A proxy can answer pings for a server that is gone, so a watch may not outlive its term by much.
	stream.deadline.Reset(term + readTimeout)
	opened := time.Now()
	works := time.AfterFunc(briefWatch, func() { s.config.Report(s.config.Query.Resource, nil) })
	err := s.forward(ctx, stream, events)
	works.Stop()
	s.config.Store.SetCurrent(false)

	lasted := time.Since(opened)
	_, fromServer := errors.AsType[*apierrors.StatusError](err)
	timedOut := stream.ctx.Err() != nil
	ranItsTerm := errors.Is(err, io.EOF) && lasted >= term-time.Second
	switch {
	case fromServer || timedOut:
		s.failed(ctx, s.watchError(stream.failed(err)))
	case lasted < briefWatch:
		s.mustList = true
		s.briefWatches++
		if s.briefWatches >= maxBriefWatches {
			s.failed(ctx, errBrief)
		}
	default:
		// If the watch was cut, the next request shows whether that is worth a report.
		mayResume := ranItsTerm || s.config.MayLag
		s.mustList = !mayResume
		s.briefWatches = 0
	}
}

// forward returns io.EOF when the server ends the stream, and the server's own error if the stream brings one.
func (s *source[O, T]) forward(ctx context.Context, stream *reply, events chan<- watch.Event) error {
	objects, frames, framer, err := s.client.formats.StreamDecoder(stream.mediaType, nil)
	if err != nil {
		return err
	}
	decoder := restwatch.NewDecoder(streaming.NewDecoder(framer.NewFrameReader(stream), frames), objects)
	for {
		kind, object, err := decoder.Decode()
		if err != nil {
			return err
		}
		if _, expected := object.(O); !expected {
			return apierrors.FromObject(object)
		}
		select {
		case events <- watch.Event{Type: kind, Object: object}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// failed reports an error, and stays away for as long as the server asks.
func (s *source[O, T]) failed(ctx context.Context, err error) {
	s.mustList = true
	// A version that is too old is no fault, and the next list mends it.
	tooOld := apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
	if tooOld || ctx.Err() != nil {
		return
	}
	s.config.Report(s.config.Query.Resource, err)
	Sleep(ctx, wait.Jitter(AsError(err).RetryAfter, 0.5))
}

func (s *source[O, T]) watchError(err error) error {
	return fmt.Errorf("watching %s: %w", s.config.Query.Resource, err)
}
