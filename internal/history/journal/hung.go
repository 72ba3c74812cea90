package journal

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

const (
	// readTime is how long a pod's logs may take. Every other record waits meanwhile.
	readTime = 2 * time.Second
	// MaxHung bounds the reads that were given up and have yet to return, since each holds a thread.
	MaxHung = 8
)

// ErrHangs is a read of a pod's logs that was given up.
var ErrHangs = errors.New("the disk does not answer")

// hung has those reads, by pod UID. Each channel is closed when its read returns.
type hung map[string]chan struct{}

func hasReturned(_ string, done chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// inTime is false if a read of a pod's logs takes too long, or is likely to. No call on a file can be interrupted, so it is left behind.
// The caller holds the lock.
func inTime[T any](p *PodLogs, pod nodewatch.Identity, read func() T) (none T, ok bool) {
	maps.DeleteFunc(p.hung, hasReturned)
	if p.hung[pod.UID] != nil {
		return none, false
	}
	if len(p.hung) >= MaxHung {
		p.Report(fmt.Errorf("the logs of %s/%s were not read, as those of %d pods hang: %w", pod.Namespace, pod.Pod, len(p.hung), ErrHangs))
		return none, false
	}

	var result T
	done := make(chan struct{})
	go func() {
		defer close(done)
		result = read()
	}()
	select {
	case <-done:
		return result, true
	case <-time.After(readTime):
	}

	if p.hung == nil {
		p.hung = hung{}
	}
	p.hung[pod.UID] = done
	p.Report(fmt.Errorf("gave up on the logs of %s/%s after %s: %w", pod.Namespace, pod.Pod, readTime, ErrHangs))
	return none, false
}
