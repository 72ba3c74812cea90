package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// installed is a scene on a cluster of its own, whose DaemonSet has a ready pod on the scene's node.
type installed struct {
	*scene
	agent *corev1.Pod
}

func (s installed) addNode(name string, agent ...cluster.Shape) *corev1.Pod {
	s.c.SetNode(s, name, cluster.LongReady())
	s.c.Kubectl(s, "label", "node", name, "kubernetes.io/os=linux")
	pod := s.c.AgentPod(s, name)
	for _, shape := range agent {
		shape(pod)
	}
	s.c.Create(s, pod)
	return pod
}

func (s installed) setInstalledConfig(content string) {
	patch, _ := json.Marshal(map[string]any{"data": map[string]string{"config.yaml": content}})
	s.c.Kubectl(s, "patch", "-n", cluster.Namespace, "configmap/nodesweep", "-p", string(patch))
}

func (s installed) status() (rows string, status int) {
	r := s.operate(nil, "status", "-o", "json")
	var report struct {
		Nodes []struct {
			Name, Agent        string
			Ready              bool
			Due, Waiting, Kept int
		}
	}
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
		s.Fatalf("%+v", r)
	}
	return strings.ReplaceAll(fmt.Sprint(report.Nodes), s.name, "N"), r.Status
}

func TestWithAnInstall(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t)
	s := installed{scene: bareScene(t, c)}
	step := func(name string, run func(installed)) {
		t.Run(name, func(t *testing.T) {
			s.T = t
			run(s)
		})
		s.T = t
	}
	step("none, a look-alike, and the CronJob", otherInstalls)
	c.Install(t, "")
	s.agent = s.addNode(s.name)
	step("status", statusOfAgents)
	step("status agrees with the agent", statusAgreesWithTheAgent)
	step("an agent with no route", agentWithNoRoute)
	step("the installed config", installedConfig)
	step("wait", waitForAReboot)
	step("what ends a wait", endsOfAWait)
}

func otherInstalls(s installed) {
	s.c.Apply(s, fmt.Sprintf("---\n{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: %[2]s, name: nodesweep, labels: {app.kubernetes.io/name: nodesweep}}, spec: {"+template+"}}", "x", s.name))
	r := s.operate(nil, "status")
	expectText(s.T, r.Stdout, "not installed", "no ClusterRoleBinding")
	expect(s.T, "exit status", r.Status, 1)
	expect(s.T, "sweep --installed", s.operate(nil, "sweep", "--all-nodes", "--installed").Status, 1)
	expect(s.T, "sweep, beside what may be an install", s.operate(nil, "sweep", "--all-nodes").Status, 2)

	s.c.Install(s, "cronjob")
	defer s.c.Kubectl(s, "delete", "-n", cluster.Namespace, "cronjob/nodesweep")
	defer s.c.Remove(s, s.leftovers(1)[0])
	rows, status := s.status()
	expect(s.T, "its flag counts", fmt.Sprint(rows, status), "[{N CronJob true 0 1 5}]0")
	expectText(s.T, s.operate(nil, "status", "--node", s.name, "--wait", "1m").Stderr, "no agent to wait for")
}

func statusOfAgents(s installed) {
	rows, status := s.status()
	expect(s.T, "all well", fmt.Sprint(rows, status), "[{N ready true 0 0 5}]0")
	requests := len(s.proxy.Seen(""))
	s.status()
	requests = len(s.proxy.Seen("")) - requests

	left := s.leftovers(1)[0]
	rows, status = s.status()
	expect(s.T, "a pod overdue", fmt.Sprint(rows, status), "[{N ready true 1 0 5}]1")
	s.c.Remove(s, left)

	crashing := func(p *corev1.Pod) {
		cluster.Exited(2)(p)
		cluster.Saying("nodesweep: config.yaml:1: x: unknown key")(p)
		p.Status.Phase = corev1.PodRunning
	}
	for i := range 3 {
		defer s.c.Kubectl(s, "delete", "node", fmt.Sprint("dead-", i))
		defer s.c.Remove(s, s.addNode(fmt.Sprint("dead-", i), crashing))
	}
	before := len(s.proxy.Seen(""))
	r := s.operate(nil, "status")
	expect(s.T, "requests, with more nodes", len(s.proxy.Seen(""))-before, requests)
	expectText(s.T, r.Stdout, "dead-0, dead-1, dead-2: bad config: config.yaml:1: x: unknown key")
	expect(s.T, "exit status", r.Status, 1)
	clinic{s.scene}.expect(clinic{s.scene}.examine(), "agent DaemonSet/nodesweep: no ready agent on 3 nodes")
	expect(s.T, "completion", s.operateWords("__complete", "status", "--node", "dead-"), "dead-0 dead-1 dead-2 :4")
}

func agentWithNoRoute(s installed) {
	proxy := cluster.Pod("kube-system", "kube-proxy-x", s.name, cluster.OwnedBy("apps/v1", "DaemonSet", "kube-proxy"), cluster.Refused)
	s.c.Create(s, proxy)
	defer s.c.Remove(s, proxy)
	expect(s.T, "it is named beside a ready agent", strings.Contains(s.operate(nil, "status").Stdout, proxy.Name), false)
	s.c.End(s, s.agent, func(p *corev1.Pod) {
		p.Status.Conditions = nil
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "nodesweep", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	})
	defer s.c.End(s, s.agent, func(*corev1.Pod) {})
	expectText(s.T, s.operate(nil, "status").Stdout, "may need kube-system/kube-proxy-x", "$ kubectl delete -n kube-system pod/kube-proxy-x")
}

func (s installed) operateWords(args ...string) string {
	return strings.Join(strings.Fields(cluster.Run(s, s.c.Command(s, binary, args...))), " ")
}

func installedConfig(s installed) {
	defer s.setInstalledConfig("{}")
	s.setInstalledConfig("namespaces: {exclude: [scene-*]}")
	s.c.CreateNamespace(s, "other")
	spared, other := s.leftovers(1)[0], cluster.Pod("other", "left", s.name, cluster.ShutDown)
	s.c.Create(s, other)
	defer s.c.Remove(s, spared)
	plan := s.operate(nil, "plan", "-n", s.name)
	expectText(s.T, plan.Stdout+plan.Stderr, "0 to delete", "using the install's config (namespaces.exclude: [] -> [scene-*])")
	expectText(s.T, s.operate(nil, "sweep", "--all-nodes", "-n", s.name).Stdout, "Swept 0 pods")
	expectText(s.T, s.operate(nil, "sweep", "--all-nodes", "--dry-run=client", "--config", s.config).Stdout, "would sweep 2 pods")
	expect(s.T, "plan --installed", s.operate(nil, "plan", "--installed", "-n", s.name, "-o", "name"), cluster.Result{})

	s.c.End(s, s.agent, func(p *corev1.Pod) { p.Status.Conditions = nil })
	report := clinic{s.scene}.examine()
	clinic{s.scene}.expect(report, "stuck-leftover Node/"+s.name+": 1 leftover overdue")
	clinic{s.scene}.treat(report)
	expect(s.T, "pods left in each namespace", fmt.Sprint(s.present(spared), len(s.c.Pods(s, "other"))), "1 0")
	s.c.End(s, s.agent, func(*corev1.Pod) {})

	s.setInstalledConfig("selector: 'app: web'")
	rows, status := s.status()
	expectText(s.T, fmt.Sprint(rows, status), "N config rejected: ConfigMap nodesweep/nodesweep: config.yaml:1: selector", "]1")
	expect(s.T, "sweep --installed", s.operate(nil, "sweep", "--all-nodes", "--installed").Status, 2)
	expect(s.T, "sweep", s.operate(nil, "sweep", "--all-nodes").Status, 2)
	expect(s.T, "pods left", s.present(spared), 1)
}

func waitForAReboot(s installed) {
	defer s.setInstalledConfig("{}")
	left := s.leftovers(1)[0]
	s.c.End(s, s.agent, func(p *corev1.Pod) { p.Status.Conditions = nil })
	s.operate(nil, "version") // The proxy now serves as the admin.
	kubeconfig, _ := s.proxy.Kubeconfig(s, "operator")
	s.proxy.Down()
	done := make(chan cluster.Result, 1)
	go func() {
		done <- cluster.Try(s, s.c.Command(s, binary, "status", "--node", s.name, "--wait", "3m", "--after-boot", "boot-1", "--kubeconfig", kubeconfig))
	}()
	watches := func() int {
		return len(slices.DeleteFunc(s.proxy.Seen(http.MethodGet), func(r cluster.Seen) bool { return !r.URL.Query().Has("watch") }))
	}
	up := func() {
		before := watches()
		s.proxy.Up(s)
		s.await("its five watches", func() bool { return watches() >= before+5 })
	}
	requests := 0
	// After each step one thing is still amiss.
	for i, step := range []func(){
		up,
		func() {
			s.proxy.Down()
			s.c.SetNode(s, s.name, cluster.NodeState{BootID: "boot-2"})
			up()
			requests = len(s.proxy.Seen(""))
		},
		func() { s.c.SetNode(s, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"}) },
		func() { s.c.End(s, s.agent, func(*corev1.Pod) {}) },
		func() { s.setInstalledConfig("settleTime: 0s") },
		func() { s.setInstalledConfig("settleTime: soon"); time.Sleep(time.Second); s.c.Remove(s, left) },
	} {
		step()
		select {
		case r := <-done:
			s.Fatalf("it ended at step %d: %+v", i, r)
		case <-time.After(1500 * time.Millisecond):
		}
	}
	s.setInstalledConfig("{}")
	expect(s.T, "the end", <-done, cluster.Result{Stdout: s.name + " is back and swept.\n"})
	expect(s.T, "requests while it watched", len(s.proxy.Seen("")), requests)
}

func endsOfAWait(s installed) {
	s.c.SetNode(s, s.name, cluster.LongReady())
	s.leftovers(2)
	wait := func(limit string) cluster.Result { return s.operate(nil, "status", "--node", s.name, "--wait", limit) }
	expect(s.T, "a timeout", wait("20s"), cluster.Result{Status: 1, Stderr: "nodesweep: timed out after 20s, still waiting for " + s.name + " to be swept\n"})
	s.setInstalledConfig("dryRun: true")
	expectText(s.T, wait("1m").Stdout, "in a dry run")
	s.c.Kubectl(s, "annotate", "node", s.name, "nodesweep/keep=true")
	s.c.Kubectl(s, "cordon", s.name)
	expectText(s.T, wait("1m").Stdout+s.operate(nil, "status").Stdout, "paused by", "It is cordoned", "paused, cordoned")
	expect(s.T, "a mistyped node", s.operate(nil, "status", "--node", "mistyped", "--wait", "1m").Status, 2)
}

func TestPausedNodeIsLeftAlone(t *testing.T) {
	s := newScene(t)
	a, release := s.midSweep()
	s.c.Kubectl(t, "annotate", "node", s.name, "nodesweep/keep=debugging")
	a.AwaitLine(t, "node is paused")
	release()
	a.AwaitMetric(t, "nodesweep_pods_waiting", 22)
	expectText(t, cluster.Run(t, s.c.Command(t, binary, "sweep", "--node", s.name)), "Swept 0 pods", "22 waiting")
	expect(t, "deletes", s.deletes(), 18)
	s.c.Kubectl(t, "annotate", "node", s.name, "nodesweep/keep-")
	s.verify()
}

func TestReadyBlipShortensNoAge(t *testing.T) {
	s := newScene(t)
	s.keep(s.pod("crashed", cluster.Exited(1)))
	a := s.start()
	a.AwaitMetric(t, "nodesweep_pods_waiting", 1)
	s.setReady(false)
	a.AwaitLine(t, "node is not ready")
	s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now().Add(time.Second), BootID: "boot-1"})
	s.awaitGone(s.leftovers(1)...)
	s.expectNoDeletes(2 * time.Second)
	s.verify()
}

func TestSweepOfOneNamespaceOrLabel(t *testing.T) {
	s := newScene(t)
	tier := func(p *corev1.Pod) { p.Labels["tier"] = "a" }
	s.c.CreateNamespace(t, s.name+"-b")
	s.c.Create(t, cluster.Pod(s.name+"-b", "left", s.name, cluster.ShutDown, tier))
	s.keep(s.pod("unlabelled", cluster.ShutDown), s.pod("relabelled", cluster.ShutDown, tier))
	relabelled := s.stay[len(s.stay)-1]
	s.leftovers(2, tier)
	r := s.operate(s.beforeFirstDelete(func() { s.patch(relabelled, `{"metadata":{"labels":{"tier":"b"}}}`) }),
		"sweep", "--node", s.name, "-n", s.name, "-l", "tier=a", "--log-format", "console")
	expectText(t, r.Stdout+r.Stderr, "Swept 2 pods", "\tinfo\tswept pod\t")
	expect(t, "pods that must stay", s.present(s.stay...)+len(s.c.Pods(t, s.name+"-b")), len(s.stay)+1)
}

func TestPlanWithRightsInOneNamespace(t *testing.T) {
	s := newScene(t)
	s.leftovers(1)
	s.c.Kubectl(t, "create", "-n", s.name, "role", "dev", "--verb=list", "--resource=pods")
	s.c.Kubectl(t, "create", "-n", s.name, "rolebinding", "dev", "--role=dev", "--serviceaccount="+s.name+":dev")
	_, err := s.c.Admin.CoreV1().ServiceAccounts(s.name).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "dev"}}, metav1.CreateOptions{})
	cluster.Check(t, err)
	kubeconfig, _ := s.c.Endpoint().Kubeconfig(t, s.c.Kubectl(t, "create", "token", "-n", s.name, "dev"))
	r := cluster.Try(t, s.c.Command(t, binary, "plan", "-n", s.name, "--kubeconfig", kubeconfig))
	expect(t, "exit status", r.Status, 0)
	expectText(t, r.Stdout+r.Stderr, "2 to delete", "could not read the nodes")
}

func TestPlanReadsClusterInfoDump(t *testing.T) {
	s := newScene(t)
	s.leftovers(2)
	for _, format := range []string{"json", "yaml"} {
		dump := s.c.Kubectl(t, "cluster-info", "dump", "--namespaces", s.name, "-o", format)
		expectText(t, dump, "==== START logs")
		expectText(t, cluster.Run(t, s.c.Command(t, binary, "plan", "--node", s.name, "-f", cluster.WriteFile(t, "dump", dump))), "8 pods: 2 to delete, 0 waiting, 6 kept")
	}
}
