package rolls

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodesweep/nodesweep/test/cluster"
)

const (
	stepEvery = 200 * time.Millisecond
	// failsFor is long enough for Kubernetes to give the node up, and for a slow drain to end meanwhile.
	failsFor = 32 * time.Second
	// The person at the terminal gives up once nothing has changed for so long: on a wait for a safe moment, and on anything else.
	patience, longPatience = 8 * time.Second, time.Minute
)

// talosctl returns when the node has booted, as the real one does.
const talosctl = `#!/bin/sh
echo "talosctl: reboot $3"
until [ -e "$(dirname "$0")/$3.booted" ]; do sleep 0.3; done
`

// roll is one seed's. One goroutine plays the kubelets, the operator and the person, and judges what its own watches bring.
type roll struct {
	*testing.T
	*plan
	c              *cluster.Cluster
	met            *tally
	namespace, dir string
	began          time.Time
	story          []string

	changes   [2]watch.Interface
	nodeNamed map[string]*corev1.Node
	pods      map[types.UID]*corev1.Pod
	kubelets  map[string]*kubelet
	// stirredAt is when a pod, a node or what the script waits for last changed.
	stirredAt time.Time

	reached map[string]int
	// lifted are the operators' budgets that are gone for a drain.
	lifted  map[*budget]bool
	script  *script
	ignored []string
}

// script is one run of it.
type script struct {
	process *os.Process
	lines   chan string
	status  int
	// said is what it has printed for the node that it is at, and waitsFor its last line of progress.
	said, waitsFor string
	// draining is the node that it has cordoned and not yet rebooted. forbidden is why that drain should not have begun, if it should not.
	draining, forbidden string
	interrupted         bool
}

func newRoll(t *testing.T, c *cluster.Cluster, seed uint64, met *tally) *roll {
	r := &roll{T: t, plan: newPlan(seed), c: c, met: met, namespace: fmt.Sprint("s", seed), dir: t.TempDir(), began: time.Now()}
	r.nodeNamed, r.pods, r.kubelets = map[string]*corev1.Node{}, map[types.UID]*corev1.Pod{}, map[string]*kubelet{}
	r.reached, r.lifted = map[string]int{}, map[*budget]bool{}
	cluster.Check(t, os.WriteFile(r.dir+"/talosctl", []byte(talosctl), 0o700))
	t.Cleanup(r.tearDown)

	var err error
	r.changes[0], err = c.Admin.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	cluster.Check(t, err)
	r.changes[1], err = c.Admin.CoreV1().Pods(r.namespace).Watch(t.Context(), metav1.ListOptions{})
	cluster.Check(t, err)
	for i, name := range r.nodes {
		r.kubelets[name] = r.register(name, i)
	}
	r.until("the nodes", func() bool { return len(r.nodeNamed) == len(r.kubelets) && r.everyNodeIsUp() })
	c.Apply(t, r.manifest(r.namespace))
	r.until("the workloads", func() bool { return r.haveStarted() && time.Since(r.stirredAt) > 2*time.Second })
	return r
}

func (r *roll) haveStarted() bool {
	wanted := 0
	for _, a := range r.apps {
		wanted += a.replicas
	}
	return r.count(func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning }) == wanted
}

// tearDown leaves the control plane empty for the next seed.
func (r *roll) tearDown() {
	if r.Failed() || *tell {
		r.Logf("%s%+v\n%s", r.manifest(r.namespace), r.failure, strings.Join(r.story, "\n"))
	}
	if r.script != nil {
		_ = syscall.Kill(-r.script.process.Pid, syscall.SIGKILL)
	}
	ctx := context.WithoutCancel(r.Context())
	all, now := metav1.ListOptions{}, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	admin, apps := r.c.Admin, r.c.Admin.AppsV1()
	for _, kind := range []interface {
		DeleteCollection(context.Context, metav1.DeleteOptions, metav1.ListOptions) error
	}{
		apps.Deployments(r.namespace), apps.ReplicaSets(r.namespace), apps.StatefulSets(r.namespace), apps.DaemonSets(r.namespace), admin.BatchV1().Jobs(r.namespace),
		admin.PolicyV1().PodDisruptionBudgets(r.namespace), admin.CoreV1().Nodes(), admin.CoreV1().Pods(r.namespace), admin.CoordinationV1().Leases(corev1.NamespaceNodeLease),
	} {
		cluster.Check(r, kind.DeleteCollection(ctx, now, all))
	}
	for _, name := range r.nodes {
		_ = admin.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(ctx, name, now) // Not every node has one.
	}
}

func (r *roll) tell(format string, args ...any) {
	r.story = append(r.story, fmt.Sprintf("%5.1f ", time.Since(r.began).Seconds())+fmt.Sprintf(format, args...))
}

// run starts the script again, with the flags that it printed, each time that it waits for good.
func (r *roll) run() {
	const mostRuns = 8
	r.reach(atStart, r.nodes[0])
	for runs := 1; ; runs++ {
		s := r.start()
		r.until("the script", func() bool { return s.lines == nil })
		r.script = nil
		ended := time.Now()
		r.until("the watches", func() bool { return time.Since(ended) > time.Second })
		r.judgeEnd(s)
		if !s.interrupted || r.Failed() {
			r.met.add(fmt.Sprintf("rolls in which the script was run %d times", runs))
			return
		}
		if runs == mostRuns {
			r.Fatal("its flags do not get it through")
		}
	}
}

func (r *roll) start() *script {
	left := slices.DeleteFunc(slices.Clone(r.nodes), func(name string) bool { return r.kubelets[name].boots > 0 })
	flags := ""
	for _, name := range r.ignored {
		flags += " --ignore " + name
	}
	cmd := r.c.Command(r, cluster.Root(r)+"/examples/rolling-reboot.sh", left...)
	path := strings.Join([]string{r.dir, filepath.Dir(binary), binaries, os.Getenv("PATH")}, string(os.PathListSeparator))
	cmd.Env = append(cmd.Env, "PATH="+path, "TMPDIR="+r.dir, "FOLLOW_FLAGS="+flags, "TIMEOUT=4m", "DRAIN_TIMEOUT=3m")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out, err := cmd.StdoutPipe()
	cluster.Check(r, err)
	cmd.Stderr = cmd.Stdout
	cluster.Check(r, cmd.Start())
	lines := make(chan string, 1000)
	s := &script{process: cmd.Process, lines: lines}
	go func() {
		defer close(lines)
		for text := bufio.NewScanner(out); text.Scan(); {
			lines <- text.Text()
		}
		_ = cmd.Wait()
		s.status = cmd.ProcessState.ExitCode()
	}()
	r.script, r.stirredAt = s, time.Now()
	return s
}

// until lets the cluster live.
func (r *roll) until(what string, done func() bool) {
	steps := time.NewTicker(stepEvery)
	defer steps.Stop()
	for deadline := time.After(10 * time.Minute); !done(); {
		var lines chan string
		if r.script != nil {
			lines = r.script.lines
		}
		select {
		case change := <-r.changes[0].ResultChan():
			r.see(change)
		case change := <-r.changes[1].ResultChan():
			r.see(change)
		case line, more := <-lines:
			if more {
				r.hear(line)
			} else {
				r.script.lines = nil
			}
		case <-steps.C:
			r.step(time.Now())
		case <-deadline:
			r.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (r *roll) see(change watch.Event) {
	r.stirredAt = time.Now()
	switch object := change.Object.(type) {
	case *corev1.Node:
		was := r.nodeNamed[object.Name]
		r.nodeNamed[object.Name] = object
		if was != nil && !was.Spec.Unschedulable && object.Spec.Unschedulable {
			r.beginDrain(object.Name)
		}
	case *corev1.Pod:
		was := r.pods[object.UID]
		r.pods[object.UID] = object
		if change.Type == watch.Deleted {
			delete(r.pods, object.UID)
		}
		if was != nil && !isEvicted(was) && isEvicted(object) {
			r.judgeEviction(object)
			r.reach(atEviction, object.Spec.NodeName)
		}
	default:
		r.Fatalf("a watch of the test's own has ended: %+v", change)
	}
}

func isEvicted(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "EvictionByEvictionAPI" })
}

func (r *roll) beginDrain(node string) {
	r.met.add("drains")
	r.script.draining, r.script.forbidden = node, r.whyNoDrain(node)
	r.reach(atCordon, node)
	for _, b := range r.budgets {
		if b.ofOperator && !r.lifted[b] {
			r.lifted[b] = true
			cluster.Check(r, r.c.Admin.PolicyV1().PodDisruptionBudgets(r.namespace).Delete(r.Context(), b.name, metav1.DeleteOptions{}))
		}
	}
}

func (r *roll) hear(line string) {
	r.tell("| %s", line)
	s := r.script
	s.said += line + "\n"
	if _, awaited, isProgress := strings.Cut(line, " waiting for "); isProgress && !s.interrupted {
		s.waitsFor, r.stirredAt = awaited, time.Now()
	}
	if node, isReboot := strings.CutPrefix(line, "talosctl: reboot "); isReboot {
		r.judgeReboot(node)
		s.said, s.waitsFor, s.draining, s.forbidden = "", "", "", ""
		r.kubelets[node].bootAt = time.Now().Add(offTime)
		r.reach(atReboot, node)
	}
}

// reach lets the plan's failure come, to any node but the one that the roll is at.
func (r *roll) reach(step, at string) {
	r.reached[step]++
	if step == atBoot {
		cluster.Check(r, os.WriteFile(r.dir+"/"+at+".booted", nil, 0o600))
	}
	f := r.failure
	victims := slices.DeleteFunc(slices.Clone(r.nodes), func(name string) bool { return name == at || f.onlyServer && !r.kubelets[name].hasServer })
	if step != f.step || r.reached[step] != f.nth || len(victims) == 0 {
		return
	}
	k := r.kubelets[victims[f.pick%len(victims)]]
	k.serverDiedAt = time.Now()
	what := "API servers"
	if !f.onlyServer {
		k.diedAt, what = time.Now(), "nodes"
	}
	r.tell("%s fails, of the %s", k.name, what)
	r.met.add(what + " that failed at " + step)
}

func (r *roll) step(now time.Time) {
	for _, k := range r.kubelets {
		if !k.serverDiedAt.IsZero() {
			r.stirredAt = now
		}
		if !k.serverDiedAt.IsZero() && now.Sub(k.serverDiedAt) > failsFor {
			k.diedAt, k.serverDiedAt, k.renewedAt = time.Time{}, time.Time{}, time.Time{}
			r.tell("%s works again", k.name)
		}
		if r.nodeNamed[k.name] != nil {
			k.step(now)
		}
	}
	isStopping := r.count(func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil }) > 0
	if s := r.script; s != nil && !s.interrupted && !isStopping && now.Sub(r.stirredAt) > s.patience() {
		r.giveUp(s)
	}
}

func (s *script) patience() time.Duration {
	passesByItself := strings.Contains(s.waitsFor, "only just restarted")
	if strings.HasPrefix(s.waitsFor, "a safe moment: ") && s.draining == "" && !passesByItself {
		return patience
	}
	return longPatience
}

// giveUp presses Ctrl-C, and notes the flags for the next run.
func (r *roll) giveUp(s *script) {
	r.tell("Ctrl-C")
	r.judgeWait(s)
	s.interrupted = true
	cluster.Check(r, syscall.Kill(-s.process.Pid, syscall.SIGINT))
	for _, flag := range strings.Split(s.waitsFor, "--ignore ")[1:] {
		r.ignored = append(r.ignored, strings.TrimSpace(flag))
	}
}

func (r *roll) everyNodeIsUp() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(r.nodeNamed)), func(n *corev1.Node) bool {
		isAbsent := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
		return isAbsent || n.Status.NodeInfo.BootID == ""
	})
}

func (r *roll) count(is func(*corev1.Pod) bool) (n int) {
	for _, p := range r.pods {
		if is(p) {
			n++
		}
	}
	return n
}
