package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// curse makes pods that always draw a 500. A healthy pod whose name ends in -0000 draws one too, the first time.
func (s *scene) curse(n int) {
	s.keep(cluster.Numbered(n, s.name, "cursed", s.name, cluster.ShutDown)...)
	s.proxy.Intercept(s.failOnce("left0-0000", func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "cursed") {
			refuse(w, http.StatusInternalServerError)
			return
		}
		server.ServeHTTP(w, r)
	}))
}

func (s *scene) failOnce(name string, otherwise cluster.Interceptor) cluster.Interceptor {
	var failed atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, name) && !failed.Swap(true):
			refuse(w, http.StatusInternalServerError)
		case otherwise != nil:
			otherwise(w, r, server)
		default:
			server.ServeHTTP(w, r)
		}
	}
}

func TestPodsThatAlwaysDrawAnErrorHoldUpNoOther(t *testing.T) {
	s := newScene(t)
	s.curse(200)
	a := s.start()
	s.await("an attempt on each pod", func() bool { return s.deletes() >= 200 })
	s.leftovers(1)
	s.expectSweepingWithin(10 * time.Second)
	expect(t, "failed", a.AwaitLine(t, "sweep finished")["failed"], 200.0)
	expect(t, "pods that must stay", s.present(s.stay...), len(s.stay))
}

func TestPodsThatAlwaysDrawAnErrorKeepTheirBackoff(t *testing.T) {
	s := newScene(t)
	s.curse(20)
	started := time.Now()
	s.start()
	for range 30 {
		s.awaitGone(s.leftovers(1)...)
		time.Sleep(400 * time.Millisecond)
	}
	took := time.Since(started)
	most := 0
	for at, wait := time.Duration(0), time.Second; at <= took; at, wait = at+wait, min(2*wait, backoffCap) {
		most += 20
	}
	if n := len(s.deletesOf("cursed")); n > most {
		t.Errorf("%d deletes of 20 pods in %s, want at most %d", n, took, most)
	}
}

func TestPodThatKeepsChangingBacksOff(t *testing.T) {
	s := newScene(t)
	pod := s.leftovers(1)[0]
	s.onDelete(func(n int, w http.ResponseWriter, r *http.Request, server http.Handler) {
		if n <= 3 {
			s.patch(pod, fmt.Sprintf(`{"metadata":{"labels":{"round":"%d"}}}`, n))
		}
		server.ServeHTTP(w, r)
	})
	s.start()
	s.verify()
	expect(t, "deletes", s.deletes(), 4)
	s.expectBackoff(pod.Name)
}

func TestFailedCountsPodsAndNotAttempts(t *testing.T) {
	s := newScene(t)
	s.leftovers(3)
	s.proxy.Intercept(s.failOnce("-0001", nil))
	agent := s.start().AwaitLine(t, "sweep finished")
	s.verify()
	s.leftovers(3)
	pass := cluster.Log(s.operate(s.failOnce("-0001", nil), "sweep", "--node", s.name).Stderr).Lines(t, "sweep finished")[0]
	for _, line := range []cluster.Line{agent, pass} {
		expect(t, "swept and failed", fmt.Sprint(line["swept"], line["failed"]), "3 0")
	}
}

// To the client, a webhook that hangs for longer than it waits is a request with no answer.
func TestSweepGetsPastPodsThatHang(t *testing.T) {
	s := newScene(t)
	s.keep(cluster.Numbered(10, s.name, "hung", s.name, cluster.ShutDown)...)
	s.leftovers(200)
	r := s.operate(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "hung") {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return
		}
		server.ServeHTTP(w, r)
	}, "sweep", "--node", s.name)
	expect(t, "exit status", r.Status, 1)
	expectText(t, r.Stdout, "Swept 200 pods", "10 failed")
}

// The benchmark measures the memory.
func TestLargePodsAllGo(t *testing.T) {
	t.Parallel()
	heavy := func(p *corev1.Pod) {
		p.Status.Reason = "Terminated"
		p.OwnerReferences[0].Name = p.Name + strings.Repeat("x", 600<<10)
	}
	c := cluster.Start(t) // Its audit log is large.
	c.Install(t, "")
	s := sceneOn(t, c)
	s.leftovers(24, heavy)
	expectText(t, s.operate(nil, "sweep", "--node", s.name).Stdout, "Swept 24 pods", "0 failed, 0 already gone, 0 waiting, 5 kept")

	s.proxy.Intercept(nil)
	s.leftovers(24, heavy)
	s.setReady(false)
	s.start().AwaitMetric(t, "nodesweep_pods_waiting", 24)
	s.setReady(true)
	s.awaitGone(s.doomed...)
	expect(t, "deletes, at one a pod", s.deletes(), 48)
}

func TestWiderPolicyReachesPodsThatWereKept(t *testing.T) {
	s := newScene(t)
	s.setConfig("{settleTime: 0s, selector: app=other}")
	s.leftovers(3)
	s.start().AwaitReady(t, true)
	s.setConfig("settleTime: 0s")
	s.verify()
}
