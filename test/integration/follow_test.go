package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// following is a follow that has noted the state before the reboot, and started its command.
type following struct {
	process *os.Process
	done    chan cluster.Result
}

func (s *scene) follow(script string, args ...string) following {
	admin, started := s.c.ProxyAsAdmin(s), s.TempDir()+"/started"
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { admin.ServeHTTP(w, r) })
	kubeconfig, _ := s.proxy.Kubeconfig(s, "operator")
	cmd := s.c.Command(s, binary, append(append([]string{"follow", s.name, "--kubeconfig", kubeconfig, "--timeout", "2m"}, args...), "--", "sh", "-c", script, started)...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cluster.Check(s, cmd.Start())
	f := following{cmd.Process, make(chan cluster.Result, 1)}
	go func() {
		_ = cmd.Wait()
		f.done <- cluster.Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
	}()
	s.await("the command", func() bool { _, err := os.Stat(started); return err == nil })
	return f
}

func unready(p *corev1.Pod) {
	p.Status.Conditions = nil
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
}

func inContainer(id string) cluster.Shape {
	return func(p *corev1.Pod) {
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", ContainerID: id, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}}
	}
}

// No agent is installed here, and no controller runs: the test plays their parts.
func TestFollow(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	s.c.Apply(t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.db.example.test}
spec:
  group: db.example.test
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
       subresources: {scale: {specReplicasPath: .spec.instances, statusReplicasPath: .status.instances}}}`)
	s.c.Kubectl(t, "wait", "--for=condition=Established", "crd/clusters.db.example.test")
	operator := func(instances int) {
		s.c.Apply(t, fmt.Sprintf("---\n{apiVersion: db.example.test/v1, kind: Cluster, metadata: {namespace: %s, name: pg}, spec: {instances: %d}}", s.name, instances))
	}
	operator(2)
	pods := map[string]*corev1.Pod{}
	for _, name := range []string{"api", "down", "scaled", "deleted"} {
		s.c.Kubectl(t, "create", "-n", s.name, "deployment", name, "--image=a")
		pods[name] = s.pod(name, cluster.OfDeployment(name), inContainer("first"))
	}
	unready(pods["down"])
	pods["pg-0"], pods["pg-1"] = s.pod("pg-0", cluster.OwnedBy("db.example.test/v1", "Cluster", "pg")), s.pod("pg-1", cluster.OwnedBy("db.example.test/v1", "Cluster", "pg"))
	pods["job"], pods["bare"] = s.pod("nightly", cluster.OwnedBy("batch/v1", "Job", "nightly")), s.pod("bare", cluster.Ownerless)
	for _, pod := range pods {
		s.c.Create(t, pod)
	}

	t.Run("its command fails", func(t *testing.T) {
		r := <-s.follow(`echo no route; touch "$0"; exit 3`).done
		expect(t, "exit status", r.Status, 1)
		expectText(t, r.Stdout+r.Stderr, "no route", "sh failed: exit status 3")
	})
	t.Run("Ctrl-C reaches its command", func(t *testing.T) {
		f := s.follow(`trap 'echo interrupted; exit 0' INT; touch "$0"; while sleep 0.1; do :; done`)
		cluster.Check(t, f.process.Signal(os.Interrupt))
		r := <-f.done
		expect(t, "exit status", r.Status, 1)
		expectText(t, r.Stdout, "interrupted")
	})
	t.Run("it waits only for what is to come back", func(t *testing.T) {
		f := s.follow(`echo rebooting; touch "$0"`, "-o", "json")
		s.proxy.Down()
		s.c.Kubectl(t, "scale", "-n", s.name, "deployment/scaled", "--replicas=0")
		s.c.Kubectl(t, "delete", "-n", s.name, "deployment/deleted")
		for _, name := range []string{"scaled", "deleted", "job", "bare", "pg-1"} {
			s.c.End(t, pods[name], cluster.ShutDown)
		}
		time.Sleep(3 * time.Second)
		s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
		s.c.End(t, pods["pg-0"], inContainer("second"))
		s.proxy.Up(t)
		// After a crash, api still reads as ready. Then pg alone is short.
		for _, step := range []func(){func() { s.c.End(t, pods["api"], inContainer("second")) }, func() { operator(1) }} {
			select {
			case r := <-f.done:
				t.Fatalf("it ended early: %+v", r)
			case <-time.After(12 * time.Second):
				step()
			}
		}
		r := <-f.done
		var got struct {
			Reboots, Pods []any
			Workloads     []struct {
				Workload                 string
				ReadyBefore, FewestReady int
				OutageSeconds            float64
				Back                     *time.Time
				Uncertain                bool
			}
		}
		cluster.Check(t, json.Unmarshal([]byte(r.Stdout), &got))
		expectText(t, r.Stderr, "rebooting", "there is no history")
		if r.Status != 0 || got.Reboots == nil || got.Pods == nil {
			t.Errorf("%+v", r)
		}
		text := ""
		for _, w := range got.Workloads {
			text += fmt.Sprintln("", w.Workload, w.ReadyBefore, w.FewestReady, w.OutageSeconds > 0, w.Back != nil, w.Uncertain)
		}
		// While the server was away, one pod of pg and that of api may have been Ready.
		expectText(t, text, "Cluster/pg 2 1 true false true", "Deployment/api 1 1 true true true", "Deployment/down 0 0 false false",
			"Deployment/scaled 1 0 true false", "Deployment/deleted 1 0 true false")
	})
	t.Run("a timeout gives each one's reason", func(t *testing.T) {
		f := s.follow(`touch "$0"`, "--timeout", "15s")
		s.c.End(t, pods["api"], unready)
		s.c.Remove(t, pods["pg-0"])
		s.c.Create(t, cluster.Pod(s.name, "pg-2", "", cluster.OwnedBy("db.example.test/v1", "Cluster", "pg"), func(p *corev1.Pod) {
			p.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "0/1 nodes are available. preemption: no"},
			}}
		}))
		s.c.Kubectl(t, "cordon", s.name)
		s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-3"})
		r := <-f.done
		expect(t, "exit status", r.Status, 1)
		expectText(t, r.Stderr, "timed out after 15s", "Deployment/api, 0 of 1 Ready (CrashLoopBackOff)", "Cluster/pg, 0 of 1 Ready (Unschedulable: 0/1 nodes are available)", "is cordoned")
		expectText(t, r.Stdout, "not yet")
	})
	t.Run("doctor cannot read a kubelet that is not there", func(t *testing.T) {
		s.c.Create(t, s.pod("bare-2", cluster.Ownerless))
		r := s.operate(nil, "doctor", "--reboot")
		expect(t, "exit status", r.Status, 1)
		expectText(t, r.Stdout, "Pod/bare-2", "NOT RUN", "the kubelet's settings on "+s.name, "1 finding, 2 checks not run")
	})
	expect(t, "requests that are not reads", len(s.proxy.Seen(""))-len(s.proxy.Seen(http.MethodGet)), 0)
}
