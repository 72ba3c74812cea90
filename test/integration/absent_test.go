package integration

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func newInstall(t *testing.T) installed {
	t.Parallel()
	c := cluster.Start(t)
	c.Install(t, "")
	s := installed{scene: bareScene(t, c)}
	s.agent = s.addNode(s.name)
	return s
}

func expectNoText(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, words := range unwanted {
		if strings.Contains(text, words) {
			t.Errorf("%q is in:\n%s", words, text)
		}
	}
}

func TestRunOutsideAPodKeepsWhatTheInstallKeeps(t *testing.T) {
	s := newInstall(t)
	s.setInstalledConfig("namespaces: {exclude: [payments]}")
	s.c.CreateNamespace(t, "payments")
	s.c.Create(t, cluster.Pod("payments", "ledger", s.name, cluster.ShutDownWith(1), cluster.Saying("card 4242")))
	left := s.leftovers(1)

	var log strings.Builder
	run := s.c.Command(t, binary, "run", "--node", s.name, "--listen", "", "--kubeconfig", s.c.Kubeconfig)
	run.Stderr = &log
	cluster.Check(t, run.Start())
	s.awaitGone(left...)
	time.Sleep(time.Second) // An absence has no condition to wait on.
	cluster.Check(t, run.Process.Signal(syscall.SIGTERM))
	cluster.Check(t, run.Wait())
	expect(t, "pods in payments", len(s.c.Pods(t, "payments")), 1)
	expectNoText(t, log.String(), "card 4242")

	s.setInstalledConfig("minAge: soon")
	expect(t, "exit status, where the policy cannot be known", s.operate(nil, "run", "--node", s.name, "--listen", "").Status, 2)
}

func TestMissingAgentIsExplainedInTheClustersWords(t *testing.T) {
	s := newInstall(t)
	both := func() string { return s.operate(nil, "status").Stdout + s.operate(nil, "doctor").Stdout }

	const refusal = "Pod was rejected: The node had condition: [DiskPressure]."
	s.c.End(t, s.agent, func(p *corev1.Pod) {
		p.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: refusal}
	})
	text := both()
	expect(t, "quotes of the kubelet", strings.Count(text, refusal), 2)
	expect(t, "pointers to sweep", strings.Count(text, "$ nodesweep sweep --node "+s.name), 2)
	expectNoText(t, text, "kubectl delete")

	s.c.Remove(t, s.agent)
	text = both()
	expectText(t, text, "starting")
	expectNoText(t, text, "Pod Security")

	const webhook = "Error creating: failed calling webhook policy.example.test"
	_, err := s.c.Admin.CoreV1().Events(cluster.Namespace).Create(t.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "failure"},
		InvolvedObject: corev1.ObjectReference{Kind: "DaemonSet", Namespace: cluster.Namespace, Name: cluster.Name},
		Reason:         "FailedCreate", Message: webhook, LastTimestamp: metav1.Now(),
	}, metav1.CreateOptions{})
	cluster.Check(t, err)
	expect(t, "quotes of the controller", strings.Count(both(), webhook), 2)
	expectText(t, s.operate(nil, "status", "--wait", "3s").Stderr, webhook)
}

func TestShortWorkloadIsExplainedInTheClustersWords(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	s.apply("apps/v1", "Deployment", "web", "spec: {replicas: 2, "+aTemplate+"}")
	s.c.Kubectl(t, "patch", "-n", s.name, "deployment/web", "--subresource=status", "--type=merge", "-p",
		`{"status":{"conditions":[{"type":"ReplicaFailure","status":"True","message":"failed calling webhook policy.example.test"}]}}`)
	gated := func(p *corev1.Pod) {
		p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "lb.example.test/healthy"}}
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}
	}
	s.c.Create(t, s.pod("web-a", cluster.OfDeployment("web")), s.pod("api-a", cluster.OfDeployment("api")), s.pod("api-b", cluster.OfDeployment("api"), gated))
	s.apply("apps/v1", "Deployment", "api", "spec: {replicas: 2, "+aTemplate+"}")
	expectText(t, s.operate(nil, "follow", s.name, "--timeout", "3s", "--", "true").Stderr,
		`Deployment/web, 1 of 2 Ready (its controller says "failed calling webhook policy.example.test")`,
		"Deployment/api, 1 of 2 Ready (held back by the readiness gate lb.example.test/healthy)")
}

func TestDoctorExplainsAPodThatIsStuckOnADeadNode(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	s.c.Create(t, s.pod("db-0", cluster.OwnedBy("apps/v1", "StatefulSet", "db")))
	s.c.Kubectl(t, "delete", "-n", s.name, "pod/db-0", "--grace-period=1", "--wait=false")
	time.Sleep(2 * time.Second)
	expectNoText(t, s.operate(nil, "doctor").Stdout, "stuck-terminating")
	s.setReady(false)
	text := s.operate(nil, "doctor").Stdout
	expectText(t, text, "stuck-terminating", "Pod/db-0", "node.kubernetes.io/out-of-service", "the machine is off")
	expectNoText(t, text, "--force", "kubectl delete")
}

func TestStatusWaitsForTheWholeInstall(t *testing.T) {
	s := newInstall(t)
	second := s.addNode("second", func(p *corev1.Pod) { p.Status = corev1.PodStatus{Phase: corev1.PodPending} })
	s.c.SetNode(t, "not-selected", cluster.NodeState{Since: time.Now()})
	setUpdated := func(n int) {
		s.c.Kubectl(t, "patch", "-n", cluster.Namespace, "daemonset/nodesweep", "--subresource=status", "--type=merge", "-p",
			fmt.Sprintf(`{"status":{"observedGeneration":1,"desiredNumberScheduled":2,"numberAvailable":2,"updatedNumberScheduled":%d}}`, n))
	}
	expectText(t, s.operate(nil, "status", "--wait", "2s").Stderr, "still waiting for the agent on second (starting)")

	s.c.End(t, second, func(p *corev1.Pod) { readyAgain(p); p.Status.Phase = corev1.PodRunning })
	setUpdated(1)
	expectText(t, s.operate(nil, "status", "--wait", "2s").Stderr, "1 of 2 agents are up to date")

	r := s.operate(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/nodes") && r.URL.Query().Has("watch") {
			setUpdated(2) // It has found the install by now.
		}
		server.ServeHTTP(w, r)
	}, "status", "--wait", "1m")
	expect(t, "its ending", r, cluster.Result{Stdout: "DaemonSet nodesweep/nodesweep is rolled out, with a ready agent on 2 nodes. No pod is due.\n"})
}

func TestListOfLargePodsComesInSmallPages(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	s.leftovers(30, func(p *corev1.Pod) {
		p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "BULK", Value: strings.Repeat("x", 200_000)}}
	})
	expectText(t, s.operate(nil, "sweep", "--node", s.name).Stdout, "Swept 30 pods")
	var limits []string
	for _, r := range s.proxy.Seen(http.MethodGet) {
		if strings.HasSuffix(r.URL.Path, "/pods") {
			limits = append(limits, r.URL.Query().Get("limit"))
		}
	}
	expect(t, "the first pages' limits", fmt.Sprint(limits[:min(3, len(limits))]), "[250 25 2]")
}
