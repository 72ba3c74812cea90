package observe

import (
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// quietTime without a delete ends a sweep, so that pods which fall due together make one.
	quietTime = time.Second
	// retryTime is more than the wait for a pod's second attempt. A sweep waits for no later one, or a pod that always fails would hold it open.
	retryTime = 2 * time.Second
	// maxSweep ends a sweep that a create-and-reject loop would hold open for ever, unreported.
	maxSweep = 5 * time.Minute
)

// Sweep is deletes that came together.
type Sweep struct {
	Swept    int
	Outcomes map[record.Outcome]int
	Duration time.Duration
}

// Tally adds deletes up into sweeps.
type Tally struct {
	// Finished hears of each that deleted something. Without it, there is one sweep until Finish.
	Finished func(Sweep)

	mu             sync.Mutex
	sweep          Sweep
	started, quiet time.Time
	inFlight       int
}

// Sending takes the start of a DELETE.
func (t *Tally) Sending(_ string, attempt int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if attempt <= 2 {
		t.inFlight++
	}
	t.begin()
}

func (t *Tally) begin() {
	if t.started.IsZero() {
		if t.started, t.sweep.Outcomes = time.Now(), map[record.Outcome]int{}; t.Finished != nil {
			time.AfterFunc(quietTime, t.finishIfOver)
		}
	}
}

// Answered takes its end.
func (t *Tally) Answered(r record.Record, err *kube.Error, attempt int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.begin(); attempt <= 2 {
		t.inFlight--
	}
	quiet := time.Now()
	if err == nil {
		t.sweep.Swept++
		t.sweep.Outcomes[r.Outcome]++
		t.sweep.Duration, quiet = time.Since(t.started), quiet.Add(quietTime)
	} else if attempt == 1 {
		quiet = quiet.Add(retryTime)
	}
	if quiet.After(t.quiet) {
		t.quiet = quiet
	}
}

func (t *Tally) finishIfOver() {
	t.mu.Lock()
	goesOn := !t.started.IsZero() && (t.inFlight > 0 || time.Now().Before(t.quiet)) && time.Since(t.started) < maxSweep
	t.mu.Unlock()
	if goesOn {
		time.AfterFunc(quietTime/4, t.finishIfOver)
	} else {
		t.Finish()
	}
}

// Finish ends the sweep under way, and returns it.
func (t *Tally) Finish() Sweep {
	t.mu.Lock()
	s := t.sweep
	t.sweep, t.started = Sweep{}, time.Time{}
	t.mu.Unlock()
	if s.Swept > 0 && t.Finished != nil {
		t.Finished(s)
	}
	return s
}
