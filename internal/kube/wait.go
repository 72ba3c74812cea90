package kube

import (
	"context"
	"sync"
	"time"
)

// Sleep returns early if ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Outlast returns a context that ends some time after ctx does, so that a request in flight at a stop can get its reply.
func Outlast(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unhook := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return later, func() {
		unhook()
		cancel()
	}
}

// readsAtOnce is how many requests a command has under way, where it needs one for each node or workload.
const readsAtOnce = 16

// InParallel calls read for each item, a few at a time, and returns when all have.
func InParallel[T any](items []T, read func(T)) {
	var reading sync.WaitGroup
	slots := make(chan struct{}, readsAtOnce)
	for _, item := range items {
		slots <- struct{}{}
		reading.Go(func() {
			defer func() { <-slots }()
			read(item)
		})
	}
	reading.Wait()
}
