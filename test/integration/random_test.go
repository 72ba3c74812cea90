package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/test/cluster"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the random run")
	duration = flag.Duration("duration", 40*time.Second, "length of the random run")
)

// TestRandomFaults mixes faults with pods that are created, ended and re-created under the same name.
// The seed fixes the order of the steps; how they interleave with the agent is up to the machine.
func TestRandomFaults(t *testing.T) {
	s := sceneOn(t, shared)
	r := &randomRun{scene: s, random: rand.New(rand.NewPCG(*seed, 0)), pods: map[string]*corev1.Pod{}, counts: map[string]int{}}
	r.grant = s.ownAccount()
	r.grant()
	r.agent = s.start()
	faults := r.faults()
	for end := time.Now().Add(*duration); time.Now().Before(end); {
		// Each fault in turn, in a random order, so that a short run misses none.
		r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			r.counts["fault: "+f.name]++
			mend := f.begin()
			r.churn(10 + r.random.IntN(30))
			mend()
			// Without this the agent would spend most of the run reconnecting, and race with nothing.
			r.agent.AwaitReady(t, true)
			r.churn(10 + r.random.IntN(30))
		}
	}

	s.await("every leftover to go", func() bool {
		return !slices.ContainsFunc(s.c.Pods(t, s.name), func(p corev1.Pod) bool {
			return strings.HasPrefix(p.Name, "slot-") && cluster.Terminated(&p) && p.DeletionTimestamp == nil &&
				cluster.OwnerKind(&p) == "StatefulSet" && len(p.Annotations) == 0
		})
	})
	s.await("the goroutines to return to their idle count", func() bool { return r.agent.Metric(t, "go_goroutines") <= idleGoroutines })
	expect(t, "exit status", r.agent.Stop(syscall.SIGTERM), 0)
	expect(t, "pods that must stay", s.present(s.stay...), len(s.stay))
	deletions := s.deletions()
	cluster.Judge(t, deletions, s.log())
	r.judgeReadiness(deletions)

	for _, request := range s.c.Audit.Requests(t, s.name) {
		if request.Verb == "delete" && strings.HasPrefix(request.UserAgent, "nodesweep/") {
			r.counts[fmt.Sprint("DELETE answered ", request.ResponseStatus.Code)]++
		}
	}
	t.Logf("seed %d, %s: %v; %d log lines", *seed, *duration, r.counts, len(s.log().Lines(t, "")))
	if len(deletions) == 0 || r.counts["DELETE answered 409"] == 0 {
		t.Error("the run deleted nothing or raced with nothing, so it proves nothing")
	}
}

type randomRun struct {
	*scene
	random *rand.Rand
	agent  *cluster.Agent
	grant  func()
	pods   map[string]*corev1.Pod
	counts map[string]int
}

type fault struct {
	name  string
	begin func() (mend func())
}

func (r *randomRun) faults() []fault {
	up := func() { r.proxy.Up(r) }
	ready := func() { r.setReady(true) }
	intercept := func(i cluster.Interceptor) func() func() {
		return func() func() {
			r.proxy.Intercept(i)
			return func() { r.proxy.Intercept(nil) }
		}
	}
	restart := func(signal syscall.Signal, status int) func() func() {
		return func() func() {
			expect(r.T, "exit status", r.agent.Stop(signal), status)
			return func() { r.agent = r.start() }
		}
	}
	// The pause makes the outage long enough for judgeReadiness to look at.
	outage := func(begin func()) func() func() {
		return func() func() { begin(); time.Sleep(notice); return ready }
	}
	slowly := intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		time.Sleep(300 * time.Millisecond)
		server.ServeHTTP(w, req)
	})
	return []fault{
		{"slow server", slowly},
		{"slow server", slowly},
		{"server away", func() func() { r.proxy.Down(); return up }},
		{"packets dropped", func() func() { r.proxy.Silence(); return func() { up(); r.agent.AwaitReady(r, false) } }},
		{"watch cut", func() func() { r.proxy.CutWatches(); return func() {} }},
		{"410", func() func() {
			defer r.proxy.CutWatches()
			return intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
				if cluster.IsWatch(req) {
					expire(w)
					return
				}
				server.ServeHTTP(w, req)
			})()
		}},
		{"401", intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, http.StatusUnauthorized) })},
		{"429", intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "1")
			refuse(w, http.StatusTooManyRequests)
		})},
		{"500", intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			refuse(w, http.StatusInternalServerError)
		})},
		{"replies lost", intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
			if req.Method == http.MethodDelete {
				server.ServeHTTP(httptest.NewRecorder(), req)
				panic(http.ErrAbortHandler)
			}
			server.ServeHTTP(w, req)
		})},
		{"permissions removed", func() func() { r.c.Kubectl(r, "delete", "clusterrolebinding", r.name); return r.grant }},
		{"node not ready", outage(func() { r.setReady(false) })},
		{"node deleted", outage(func() { r.setReady(false); r.c.Kubectl(r, "delete", "node", r.name) })},
		{"second agent", func() func() { second := r.start(); return func() { second.Stop(syscall.SIGTERM) } }},
		{"SIGTERM", restart(syscall.SIGTERM, 0)},
		{"SIGKILL", restart(syscall.SIGKILL, -1)},
	}
}

// churn works on few names, so that a pod is often replaced or protected just after it ends.
func (r *randomRun) churn(steps int) {
	for range steps {
		name, roll := fmt.Sprint("slot-", r.random.IntN(6)), r.random.IntN(10)
		switch pod := r.pods[name]; {
		case pod != nil && !cluster.Terminated(pod):
			r.counts["pods ended"]++
			r.c.End(r, pod, cluster.ShutDown)
			cluster.ShutDown(pod)
		case pod != nil && roll < 2:
			r.counts["pods opted out"]++
			_, _ = r.c.Admin.CoreV1().Pods(r.name).Patch(r.Context(), name, types.MergePatchType, // It may be gone already.
				[]byte(`{"metadata":{"annotations":{"nodesweep/keep":"true"}}}`), metav1.PatchOptions{})
		default:
			r.counts["pods created"]++
			owner := map[int]cluster.Shape{8: cluster.Ownerless, 9: cluster.OwnedBy("batch/v1", "Job", "backup")}[roll]
			if owner == nil {
				owner = cluster.OwnedBy("apps/v1", "StatefulSet", "db")
			}
			r.pods[name] = r.pod(name, owner)
			r.c.Remove(r, r.pods[name])
			r.c.Create(r, r.pods[name])
		}
	}
}

// notice is how long news of the node, and a delete that is already on its way, may take.
const notice = 1500 * time.Millisecond

func (r *randomRun) judgeReadiness(deletions []cluster.Deletion) {
	var downSince time.Time
	for _, request := range r.c.Audit.Requests(r, "/nodes/"+r.name+"/status") {
		var node corev1.Node
		cluster.Check(r, json.Unmarshal(request.ResponseObject, &node))
		if node.Status.Conditions[0].Status != corev1.ConditionTrue {
			downSince = request.Answered
			continue
		}
		for _, d := range deletions {
			if !downSince.IsZero() && d.Received.After(downSince.Add(notice)) && d.Received.Before(request.Received) {
				r.Errorf("%s was deleted %s after its node went down", d.Pod.Name, d.Received.Sub(downSince))
			}
		}
		downSince = time.Time{}
	}
}
