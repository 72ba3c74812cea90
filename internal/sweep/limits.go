package sweep

import (
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// These can delay a delete, and never cause one.

// pause holds every delete for as long as the server has asked.
type pause struct {
	mu    sync.Mutex
	until time.Time
}

func (p *pause) obey(failure *kube.Error) {
	wait := failure.RetryAfter
	if failure.Failure == kube.Throttled {
		wait = max(wait, firstBackoff)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(wait); until.After(p.until) {
		p.until = until
	}
}

func (p *pause) left() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.until)
}

// workers runs each job on a goroutine of its own, and only so many at once.
type workers struct {
	settings func() Settings // It is asked each time, since a reload can change the limit.
	finished *sync.Cond      // Its lock guards busy.
	busy     int
}

func newWorkers(settings func() Settings) *workers {
	return &workers{settings: settings, finished: sync.NewCond(&sync.Mutex{})}
}

// start waits for its turn.
func (w *workers) start(job func()) {
	w.finished.L.Lock()
	defer w.finished.L.Unlock()
	for w.busy >= w.settings().Concurrency {
		w.finished.Wait()
	}
	w.busy++
	go func() {
		defer w.finish()
		job()
	}()
}

func (w *workers) finish() {
	w.finished.L.Lock()
	defer w.finished.L.Unlock()
	w.busy--
	w.finished.Broadcast()
}

// wait returns when every job has.
func (w *workers) wait() {
	w.finished.L.Lock()
	defer w.finished.L.Unlock()
	for w.busy > 0 {
		w.finished.Wait()
	}
}
