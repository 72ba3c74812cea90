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

	corev1 "k8s.io/api/core/v1"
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
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(28 << 20)
	}
}

// How far the heap may outgrow what a command holds, in percent. By default it grows to twice that. Less room costs more time.
const littleRoom, someRoom = 40, 55

// giveTheHeap is for a command that holds much of a large input.
func giveTheHeap(room int) (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	was := debug.SetGCPercent(room)
	return func() { debug.SetGCPercent(was) }
}

// leaveTerminationMessage puts an error in the pod's status, where `status` finds it. It is only for a container's
// own process, and not for a command that is run beside it.
func leaveTerminationMessage(message string) {
	if os.Getpid() != 1 {
		return
	}
	// The kubelet mounts this file. Anywhere else it is missing, and is not created.
	file, err := os.OpenFile(corev1.TerminationMessagePathDefault, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return
	}
	defer file.Close()
	fmt.Fprintln(file, message)
}
