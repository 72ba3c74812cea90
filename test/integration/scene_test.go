package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// idleGoroutines is a little more than an idle agent has while it answers a scrape.
const idleGoroutines = 32

// backoffCap is the longest wait between two attempts on one pod.
const backoffCap = 30 * time.Second

var scenes atomic.Int64

// scene is a Ready node with one of every pod that must stay, and a proxy in front of the server.
type scene struct {
	*testing.T
	c            *cluster.Cluster
	name         string // of the node and of the namespace
	proxy        *cluster.Proxy
	id           cluster.Identity
	config       string
	agents       []*cluster.Agent
	stay, doomed []*corev1.Pod
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	return sceneOn(t, shared)
}

func sceneOn(t *testing.T, c *cluster.Cluster) *scene {
	s := bareScene(t, c)
	s.id = c.AgentIdentity(t, s.name)
	s.keep(s.pod("elsewhere", cluster.ShutDown, func(p *corev1.Pod) { p.Spec.NodeName += "-other" }))
	c.SetNode(t, s.name+"-other", cluster.LongReady())
	return s
}

func bareScene(t *testing.T, c *cluster.Cluster) *scene {
	s := &scene{T: t, c: c, name: fmt.Sprintf("scene-%03d", scenes.Add(1)), proxy: c.NewProxy(t)}
	s.config = cluster.WriteFile(t, "config.yaml", "settleTime: 0s\n")
	c.CreateNamespace(t, s.name)
	c.SetNode(t, s.name, cluster.LongReady())
	s.keep(
		s.pod("running", func(p *corev1.Pod) { p.Status.Reason = "Terminated" }),
		s.pod("job", cluster.ShutDown, cluster.OwnedBy("batch/v1", "Job", "backup")),
		s.pod("ownerless", cluster.ShutDown, cluster.Ownerless),
		s.pod("operator", cluster.ShutDown, cluster.OwnedBy("apps.example.test/v1", "StatefulSet", "db")),
		s.pod("opted-out", cluster.ShutDown, cluster.Annotated("nodesweep/keep", "true")),
		s.pod("mirror", cluster.ShutDown, cluster.Annotated(corev1.MirrorPodAnnotationKey, "x")),
	)
	return s
}

func (s *scene) pod(name string, shapes ...cluster.Shape) *corev1.Pod {
	return cluster.Pod(s.name, name, s.name, shapes...)
}

// keep creates pods that must be there at the end.
func (s *scene) keep(pods ...*corev1.Pod) {
	s.c.Create(s, pods...)
	s.stay = append(s.stay, pods...)
}

// leftovers creates pods that must be gone at the end.
func (s *scene) leftovers(n int, shapes ...cluster.Shape) []*corev1.Pod {
	pods := cluster.Numbered(n, s.name, fmt.Sprint("left", len(s.doomed)), s.name, append([]cluster.Shape{cluster.ShutDown}, shapes...)...)
	s.c.Create(s, pods...)
	s.doomed = append(s.doomed, pods...)
	return pods
}

func (s *scene) start(args ...string) *cluster.Agent {
	s.Helper()
	a := s.c.StartAgent(s, binary, s.id, s.proxy.Endpoint, append([]string{"--config", s.config}, args...)...)
	s.agents = append(s.agents, a)
	s.Cleanup(func() {
		if log := a.Log(); s.Failed() {
			s.Logf("the end of the agent's log:\n%s", log[max(0, len(log)-5000):])
		}
	})
	return a
}

// awaitFirstNotes comes before any change that the history must see. An agent is ready, and sweeps, a moment before it takes them.
func awaitFirstNotes(t cluster.T, a *cluster.Agent) {
	t.Helper()
	a.AwaitLine(t, "node booted")
}

func (s *scene) setConfig(content string) {
	next := filepath.Join(filepath.Dir(s.config), "next")
	cluster.Check(s, os.WriteFile(next, []byte(content), 0o600))
	cluster.Check(s, os.Rename(next, s.config))
}

func (s *scene) setReady(ready bool) {
	s.c.SetNode(s, s.name, cluster.NodeState{Ready: ready, Since: time.Now(), BootID: "boot-1"})
}

// present counts those of the pods that still exist, by UID.
func (s *scene) present(pods ...*corev1.Pod) (n int) {
	for _, have := range s.c.Pods(s, s.name) {
		// A delete that is cut off half way leaves a marked pod, which a kubelet would finish.
		if have.DeletionTimestamp == nil && slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return p.UID == have.UID }) {
			n++
		}
	}
	return n
}

func (s *scene) await(what string, done func() bool) {
	s.Helper()
	cluster.Await(s, time.Minute, what, done)
}

func (s *scene) awaitGone(pods ...*corev1.Pod) {
	s.Helper()
	s.await("the leftovers to go", func() bool { return s.present(pods...) == 0 })
}

func (s *scene) deletes() int { return len(s.proxy.Seen(http.MethodDelete)) }

// expectNoDeletes gives the agent the time to make a mistake. An absence has no condition to wait on.
func (s *scene) expectNoDeletes(during time.Duration) {
	s.Helper()
	before := s.deletes()
	time.Sleep(during)
	if n := s.deletes() - before; n > 0 {
		s.Fatalf("%d deletes were sent", n)
	}
}

// expectSweepingWithin holds the agent to its promise of recovery, from now. The server must have
// carried the delete out, and the time is the server's own, so a slow test does not count against the agent.
func (s *scene) expectSweepingWithin(limit time.Duration) {
	s.Helper()
	from := time.Now()
	var after []cluster.Deletion
	s.await("a delete that succeeds", func() bool {
		time.Sleep(200 * time.Millisecond) // The audit log is long.
		after = slices.DeleteFunc(s.deletions(), func(d cluster.Deletion) bool { return d.Received.Before(from) })
		return len(after) > 0
	})
	if took := after[0].Received.Sub(from); took > limit {
		s.Errorf("sweeping again after %s, want at most %s", took, limit)
	} else {
		s.Logf("sweeping again after %s", took.Round(time.Millisecond))
	}
}

// deletesOf returns the requests to delete pods whose names contain the text.
func (s *scene) deletesOf(text string) []cluster.Seen {
	return slices.DeleteFunc(s.proxy.Seen(http.MethodDelete), func(r cluster.Seen) bool { return !strings.Contains(path.Base(r.URL.Path), text) })
}

// expectBackoff fails if a pod's deletes came closer together than 1, 2, 4... seconds. Load only widens the gaps.
func (s *scene) expectBackoff(name string) {
	s.Helper()
	sent := s.deletesOf(name)
	// Connecting queues every pod, whatever its backoff. A pod that is due at the first list can have been tried once by then,
	// and its first retry keeps its time.
	if len(sent) > 1 && sent[1].At.Sub(sent[0].At) < time.Second {
		sent = slices.Delete(sent, 1, 2)
	}
	for i := 1; i < len(sent); i++ {
		if gap, want := sent[i].At.Sub(sent[i-1].At), time.Second<<(i-1); gap < want {
			s.Fatalf("attempt %d on %s came after %s, want %s or more", i+1, name, gap, want)
		}
	}
}

// log has the whole lines of every agent. One that was killed may have left its last line torn.
func (s *scene) log() (log cluster.Log) {
	for _, a := range s.agents {
		text := a.Log()
		log += text[:strings.LastIndexByte(string(text), '\n')+1]
	}
	return log
}

func (s *scene) deletions() []cluster.Deletion { return s.c.Audit.Deletions(s, s.name) }

// verify is what must hold after anything at all. The last agent must be the one that was started, still alive.
func (s *scene) verify() {
	s.Helper()
	s.awaitGone(s.doomed...)
	a := s.agents[len(s.agents)-1]
	a.AwaitReady(s, true)
	if ok, _ := a.Get(s, "/healthz"); !ok {
		s.Error("the agent fails liveness")
	}
	s.await("the goroutines to return to their idle count", func() bool { return a.Metric(s, "go_goroutines") <= idleGoroutines })
	if status := a.Stop(syscall.SIGTERM); status != 0 {
		s.Errorf("exit status %d, want 0", status)
	}

	if n := s.present(s.stay...); n != len(s.stay) {
		s.Errorf("%d of the %d pods that must stay are left", n, len(s.stay))
	}
	cluster.Judge(s, s.deletions(), s.log())
	for _, pod := range s.doomed {
		if !strings.Contains(string(s.log()), string(pod.UID)) {
			s.Errorf("%s is gone, and not in the log", pod.Name)
		}
	}
	// A record that led to no delete is taken back, which makes two lines. An agent gives a pod three such records at most.
	takenBack := len(s.log().Lines(s, "pod not deleted"))
	if limit := 3 * (len(s.doomed) + len(s.stay)) * len(s.agents); takenBack > limit {
		s.Errorf("%d records were taken back, want at most %d", takenBack, limit)
	}
	if n, limit := len(s.log().Lines(s, ""))-2*takenBack, 5*len(s.doomed)+40*len(s.agents); n > limit {
		s.Errorf("%d log lines, want at most %d", n, limit)
	}
}

// onDelete intercepts deletes only. n counts them from 1.
func (s *scene) onDelete(f func(n int, w http.ResponseWriter, r *http.Request, server http.Handler)) {
	var n atomic.Int64
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete {
			f(int(n.Add(1)), w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
}

// holdDeletes lets some deletes through, and holds the rest until release is called.
func (s *scene) holdDeletes(after int) (release func()) {
	gate := make(chan struct{})
	s.onDelete(func(n int, w http.ResponseWriter, r *http.Request, server http.Handler) {
		if n > after {
			select {
			case <-gate:
			case <-r.Context().Done():
				return
			}
		}
		server.ServeHTTP(w, r)
	})
	return sync.OnceFunc(func() { close(gate) })
}

// midSweep starts an agent on 40 leftovers, and returns when 10 are gone and 8 deletes are held in flight.
func (s *scene) midSweep() (a *cluster.Agent, release func()) {
	s.leftovers(40)
	release = s.holdDeletes(10)
	a = s.start()
	s.await("8 deletes in flight", func() bool { return s.deletes() == 18 })
	return a, release
}

func (s *scene) patch(pod *corev1.Pod, patch string) {
	_, err := s.c.Admin.CoreV1().Pods(s.name).Patch(s.Context(), pod.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	cluster.Check(s, err)
}

func (s *scene) events() []corev1.Event {
	list, err := s.c.Admin.CoreV1().Events("").List(s.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + s.name})
	cluster.Check(s, err)
	return list.Items
}

// refuse answers as the server does.
func refuse(w http.ResponseWriter, code int32) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Message: "injected",
	})
}

// expire answers a watch as the server does when its resourceVersion is too old. The server itself
// cannot be made to: whether it still holds an old version depends on how busy it has been.
func expire(w http.ResponseWriter) { failInStream(w, `"reason":"Expired","code":410`) }

// failInStream opens a watch, and sends an error as its first event.
func failInStream(w http.ResponseWriter, status string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure",%s}}`+"\n", status)
}

func expect[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectText(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
