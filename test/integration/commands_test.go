package integration

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// operate runs a command through the proxy, as an operator with every right.
func (s *scene) operate(intercept cluster.Interceptor, args ...string) cluster.Result {
	admin := s.c.ProxyAsAdmin(s)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if intercept == nil {
			admin.ServeHTTP(w, r)
		} else {
			intercept(w, r, admin)
		}
	})
	kubeconfig, _ := s.proxy.Kubeconfig(s, "operator")
	return cluster.Try(s, s.c.Command(s, binary, append(args, "--kubeconfig", kubeconfig)...))
}

// beforeFirstDelete runs f on the proxy's goroutine, between a verdict and its delete.
func (s *scene) beforeFirstDelete(f func()) cluster.Interceptor {
	once := sync.OnceFunc(f)
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete {
			once()
		}
		server.ServeHTTP(w, r)
	}
}

func TestPlanOnlyReadsAndAgreesWithItsSnapshot(t *testing.T) {
	s := newScene(t)
	s.leftovers(3)
	s.leftovers(1, cluster.Exited(1))
	args := []string{"plan", "--node", s.name, "--all", "-o", "json", "--now", time.Now().Add(time.Minute).Format(time.RFC3339)}
	live := s.operate(nil, args...)
	var plan struct{ Summary struct{ Delete, Wait int } }
	cluster.Check(t, json.Unmarshal([]byte(live.Stdout), &plan))
	expect(t, "to delete", plan.Summary.Delete, 3)
	expect(t, "waiting", plan.Summary.Wait, 1)
	expect(t, "requests that are not reads", len(s.proxy.Seen(""))-len(s.proxy.Seen(http.MethodGet)), 0)

	for _, format := range []string{"json", "yaml"} {
		saved := s.c.Kubectl(t, "get", "pods", "-A", "--field-selector", "spec.nodeName="+s.name, "--show-managed-fields", "-o", format) +
			map[string]string{"yaml": "---\n"}[format] + s.c.Kubectl(t, "get", "node", s.name, "-o", format)
		expect(t, format, s.operate(nil, append(args, "--from-file", cluster.WriteFile(t, "saved", saved))...), live)
	}
}

func TestMissingNodeIsNotReadyInALiveCluster(t *testing.T) {
	s := newScene(t)
	s.leftovers(2)
	s.c.Kubectl(t, "delete", "node", s.name)
	expectText(t, s.operate(nil, "plan", "--node", s.name).Stdout, "node-not-ready", "0 to delete, 2 waiting")
	expectText(t, s.operate(nil, "sweep", "--node", s.name).Stdout, "Swept 0 pods", "2 waiting")
	for _, command := range []string{"plan", "sweep", "doctor"} {
		r := s.operate(nil, command, "--node", "mistyped")
		expect(t, command+" exit status", r.Status, 2)
		expectText(t, r.Stderr, "no such node")
	}
}

func TestSweepOfTheCluster(t *testing.T) {
	s := bareScene(t, cluster.Start(t))
	s.leftovers(260)
	on := func(node string) cluster.Shape { return func(p *corev1.Pod) { p.Spec.NodeName = node } }
	s.c.SetNode(t, "up", cluster.LongReady())
	s.c.SetNode(t, "down", cluster.NodeState{})
	s.leftovers(2, on("up"))
	s.keep(s.pod("on-down", cluster.ShutDown, on("down")), s.pod("on-missing", cluster.ShutDown, on("missing")))

	dry := s.operate(nil, "sweep", "--all-nodes", "--dry-run")
	expect(t, "summary", dry.Stdout, "Dry run: would sweep 262 pods; 2 waiting, 5 kept.\n")
	expect(t, "records", len(cluster.Log(dry.Stderr).Lines(t, "would sweep pod")), 262)
	expect(t, "requests: three for the install, the nodes and two pages", len(s.proxy.Seen("")), 6)

	r := s.operate(nil, "sweep", "--all-nodes")
	expect(t, "exit status", r.Status, 0)
	expectText(t, r.Stdout, "Swept 262 pods", "0 failed, 0 already gone, 2 waiting, 5 kept.")
	expect(t, "records", len(cluster.Log(r.Stderr).Lines(t, "swept pod")), 262)
	expect(t, "progress off a terminal", strings.ContainsAny(r.Stdout+r.Stderr, "\r\x1b"), false)
	expect(t, "deletes", s.deletes(), 262)
	expect(t, "leftovers", s.present(s.doomed...), 0)
	expect(t, "pods that must stay", s.present(s.stay...), len(s.stay))
}

func TestSweepDecidesAgainOnPodsThatChanged(t *testing.T) {
	s := newScene(t)
	pods := s.leftovers(3)
	r := s.operate(s.beforeFirstDelete(func() {
		s.patch(pods[0], `{"metadata":{"annotations":{"nodesweep/keep":"yes"}}}`)
		s.patch(pods[1], `{"metadata":{"labels":{"touched":"yes"}}}`)
		s.c.Remove(t, pods[2])
		s.keep(s.pod(pods[2].Name))
	}), "sweep", "--node", s.name)
	expect(t, "exit status", r.Status, 0)
	expectText(t, r.Stdout, "Swept 1 pod ", "1 already gone")
	expect(t, "pods that must stay", s.present(append(s.stay, pods[0])...), len(s.stay)+1)
}

func TestSweepStopsWhenNodeGoesDown(t *testing.T) {
	s := newScene(t)
	s.leftovers(20)
	r := s.operate(s.beforeFirstDelete(func() {
		s.setReady(false)
		time.Sleep(time.Second)
	}), "sweep", "--node", s.name)
	expectText(t, r.Stdout, "Swept 8 pods", "12 waiting")
}

func TestSweepRidesOutPassingFaults(t *testing.T) {
	s := newScene(t)
	s.leftovers(4)
	s.setConfig("concurrency: 1")
	r := s.operate(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch n := s.deletes(); {
		case r.Method != http.MethodDelete || n > 4:
			server.ServeHTTP(w, r)
		case n == 1:
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case n == 2:
			w.Header().Set("Retry-After", "2")
			refuse(w, http.StatusTooManyRequests)
		case n == 3:
			refuse(w, http.StatusInternalServerError)
		default:
			refuse(w, http.StatusNotFound) // of a pod that exists
		}
	}, "sweep", "--node", s.name, "--config", s.config)
	expect(t, "exit status", r.Status, 0)
	expectText(t, r.Stdout, "Swept 3 pods", "0 failed, 1 already gone")
	deletes := s.proxy.Seen(http.MethodDelete)
	expect(t, "waited for Retry-After", deletes[2].At.Sub(deletes[1].At) >= 2*time.Second, true)
}

func TestSweepExitsOneIfADeleteFailed(t *testing.T) {
	s := newScene(t)
	s.protect()
	s.leftovers(3)
	r := s.operate(nil, "sweep", "--node", s.name)
	expect(t, "exit status", r.Status, 1)
	expectText(t, r.Stdout, "Swept 3 pods", "1 failed")
	expectText(t, r.Stderr, "under legal hold", "1 pod could not be deleted")
}

func TestCommandsExitOneWhenServerIsAway(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*cluster.Proxy){"refused": (*cluster.Proxy).Down, "silent": (*cluster.Proxy).Silence} {
		for _, command := range []string{"sweep", "plan", "doctor"} {
			t.Run(command+" "+name, func(t *testing.T) {
				s := newScene(t)
				fault(s.proxy)
				r := s.operate(nil, command, "--node", s.name)
				expect(t, "exit status", r.Status, 1)
				expectText(t, r.Stdout+r.Stderr, "check that the API server is up")
			})
		}
	}
	t.Run("sweep under way", func(t *testing.T) {
		s := newScene(t)
		s.leftovers(40)
		r := s.operate(s.beforeFirstDelete(s.proxy.Down), "sweep", "--node", s.name)
		expect(t, "exit status", r.Status, 1)
		expectText(t, r.Stderr, "the sweep did not finish")
	})
}
