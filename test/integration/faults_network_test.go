package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func TestServerAwayAtStart(t *testing.T) {
	s := newScene(t)
	s.leftovers(10)
	s.proxy.Down()
	a := s.start()
	expectText(t, a.AwaitLine(t, "cannot read the cluster").Text("remedy"), "API server is up")
	alive, _ := a.Get(t, "/healthz")
	expect(t, "alive", alive, true)
	expect(t, "ready", a.Ready(t), false)
	s.proxy.Up(t)
	s.expectSweepingWithin(10 * time.Second)
	s.verify()
}

func TestServerAwayMidSweep(t *testing.T) {
	s := newScene(t)
	a, _ := s.midSweep()
	s.proxy.Down()
	a.AwaitLine(t, "cannot read the cluster")
	s.proxy.Intercept(nil)
	s.proxy.Up(t)
	s.expectSweepingWithin(10 * time.Second)
	s.verify()
}

func TestServerAwayForMinutes(t *testing.T) {
	s := newScene(t)
	a := s.start()
	a.AwaitReady(t, true)
	down := time.Now()
	s.proxy.Down()
	a.AwaitReady(t, false)
	s.leftovers(5)
	for range 13 {
		time.Sleep(10 * time.Second)
		alive, _ := a.Get(t, "/healthz")
		expect(t, "alive", alive, true)
		expect(t, "connected", a.Metric(t, "nodesweep_api_connected"), 0)
	}
	s.proxy.Up(t)
	s.expectSweepingWithin(10 * time.Second)
	s.verify()
	if n, most := len(a.Log().Lines(t, "cannot read the cluster")), 2*int(1+time.Since(down).Minutes()); n < 4 || n > most {
		t.Errorf("%d complaints, want one a minute for each resource: 4 to %d", n, most)
	}
}

func TestPacketsSilentlyDropped(t *testing.T) {
	t.Parallel()
	// In the brief case the server is back before the agent has noticed that its connection is dead.
	for name, noticed := range map[string]bool{"briefly": false, "until noticed": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a := s.start()
			a.AwaitReady(t, true)
			s.proxy.Silence()
			s.leftovers(5)
			if noticed {
				a.AwaitLine(t, "cannot read the cluster")
				expect(t, "ready", a.Ready(t), false)
			}
			s.proxy.Up(t)
			s.expectSweepingWithin(20 * time.Second)
			s.verify()
		})
	}
}

// A resumed watch would say Ready until it had caught up, and deletes would slip out meanwhile.
func TestNodeThatWentDownUnseenIsNotSwept(t *testing.T) {
	s := newScene(t)
	a, release := s.midSweep()
	time.Sleep(1100 * time.Millisecond) // Only a watch that lasted a second is resumed.
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case r.URL.Path != "/api/v1/nodes":
			server.ServeHTTP(w, r)
		case cluster.IsWatch(r): // It opens, and lags.
			w.Header().Set("Content-Type", "application/json")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			refuse(w, http.StatusServiceUnavailable)
		}
	})
	reads := len(s.proxy.Seen(http.MethodGet))
	s.proxy.EndWatches()
	s.await("the agent to come back", func() bool { return len(s.proxy.Seen(http.MethodGet)) >= reads+2 })
	s.setReady(false)
	release()
	s.expectNoDeletes(2 * time.Second)

	s.proxy.Intercept(nil)
	a.AwaitMetric(t, "nodesweep_pods_waiting", 22)
	s.setReady(true)
	s.verify()
}

func TestHonoursRetryAfter(t *testing.T) {
	s := newScene(t)
	s.leftovers(20)
	s.setConfig("{settleTime: 0s, concurrency: 1}")
	var listed atomic.Bool
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete && s.deletes() == 1 || r.URL.Path == "/api/v1/pods" && !listed.Swap(true) {
			w.Header().Set("Retry-After", "3")
			refuse(w, http.StatusTooManyRequests)
			return
		}
		server.ServeHTTP(w, r)
	})
	a := s.start()
	a.AwaitMetric(t, `nodesweep_delete_failures_total{reason="throttled"}`, 1)
	s.verify()

	var lists []cluster.Seen
	for _, r := range s.proxy.Seen(http.MethodGet) {
		if r.URL.Path == "/api/v1/pods" {
			lists = append(lists, r)
		}
	}
	for _, requests := range [][]cluster.Seen{lists, s.proxy.Seen(http.MethodDelete)} {
		if gap := requests[1].At.Sub(requests[0].At); gap < 3*time.Second {
			t.Errorf("the next %s came after %s, want 3s or more", requests[0].Method, gap)
		}
	}
	expect(t, "deletes", s.deletes(), 21)
}

func TestServerErrorsAreNotHammered(t *testing.T) {
	s := newScene(t)
	s.leftovers(40)
	s.onDelete(func(_ int, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, http.StatusInternalServerError)
	})
	s.start()
	s.await("three attempts on each pod", func() bool { return s.deletes() >= 120 })
	s.proxy.Intercept(nil)
	s.expectBackoff("left0-0000")
	s.expectSweepingWithin(backoffCap)
	s.verify()
}

func TestErrorInsideAWatchIsReportedAndObeyed(t *testing.T) {
	t.Parallel()
	for reason, code := range map[string]int{"server_error": 500, "throttled": 429} {
		t.Run(reason, func(t *testing.T) {
			s := newScene(t)
			var failed atomic.Pointer[time.Time]
			s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if cluster.IsWatch(r) && r.URL.Path == "/api/v1/pods" && failed.CompareAndSwap(nil, new(time.Now())) {
					failInStream(w, fmt.Sprintf(`"code":%d,"message":"injected","details":{"retryAfterSeconds":4}`, code))
					return
				}
				server.ServeHTTP(w, r)
			})
			a := s.start()
			line := a.AwaitLine(t, "cannot read the cluster")
			expect(t, "reason", line.Text("reason"), reason)
			expect(t, "error", line.Text("error"), "injected")
			s.leftovers(1)
			s.verify()
			for _, r := range s.proxy.Seen(http.MethodGet) {
				if gap := r.At.Sub(*failed.Load()); r.URL.Path == "/api/v1/pods" && gap > 0 && gap < 4*time.Second {
					t.Errorf("the next request came after %s, want 4s or more", gap)
				}
			}
		})
	}
}

func TestWatchCut(t *testing.T) {
	s := newScene(t)
	a := s.start()
	for _, stop := range []func(){s.proxy.CutWatches, s.proxy.EndWatches, s.proxy.CutWatches} {
		a.AwaitReady(t, true)
		stop()
		s.awaitGone(s.leftovers(3)...)
	}
	s.verify()
}

func TestWatchExpired(t *testing.T) {
	s := newScene(t)
	var watches atomic.Int64
	created := make(chan struct{})
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if cluster.IsWatch(r) && r.URL.Path == "/api/v1/pods" && watches.Add(1) == 1 {
			<-created
			expire(w)
			return
		}
		server.ServeHTTP(w, r)
	})
	a := s.start("--log-level", "debug")
	s.await("the watch", func() bool { return watches.Load() == 1 })
	s.leftovers(5) // Only a new list can show these.
	close(created)
	a.AwaitLine(t, "sweep finished")
	s.verify()
	expect(t, "watches", watches.Load(), 2)
}

func TestReplyLostAfterDeleteTookEffect(t *testing.T) {
	s := newScene(t)
	s.leftovers(5)
	s.onDelete(func(_ int, _ http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
	a := s.start()
	s.await("each failure", func() bool { return len(a.Log().Lines(t, "delete failed")) >= 5 })
	s.verify()
	expect(t, "deletes claimed without confirmation", len(a.Log().Lines(t, "swept pod")), 0)
	expect(t, "the cause in a failure", a.AwaitLine(t, "delete failed").Text("cause"), "shutdown")
}

// One 404 is a load balancer's. The other is what NodeRestriction answers while its cache is cold.
func TestA404ForAPodThatExistsIsNotTakenForDone(t *testing.T) {
	s := newScene(t)
	s.leftovers(2)
	s.onDelete(func(n int, w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch n {
		case 1:
			http.NotFound(w, r)
		case 2:
			refuse(w, http.StatusNotFound)
		default:
			server.ServeHTTP(w, r)
		}
	})
	s.start()
	s.verify()
}

func TestWatchesThatEndAtOnceAreReported(t *testing.T) {
	s := newScene(t)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if !cluster.IsWatch(r) {
			w.Header().Del("Content-Type")
			server.ServeHTTP(w, r)
		}
	})
	a := s.start()
	expectText(t, a.AwaitLine(t, "cannot read the cluster").Text("error"), "ends as soon as it opens")
	s.proxy.Intercept(nil)
	s.leftovers(1)
	s.verify()
}
