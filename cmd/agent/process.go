package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"
)

// stopTime is when a command that was told to stop exits, whatever it is waiting for.
const stopTime = 1600 * time.Millisecond

// stoppable is for the commands that delete, which must log what is in flight before they exit. If
// their output blocks, they exit with the given status all the same.
func stoppable(ctx context.Context, status int) context.Context {
	ctx, stop := context.WithCancelCause(ctx)
	signal.Ignore(syscall.SIGPIPE) // A closed pipe is a log that fails, like any other.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		stop(fmt.Errorf("%s signal received", <-signals))
		time.Sleep(stopTime)
		os.Exit(status)
	}()
	return ctx
}

// staySmall sets what the environment has not. Sweeping waits on the server and little else, so more
// threads only cost the node CPU and memory. The limit is the one that the installs give.
func staySmall() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // This also halves the heap that an idle agent fills before it collects.
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(32 << 20)
	}
}
