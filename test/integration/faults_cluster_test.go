package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// ownAccount gives the scene an account of its own with the shipped role, and returns how to grant that.
func (s *scene) ownAccount() (grant func()) {
	s.c.Kubectl(s, "-n", cluster.Namespace, "create", "serviceaccount", s.name)
	spec := s.id.Pod.Spec
	spec.ServiceAccountName = s.name
	s.id = s.c.PodIdentity(s, s.name, spec)
	return func() {
		s.c.Kubectl(s, "create", "clusterrolebinding", s.name, "--clusterrole", cluster.Name, "--serviceaccount", cluster.Namespace+":"+s.name)
	}
}

func TestPermissionsRemovedAndRestored(t *testing.T) {
	s := newScene(t)
	grant := s.ownAccount()
	a := s.start()
	line := a.AwaitLine(t, "cannot read the cluster")
	expect(t, "reason", line.Text("reason"), "forbidden")
	expectText(t, line.Text("remedy"), "ole") // role, or ClusterRole
	expect(t, "ready", a.Ready(t), false)
	grant()
	s.awaitGone(s.leftovers(1)...)

	// The watches stay open, so now only the deletes are refused. The server remembers a decision for a while.
	s.c.Kubectl(t, "delete", "clusterrolebinding", s.name)
	s.await("a refusal", func() bool {
		s.leftovers(1)
		time.Sleep(time.Second)
		return a.Metric(t, `nodesweep_delete_failures_total{reason="forbidden"}`) > 0
	})
	s.leftovers(10)
	time.Sleep(10 * time.Second)
	grant()
	s.expectSweepingWithin(10*time.Second + backoffCap) // The server remembers a refusal for up to 10 s.
	s.verify()
}

func TestRotatedToken(t *testing.T) {
	s := newScene(t)
	a := s.start()
	s.awaitGone(s.leftovers(1)...)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.Header.Get("Authorization"), s.id.Token) {
			// The server would also close its connection to the proxy, under the other requests on it.
			refuse(w, http.StatusUnauthorized)
			return
		}
		server.ServeHTTP(w, r)
	})
	s.leftovers(5)
	expect(t, "reason", a.AwaitLine(t, "delete failed").Text("reason"), "unauthorized")
	cluster.Check(t, os.WriteFile(a.TokenFile, []byte(s.c.AgentIdentity(t, s.name).Token), 0o600))
	s.expectSweepingWithin(10 * time.Second)
	s.verify()
}

// protect creates a pod that an admission policy never lets anyone delete.
func (s *scene) protect() {
	pod := s.pod("a-protected", cluster.ShutDown)
	s.keep(pod)
	s.c.Apply(s, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}]}
  validations: [{expression: "oldObject.metadata.uid != '%[2]s'", reason: Forbidden, message: under legal hold}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, s.name, pod.UID))
	s.await("the policy to hold", func() bool {
		return s.c.Admin.CoreV1().Pods(s.name).Delete(s.Context(), pod.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) != nil
	})
}

func TestAdmissionRefusesOnePodForEver(t *testing.T) {
	s := newScene(t)
	s.protect()
	s.leftovers(10)
	s.setConfig("{settleTime: 0s, concurrency: 1}")
	a := s.start()
	line := a.AwaitLine(t, "delete failed")
	expect(t, "reason", line.Text("reason"), "refused")
	expectText(t, line.Text("error"), "under legal hold")
	s.await("a fourth attempt", func() bool { return a.Metric(t, "nodesweep_delete_failures_total") >= 4 })
	s.expectBackoff("a-protected")
	s.awaitGone(s.leftovers(1)...)
	s.verify()
}

func TestFinalizerIsLeftAlone(t *testing.T) {
	s := newScene(t)
	pod := s.leftovers(1, func(p *corev1.Pod) { p.Finalizers = []string{"example.test/hold"} })[0]
	s.leftovers(3)
	a := s.start()
	a.AwaitLine(t, "sweep finished")
	s.proxy.Down()
	s.proxy.Up(t)
	s.awaitGone(s.leftovers(1)...)
	s.verify()
	expect(t, "deletes, at one a pod", s.deletes(), 5)
	expectText(t, s.c.Kubectl(t, "get", "pod", "-n", s.name, pod.Name, "-o", "jsonpath={.metadata.finalizers}"), "example.test/hold")
}

func TestTerminatingNamespace(t *testing.T) {
	s := newScene(t)
	s.leftovers(5)
	s.c.Kubectl(t, "delete", "namespace", s.name, "--wait=false")
	s.start()
	s.verify()
}

func TestNodeDeletedAndRegisteredAgain(t *testing.T) {
	s := newScene(t)
	a, release := s.midSweep()
	s.c.Kubectl(t, "delete", "node", s.name)
	a.AwaitLine(t, "node not found")
	release()
	a.AwaitMetric(t, "nodesweep_pods_waiting", 22)
	expect(t, "deletes", s.deletes(), 18)
	expect(t, "ready", a.Ready(t), false)
	s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
	s.verify()
}

func TestReadyFlapping(t *testing.T) {
	s := newScene(t)
	s.leftovers(5)
	s.setConfig("settleTime: 10s")
	s.setReady(false)
	a := s.start()
	a.AwaitReady(t, true)
	for range 12 { // Ready for longer than the settle time in all, but never at a stretch.
		s.setReady(true)
		time.Sleep(time.Second)
		s.setReady(false)
	}
	expect(t, "deletes", s.deletes(), 0)
	s.setReady(true)
	s.verify()
}

func TestTwoAgentsOnOneNode(t *testing.T) {
	s := newScene(t)
	s.leftovers(60)
	s.setReady(false)
	first, second := s.start(), s.start()
	first.AwaitReady(t, true)
	second.AwaitReady(t, true)
	s.setReady(true)
	s.awaitGone(s.doomed...)
	expect(t, "exit status", first.Stop(syscall.SIGTERM), 0)
	s.verify()
	expect(t, "pods logged as swept", len(s.log().Lines(t, "swept pod")), len(s.deletions()))
	expect(t, "failures", len(s.log().Lines(t, "delete failed")), 0)
}

func TestSIGTERMMidSweep(t *testing.T) {
	t.Parallel()
	for name, answered := range map[string]bool{"replies come": true, "replies never come": false} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a, release := s.midSweep()
			if answered {
				time.AfterFunc(200*time.Millisecond, release)
			}
			stopsInTime(t, a.Process, func() int { return a.Stop(syscall.SIGTERM) }, 0)
			// A loaded server can take longer to reply than the agent waits. Either way each delete has its line.
			swept, failed := len(a.Log().Lines(t, "swept pod")), len(a.Log().Lines(t, "delete failed"))
			if swept+failed != 18 || !answered && swept != 10 {
				t.Errorf("%d swept and %d failed, of 10 done and 8 in flight", swept, failed)
			}
			expect(t, "deletes", s.deletes(), 18)
			release()
			s.start()
			s.verify()
		})
	}
}

// The deletes take effect, and the agent dies before it hears so.
func TestSIGKILLMidSweep(t *testing.T) {
	s := newScene(t)
	s.leftovers(20)
	s.onDelete(func(_ int, _ http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		<-r.Context().Done()
	})
	a := s.start()
	s.await("8 deletions", func() bool { return len(s.deletions()) == 8 })
	a.Stop(syscall.SIGKILL)
	s.proxy.Intercept(nil)
	s.start()
	s.verify()
}
