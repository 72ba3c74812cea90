package kube

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Store is a local copy that a Reflector keeps up to date, from one goroutine.
type Store[T any] interface {
	// Replace takes every object there is.
	Replace([]T)
	Put(T)
	Remove(T)
	// SetCurrent is true from when a watch is open on a complete list until that watch ends.
	SetCurrent(bool)
}

// Watch follows objects of type O into a store that holds each as a T.
//
// It is a client-go Reflector and not an informer. An informer holds a whole list before it
// shrinks any object, and can sleep for a minute after the server has returned.
type Watch[O runtime.Object, T any] struct {
	Query  Query
	Shrink func(O) T
	Store  Store[T]
	// Report hears of every failed attempt to read, and of every success with a nil error.
	Report func(resource string, err error)
	// MayLag lets a watch that was cut resume with no new list. It replays what was missed, and
	// until it has, the store says that it is current and is not.
	MayLag bool
}

// Whole is the Shrink of a store that holds objects as they are.
func Whole[O any](object O) O { return object }

// Run returns when ctx ends, and outlives any outage.
func (w Watch[O, T]) Run(ctx context.Context, client *Reader) {
	// This waits 6 s at most, jitter included, which leaves time to list within the promised 10.
	reconnect := &wait.Backoff{Duration: 400 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 3 * time.Second, Steps: math.MaxInt32}
	requests := &source[O, T]{config: w, client: client}
	listWatch := pagedListWatch{&cache.ListWatch{ListWithContextFunc: requests.list, WatchFuncWithContext: requests.watch}}
	options := cache.ReflectorOptions{Name: w.Query.Resource, Backoff: reconnect}
	reflector := cache.NewReflectorWithOptions(listWatch, nil, reflectorStore[O, T]{w}, options)
	// Report has every error, with its remedy, so the Reflector's own lines would say each twice.
	silent := klog.Logger{}
	reflector.RunWithContext(klog.NewContext(ctx, silent))
}

// pagedListWatch keeps the Reflector from asking for a streaming list, which makes the server walk every pod in the cluster.
type pagedListWatch struct{ *cache.ListWatch }

func (pagedListWatch) IsWatchListSemanticsUnSupported() bool { return true }

// shrunk lets an item of a list pass through the Reflector in its small form.
type shrunk[T any] struct {
	runtime.Object // The Reflector calls none of its methods on an item.
	value          T
}

// reflectorStore gives the Reflector's untyped calls their types.
type reflectorStore[O runtime.Object, T any] struct{ Watch[O, T] }

func (s reflectorStore[O, T]) Add(object any) error { return s.Update(object) }

func (s reflectorStore[O, T]) Update(object any) error {
	s.Store.Put(s.Shrink(object.(O)))
	return nil
}

func (s reflectorStore[O, T]) Delete(object any) error {
	s.Store.Remove(s.Shrink(object.(O)))
	return nil
}

func (s reflectorStore[O, T]) Replace(items []any, _ string) error {
	values := make([]T, len(items))
	for i, item := range items {
		values[i] = item.(*shrunk[T]).value
	}
	s.Store.Replace(values)
	return nil
}

func (reflectorStore[O, T]) Resync() error { return nil }
