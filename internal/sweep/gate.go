package sweep

import (
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodesweep/nodesweep/internal/kube"
)

const (
	lastBackoff = 5 * time.Minute
	// Two probes fit in the promised 10 s.
	probeEvery = 4 * time.Second
	// slowAttempt is a failure that kept a worker from the other pods, as a webhook that hangs does.
	slowAttempt = 3 * time.Second
)

// gate decides when an agent may try a pod again. It can delay a delete, and never cause one.
//
// Each pod that fails has its own backoff, which nothing shortens. A 500 may be about the pod or
// about the server, so a pod that draws a second is parked too. While nothing succeeds, one parked
// pod at a time probes the server. Any success returns them all to their own backoffs, which did
// not grow meanwhile. So an outage costs few requests and ends at once, and pods that always fail
// neither hold up the others nor gain from them.
type gate struct {
	queue func(uid string, after time.Duration)

	mu       sync.Mutex
	failures map[string]failures // by UID
	parked   map[string]bool
	probe    string // the parked pod that may go
	slow     int    // attempts in flight on pods that were slow the last time
}

// failures are one pod's.
type failures struct {
	attempts, backoffs           int32
	slow                         bool
	notBefore, firstTry, lastTry time.Time
}

// attempt is a pod that was let through.
type attempt struct {
	uid     string
	number  int
	slow    bool
	started time.Time
}

// enter is false if the pod must wait. It will be queued again.
func (g *gate) enter(uid string, concurrency int) (attempt, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch f := g.failures[uid]; {
	case g.probe != uid && g.parked[uid]:
	case g.probe != uid && time.Now().Before(f.notBefore):
		g.queue(uid, time.Until(f.notBefore))
	case f.slow && g.slow >= max(1, concurrency/2):
		g.queue(uid, wait.Jitter(firstBackoff, 1))
	default:
		if f.slow {
			g.slow++
		}
		return attempt{uid, int(f.attempts) + 1, f.slow, time.Now()}, true
	}
	return attempt{}, false
}

// leave ends what enter began, and arranges a failed pod's next attempt.
func (g *gate) leave(a attempt, r result, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a.slow {
		g.slow--
	}
	if r == deleted {
		for uid := range g.parked {
			g.queue(uid, 0)
		}
		g.parked, g.probe = map[string]bool{}, ""
	}
	if r != notDeleted {
		return
	}
	f, why := g.failures[a.uid], kube.AsError(err).Failure
	if f.attempts++; f.attempts == 1 {
		f.firstTry = a.started
	}
	f.lastTry, f.slow = a.started, time.Since(a.started) >= slowAttempt
	// A 404 is final only once the watch agrees: NodeRestriction gives one for any pod that its own cache lacks.
	park := f.attempts > 1 && why != kube.Gone && why != kube.Conflict && why != kube.Refused
	if !park || !g.parked[a.uid] {
		delay := wait.Jitter(min(firstBackoff<<min(f.backoffs, 16), lastBackoff), 0.1)
		f.backoffs, f.notBefore = f.backoffs+1, time.Now().Add(delay)
		g.queue(a.uid, delay)
	}
	if g.failures[a.uid], g.parked[a.uid] = f, true; !park {
		delete(g.parked, a.uid)
	}
	if g.probe == a.uid {
		g.probe = ""
	}
}

// sendProbe lets one parked pod through. Each gets turns, and more of them the less long it has failed,
// since one that has failed for long is likely to be at fault itself.
func (g *gate) sendProbe() {
	g.mu.Lock()
	defer g.mu.Unlock()
	best := -1.0
	for uid := range g.parked {
		f := g.failures[uid]
		if priority := time.Since(f.lastTry).Seconds() / math.Pow(time.Since(f.firstTry).Seconds(), 2); priority > best {
			best, g.probe = priority, uid
		}
	}
	if best >= 0 {
		g.queue(g.probe, 0)
	}
}

// unpark is for a pod that is not to be deleted now, and would waste every probe that it got.
func (g *gate) unpark(uid string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.parked, uid); g.probe == uid {
		g.probe = ""
	}
}

func (g *gate) forget(uid string) {
	g.unpark(uid)
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.failures, uid)
}

func (g *gate) attempts(uid string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return int(g.failures[uid].attempts)
}

func (g *gate) hasParked() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.parked) > 0
}
