package integration

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// apply takes an object of the scene's namespace, in flow style and without its metadata.
func (s *scene) apply(apiVersion, kind, name, rest string) {
	s.c.Apply(s, fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, %s}", apiVersion, kind, s.name, name, rest))
}

const aTemplate = "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}"

func (s *scene) defineKind(group, kind string) {
	plural := strings.ToLower(kind) + "s"
	s.c.Apply(s, fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s}, spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s},
 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural, group, kind))
	s.c.Kubectl(s, "wait", "--for=condition=Established", "crd/"+plural+"."+group)
}

func on(node string) cluster.Shape { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func runsOnce(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }

func readyAgain(p *corev1.Pod) {
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "app", ContainerID: time.Now().String(), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
	}}
}

func stopped(p *corev1.Pod) { p.Status = corev1.PodStatus{Phase: corev1.PodFailed} }

func static(node string) cluster.Shape {
	return func(p *corev1.Pod) {
		p.Spec.NodeName = node
		cluster.OwnedBy("v1", "Node", node)(p)
	}
}

func TestFollowRunsNothingThatWouldMakeThingsWorse(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	s.c.SetNode(t, "other", cluster.LongReady())
	s.apply("apps/v1", "StatefulSet", "db", "spec: {replicas: 3, "+aTemplate+"}")
	s.apply("policy/v1", "PodDisruptionBudget", "mons", "spec: {maxUnavailable: 1, selector: {matchLabels: {app: mon}}}")
	s.apply("apps/v1", "Deployment", "mon-a", "spec: {replicas: 1, "+aTemplate+"}")
	ofDB, mon := cluster.OwnedBy("apps/v1", "StatefulSet", "db"), func(p *corev1.Pod) { p.Labels["app"] = "mon" }
	third, monB, etcd := s.pod("db-2", ofDB, on("other")), s.pod("mon-b", cluster.OfDeployment("mon-b"), mon, on("other")), s.pod("etcd-other", static("other"))
	s.c.Create(t, s.pod("db-0", ofDB), s.pod("db-1", ofDB, on("other")), third, s.pod("mon-a", cluster.OfDeployment("mon-a"), mon), monB,
		s.pod("etcd-"+s.name, static(s.name)), etcd,
		// None of these is a reason to wait.
		s.pod("logs-a", cluster.OwnedBy("apps/v1", "DaemonSet", "logs")), s.pod("logs-b", cluster.OwnedBy("apps/v1", "DaemonSet", "logs"), on("other"), unready),
		s.pod("surge", cluster.OfDeployment("mon-a"), mon, on("other"), unready), s.pod("odd", cluster.OwnedBy("not.served.test/v1", "Thing", "odd")),
		s.pod("far-a", cluster.OfDeployment("far"), on("other")), s.pod("far-b", cluster.OfDeployment("far"), on("other"), unready))

	follow := func(flags ...string) cluster.Result {
		return s.operate(nil, append(append([]string{"follow", s.name, "--timeout", "6s"}, flags...), "--", "sh", "-c", "echo rebooting; exit 3")...)
	}
	expectText(t, follow().Stdout, "rebooting")
	for _, c := range []struct {
		check, name, state string
		begin, mend        func()
	}{
		{"already-short", s.name + "/StatefulSet/db", "2 of 3 Ready (CrashLoopBackOff)", func() { s.c.End(t, third, unready) }, func() { s.c.End(t, third, readyAgain) }},
		{"already-short", s.name + "/PodDisruptionBudget/mons", "1 of 2 Ready", func() { s.c.End(t, monB, unready) }, func() { s.c.End(t, monB, readyAgain) }},
		{"already-short", s.name + "/Pod/etcd-other", "not Ready", func() { s.c.End(t, etcd, unready) }, func() { s.c.End(t, etcd, readyAgain) }},
		{"already-short", s.name + "/Pod/etcd-other", "not Ready (it has not been started again)", func() { s.c.End(t, etcd, stopped) }, func() { s.c.Remove(t, etcd) }},
		{"node-down", "node/empty", "not Ready", func() { s.c.SetNode(t, "empty", cluster.NodeState{Since: time.Now()}) }, func() { s.c.SetNode(t, "empty", cluster.LongReady()) }},
		{"already-short", s.name + "/StatefulSet/db", "2 of 3 Ready (no pod has been made)", func() { s.c.Remove(t, third) }, func() {}},
	} {
		c.begin()
		r := follow()
		expect(t, "exit status", r.Status, 1)
		expect(t, "its output", r.Stdout, "")
		expectText(t, r.Stderr, "the command was never run", c.name+", "+c.state, "add --ignore "+c.name+"\n")
		expectText(t, s.operate(nil, "doctor", "--reboot", "--node", s.name).Stdout, c.check, c.state, "--ignore "+c.name+".")
		expectText(t, follow("--ignore", c.name).Stdout, "rebooting")
		c.mend()
	}
	inOneNamespace := s.operate(nil, "doctor", "--reboot", "-n", "default").Stdout
	expect(t, "a finding of another namespace", strings.Contains(inOneNamespace, "already-short"), false)
}

func TestFollowDoesNotGuessACountThatItMayNotRead(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	s.apply("apps/v1", "StatefulSet", "db", "spec: {replicas: 2, "+aTemplate+"}")
	s.c.Remove(t, s.stay[0]) // It is running, and its ReplicaSet could not be read either.
	s.c.Create(t, s.pod("db-0", cluster.OwnedBy("apps/v1", "StatefulSet", "db")))
	s.c.Kubectl(t, "create", "serviceaccount", "-n", s.name, "roller")
	s.c.Kubectl(t, "create", "clusterrole", "roller", "--verb=get,list,watch", "--resource=nodes,leases,pods,poddisruptionbudgets,daemonsets,cronjobs,jobs")
	s.c.Kubectl(t, "create", "clusterrolebinding", "roller", "--clusterrole=roller", "--serviceaccount="+s.name+":roller")
	kubeconfig, _ := s.c.Endpoint().Kubeconfig(t, strings.TrimSpace(s.c.Kubectl(t, "create", "token", "-n", s.name, "roller")))
	run := func(args ...string) string {
		out, _ := s.c.Command(t, binary, append([]string{args[0], "--kubeconfig", kubeconfig}, args[1:]...)...).CombinedOutput()
		return string(out)
	}

	const unread = "StatefulSet/db, whose count of pods cannot be read"
	expectText(t, run("follow", s.name, "--timeout", "6s", "--", "true"), "the command was never run", unread, "forbidden")
	expectText(t, run("doctor", "--reboot"), unread)
	expectText(t, run("follow", s.name, "--timeout", "6s", "--ignore", s.name+"/sts/db", "--", "false"), "false failed")
}

func TestFollowWaitsForWhatIsNotBack(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	s.defineKind("argo.example.test", "Rollout")
	s.defineKind("ci.example.test", "Run")
	s.apply("argo.example.test/v1", "Rollout", "shop", "spec: {replicas: 1}")
	for name, replicas := range map[string]int{"shop-old": 0, "shop-new": 1} {
		s.c.Apply(t, fmt.Sprintf(`---
{apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: %d, %s},
 metadata: {namespace: %s, name: %s, ownerReferences: [{apiVersion: argo.example.test/v1, kind: Rollout, name: shop, uid: r, controller: true}]}}`, replicas, aTemplate, s.name, name))
	}
	s.apply("apps/v1", "Deployment", "patient", "spec: {replicas: 1, minReadySeconds: 600, progressDeadlineSeconds: 900, "+aTemplate+"}")
	s.apply("apps/v1", "Deployment", "flaky", "spec: {replicas: 1, "+aTemplate+"}")
	s.apply("apps/v1", "DaemonSet", "logs", "spec: {"+aTemplate+"}")
	s.c.Kubectl(t, "patch", "-n", s.name, "daemonset/logs", "--subresource=status", "--type=merge", "-p", `{"status":{"desiredNumberScheduled":2}}`)
	s.apply("ci.example.test/v1", "Run", "build", "spec: {}")
	ofLogs, ofVM := cluster.OwnedBy("apps/v1", "DaemonSet", "logs"), cluster.OwnedBy("ci.example.test/v1", "Run", "vm")
	ofBuild := cluster.OwnedBy("ci.example.test/v1", "Run", "build")
	gone := []*corev1.Pod{
		s.pod("logs-a", ofLogs), s.pod("shop-a", cluster.OwnedBy("apps/v1", "ReplicaSet", "shop-old")),
		s.pod("build", ofBuild, runsOnce), s.pod("vm-a", ofVM, runsOnce),
	}
	patient, flaky, etcd := s.pod("patient", cluster.OfDeployment("patient"), readyAgain), s.pod("flaky", cluster.OfDeployment("flaky"), readyAgain), s.pod("etcd", static(s.name))
	s.c.Create(t, append(gone, patient, flaky, etcd, s.pod("build-elsewhere", ofBuild, runsOnce, on("new-node"), unready))...)
	expectText(t, s.operate(nil, "doctor", "--reboot").Stdout, "not-replaced", "Run/build")

	f := s.follow(`touch "$0"`)
	for _, pod := range gone {
		s.c.Remove(t, pod)
	}
	s.c.End(t, etcd, unready)
	s.c.Create(t, s.pod("logs-b", ofLogs, on("new-node")), s.pod("shop-b", cluster.OwnedBy("apps/v1", "ReplicaSet", "shop-new"), unready), s.pod("vm-b", ofVM, runsOnce, unready))
	s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
	time.Sleep(time.Second)
	s.c.End(t, patient, readyAgain)
	for range 5 { // It dies 3 s after each start.
		s.c.End(t, flaky, readyAgain)
		time.Sleep(3 * time.Second)
	}

	s.c.Create(t, s.pod("build-next-step", ofBuild, runsOnce, unready))
	time.Sleep(time.Second)

	cluster.Check(t, f.process.Signal(syscall.SIGTERM))
	r := <-f.done
	expect(t, "exit status", r.Status, 1)
	lines := strings.Split(strings.TrimSpace(r.Stderr), "\n")
	last := lines[len(lines)-1]
	expectText(t, last, "DaemonSet/logs, 0 of 1 Ready (no pod has been made)", "Deployment/flaky to stay Ready for 10s", "Deployment/patient to stay Ready for 10m",
		"Pod/etcd, 0 of 1 Ready (CrashLoopBackOff)", "Rollout/shop, 0 of 1 Ready (CrashLoopBackOff)", "Run/vm, 0 of 1 Ready", "--ignore "+s.name+"/DaemonSet/logs")
	expect(t, "a wait for a pod that runs once", strings.Contains(last, "Run/build"), false)
	expectText(t, strings.Join(lines[:len(lines)-1], "\n"), "waiting for "+s.name+" to reboot", "Rollout/shop")
	expectText(t, r.Stdout, "Rollout/shop", "not yet", "Not replaced, as their pods run once: "+s.name+"/Run/build.")
}

func isRunning(pidFile string) bool {
	text, _ := os.ReadFile(pidFile)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	state, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err == nil {
		return !strings.Contains(string(state), ") Z ")
	}
	return syscall.Kill(pid, 0) == nil
}

func TestTimeoutEndsTheCommandsChildrenToo(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	for name, ending := range map[string]string{"a script that waits for its child": "wait", "one that has left it behind": "true"} {
		pidFile := t.TempDir() + "/pid"
		r := <-s.follow(`sleep 100 >/dev/null 2>&1 & echo $! >`+pidFile+`; touch "$0"; `+ending, "--timeout", "5s").done
		if r.Status != 1 || isRunning(pidFile) {
			t.Errorf("%s: it runs on after %+v", name, r)
		}
	}
}
