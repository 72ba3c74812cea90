// Package cluster runs a real etcd and kube-apiserver on loopback, with no kubelets or controllers,
// and real agents against them. The tests, the demo and the benchmark share it.
package cluster

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// T is the part of testing.T that a program can stand in for.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// Check stops on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await polls until done is true.
func Await(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !done(); {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %s waiting for %s", limit, what)
		}
		Sleep(t, 50*time.Millisecond)
	}
}

// Sleep stops on an interrupt.
func Sleep(t T, d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.Context().Done():
		t.Fatalf("interrupted")
	}
}

// WriteFile writes a file in a new temporary directory, and returns its path.
func WriteFile(t T, name, content string) string {
	// t.TempDir has the test's name in it, and kubectl and helm split a path at its commas.
	dir, err := os.MkdirTemp("", "nodesweep-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Root is the checkout, found from the working directory.
func Root(t T) string {
	dir, err := os.Getwd()
	Check(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "deploy", "daemonset")); err == nil {
			return dir
		}
	}
	t.Fatalf("run this inside the nodesweep checkout")
	return ""
}

// Main runs a program as if it were a test, and returns its exit status. Cleanups run on Ctrl-C too.
func Main(run func(T)) (status int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // Or a closed pipe would end us without the cleanups.
	_ = os.Unsetenv("GOGC")                                 // scripts/go raises it for the compiler. A server would hold five times its heap.
	p := &program{ctx: ctx}
	defer func() {
		switch problem := recover().(type) {
		case nil:
		case fatal:
			if status = 1; ctx.Err() != nil {
				problem, status = "interrupted", 130
			}
			fmt.Fprintln(os.Stderr, problem)
		default:
			defer panic(problem)
		}
		for _, cleanup := range slices.Backward(p.cleanups) {
			cleanup()
		}
	}()
	run(p)
	return 0
}

type fatal string

type program struct {
	ctx      context.Context
	mu       sync.Mutex
	cleanups []func()
}

func (p *program) Helper()                           {}
func (p *program) Context() context.Context          { return p.ctx }
func (p *program) Fatalf(format string, args ...any) { panic(fatal(fmt.Sprintf(format, args...))) }

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) TempDir() string {
	dir, err := os.MkdirTemp("", "nodesweep-")
	Check(p, err)
	p.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// unfinished holds the cleanups that must run even if their test is abandoned.
var unfinished sync.Map

// AlwaysCleanup is t.Cleanup for what an interrupt does not reach: envtest's servers and the lab.
func AlwaysCleanup(t T, cleanup func()) {
	once := sync.OnceFunc(cleanup)
	unfinished.Store(&once, once)
	t.Cleanup(once)
}

// RunTests is for a TestMain under Main: on Ctrl-C it abandons the tests, so that the cleanups run.
func RunTests(t T, run func() int) {
	status := make(chan int, 1)
	go func() { status <- run() }()
	select {
	case <-t.Context().Done():
		for _, cleanup := range unfinished.Range {
			cleanup.(func())()
		}
		t.Fatalf("interrupted")
	case s := <-status:
		if s != 0 {
			t.Fatalf("tests failed")
		}
	}
}
