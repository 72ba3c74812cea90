package kube

import (
	"context"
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
