package sweep

import (
	"sync"
	"time"
)

const (
	// quietTime without a delete ends a sweep, so that pods which fall due together make one.
	quietTime = time.Second
	// retryTime is more than the wait for a pod's second attempt. A sweep waits for no later one, or a pod that always fails would hold it open.
	retryTime = 2 * firstBackoff
	// maxSweep ends a sweep that a create-and-reject loop would hold open for ever, unreported.
	maxSweep = 5 * time.Minute
)

// tally adds deletes that come together up into one sweep.
type tally struct {
	begun chan struct{} // signals the start of each

	mu       sync.Mutex
	summary  Summary
	started  time.Time // zero between sweeps
	quietAt  time.Time
	inFlight int
}

func newTally() *tally { return &tally{begun: make(chan struct{}, 1)} }

func (t *tally) sending() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.begin()
	t.inFlight++
}

func (t *tally) swept() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.begin() // The sweep in which it was sent may have been ended meanwhile.
	t.inFlight--
	t.holdOpen(quietTime)
	t.summary.Swept++
	t.summary.Duration = time.Since(t.started)
}

func (t *tally) failed(attempt int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
	if attempt == 1 {
		t.holdOpen(retryTime)
	}
}

func (t *tally) begin() {
	if !t.started.IsZero() {
		return
	}
	t.started = time.Now()
	select {
	case t.begun <- struct{}{}:
	default:
	}
}

func (t *tally) holdOpen(d time.Duration) {
	if until := time.Now().Add(d); until.After(t.quietAt) {
		t.quietAt = until
	}
}

func (t *tally) over() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	quiet := t.inFlight == 0 && !time.Now().Before(t.quietAt)
	return quiet || time.Since(t.started) >= maxSweep
}

// take ends the sweep under way, and returns what it deleted.
func (t *tally) take() Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	summary := t.summary
	t.summary = Summary{}
	t.started = time.Time{}
	return summary
}
