package sweep

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodesweep/nodesweep/internal/kube"
)

const (
	firstBackoff, lastBackoff = time.Second, 5 * time.Minute // for one pod
	// Two probes fit in the promised 10 s.
	probeEvery = 4 * time.Second
	// slowAttempt is a failure that kept a worker from the other pods, as a webhook that hangs does.
	slowAttempt = 3 * time.Second
)

// podBackoff is the queue's rate limiter. It notes when each delay ends, so that a watch event
// cannot cut it short.
type podBackoff struct{}

func (podBackoff) When(p *entry) time.Duration {
	delay := wait.Jitter(min(firstBackoff<<min(p.backoffs, 16), lastBackoff), 0.1)
	p.backoffs, p.notBefore = p.backoffs+1, time.Now().Add(delay)
	return delay
}

func (podBackoff) Forget(*entry)            {} // A pod's failures go with its entry.
func (podBackoff) NumRequeues(p *entry) int { return int(p.backoffs) }

// gate decides when a delete may be sent. It can delay a delete, and never cause one.
//
// Each pod that fails has its own backoff, which nothing shortens. A 500 may be about the pod or
// about the server, so a pod that draws a second is parked too. While nothing succeeds, one parked
// pod at a time probes the server. Any success returns them all to their own backoffs, which did
// not grow meanwhile. So an outage costs few requests and ends at once, and pods that always fail
// neither hold up the others nor gain from them.
type gate struct {
	queue       workqueue.TypedRateLimitingInterface[*entry]
	pausedUntil time.Time
	parked      []*entry
	slow        int // attempts in flight on pods that were slow the last time
}

// pause holds every delete.
func (g *gate) pause(d time.Duration) {
	if until := time.Now().Add(d); until.After(g.pausedUntil) {
		g.pausedUntil = until
	}
}

// admits is true if the pod's delete may be sent now. If not, it will be queued again.
func (g *gate) admits(p *entry, concurrency int) bool {
	switch left := time.Until(p.notBefore); {
	case p.parked && !p.probing:
	case left > 0 && !p.probing:
		g.queue.AddAfter(p, left)
	case p.slow && g.slow >= max(1, concurrency/2):
		g.queue.AddAfter(p, wait.Jitter(firstBackoff, 1))
	default:
		return true
	}
	return false
}

// enter starts an attempt, and returns what ends it.
func (g *gate) enter(p *entry) (leave func(*kube.Error)) {
	if p.lastTry = time.Now(); p.firstTry.IsZero() {
		p.firstTry = p.lastTry
	}
	if p.slow {
		g.slow++
	}
	return func(err *kube.Error) {
		if p.slow {
			g.slow--
		}
		p.slow = time.Since(p.lastTry) >= slowAttempt
		switch {
		case err == nil:
			g.unparkAll()
		case err.Failure == kube.Throttled:
			g.pause(max(err.RetryAfter, firstBackoff))
		default:
			g.pause(err.RetryAfter)
		}
	}
}

// retry arranges a failed pod's next attempt.
func (g *gate) retry(p *entry, park bool) {
	if !p.parked || !park {
		g.queue.AddRateLimited(p)
	}
	if !p.parked && park {
		g.parked = append(g.parked, p)
	}
	p.parked, p.probing = park, false
}

// probe lets one parked pod through. Each gets turns, and more of them the less long it has failed,
// since one that has failed for long is likely to be at fault itself.
func (g *gate) probe() {
	g.parked = slices.DeleteFunc(g.parked, func(p *entry) bool {
		p.parked = p.parked && p.pod != nil
		return !p.parked
	})
	if len(g.parked) == 0 {
		return
	}
	claim := func(p *entry) float64 {
		return time.Since(p.lastTry).Seconds() / math.Pow(time.Since(p.firstTry).Seconds(), 2)
	}
	p := slices.MaxFunc(g.parked, func(a, b *entry) int { return cmp.Compare(claim(a), claim(b)) })
	p.probing = true
	g.queue.Add(p)
}

func (g *gate) unparkAll() {
	for _, p := range g.parked {
		p.parked, p.probing = false, false
		g.queue.Add(p)
	}
	g.parked = nil
}
