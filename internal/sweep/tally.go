package sweep

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// quietTime without a delete ends a sweep, so that pods which fall due together make one.
	quietTime = time.Second
	// maxSweep ends a sweep that a create-and-reject loop would hold open for ever, unreported.
	maxSweep = 5 * time.Minute
)

// tally is the sweep under way. Its zero value is none.
type tally struct {
	swept                 int
	outcomes              map[record.Outcome]int
	started, ended, quiet time.Time
}

func (t *tally) begin() {
	if t.started.IsZero() {
		t.started, t.outcomes = time.Now(), map[record.Outcome]int{}
	}
}

// note takes an attempt's result. A sweep waits for a pod's second attempt and no later one, or a pod
// that always fails would hold it open.
func (t *tally) note(outcome record.Outcome, swept bool, attempt int) {
	t.begin()
	quiet := time.Now()
	if swept {
		t.swept++
		t.outcomes[outcome]++
		t.ended, quiet = quiet, quiet.Add(quietTime)
	} else if attempt == 1 {
		quiet = quiet.Add(firstBackoff + quietTime)
	}
	if quiet.After(t.quiet) {
		t.quiet = quiet
	}
}

// over is true if the sweep is to be reported, given whether any pod is being worked on.
func (t *tally) over(more bool) bool {
	return !t.started.IsZero() && (!more && !time.Now().Before(t.quiet) || time.Since(t.started) > maxSweep)
}
