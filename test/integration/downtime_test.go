package integration

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// journaled is an install of two nodes, whose real agents keep journals that history can fetch.
type journaled struct {
	installed
	dir        string
	kubeconfig string
}

func ready(p *corev1.Pod) {
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.Now())}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}}
}

func (s journaled) startAgent(node string) *cluster.Agent {
	a := s.c.StartAgent(s, binary, s.c.AgentIdentity(s, node), s.c.Endpoint(), "--journal", filepath.Join(s.dir, "agent-"+node))
	awaitFirstNotes(s, a)
	return a
}

func (s journaled) history(args ...string) cluster.Result {
	r := cluster.Try(s, s.c.Command(s, binary, append([]string{"history", "--kubeconfig", s.kubeconfig}, args...)...))
	r.Stdout = strings.Join(strings.Fields(r.Stdout), " ")
	return r
}

func (s journaled) deployment(name string, replicas int) {
	s.c.Kubectl(s, "create", "deployment", "-n", s.name, name, "--image", "i", "--replicas", strconv.Itoa(replicas))
}

func TestOutageIsTheSameAfterANodeHasDiedOrKeepsItsMost(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t)
	c.Install(t, "")
	s := journaled{installed: installed{scene: bareScene(t, c)}, dir: t.TempDir()}
	s.addNode(s.name, cluster.WithJournal)
	s.addNode("other", cluster.WithJournal)
	dump := cluster.DumpWith(t, binary, func(pod string) string { return filepath.Join(s.dir, pod) })
	kubelets, admin := cluster.StandInForKubelets(dump), c.ProxyAsAdmin(t)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { kubelets(w, r, admin) })
	s.kubeconfig, _ = s.proxy.Kubeconfig(t, "operator")

	// pinned comes back on its node, and pair has a second replica on the other.
	s.deployment("pinned", 1)
	s.deployment("pair", 2)
	pod := func(name, node, of string) *corev1.Pod {
		return cluster.Pod(s.name, name, node, cluster.OfDeployment(of), ready)
	}
	lost := []*corev1.Pod{pod("pinned-1", s.name, "pinned"), pod("pair-1", s.name, "pair")}
	c.Create(t, lost[0], lost[1], pod("pair-2", "other", "pair"))
	s.startAgent("other")
	agent := s.startAgent(s.name)
	time.Sleep(14 * time.Second) // An end within 12 s of an agent's start may be late news, which sets the bounds apart.
	c.SetNode(t, s.name, cluster.NodeState{Since: time.Now(), BootID: "boot-1", ShuttingDown: true})
	agent.AwaitLine(t, "node is not ready")
	for _, p := range lost {
		c.End(t, p, cluster.ShutDown)
	}
	s.await("both ends", func() bool { return len(agent.Log().Lines(t, "pod ended")) >= 2 })
	agent.Stop(syscall.SIGTERM)
	time.Sleep(3 * time.Second)
	c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
	c.Create(t, pod("pinned-2", s.name, "pinned"), pod("pair-3", s.name, "pair"))
	s.startAgent(s.name)

	row := regexp.MustCompile(`Deployment/pinned \S+ 0 of 1 \d+s waited \d+s for its node`)
	var before string
	s.await("the outage", func() bool { before = row.FindString(s.history("--last").Stdout); return before != "" })
	expectText(t, s.history().Stdout, before)
	expectText(t, s.history("--since", "1h", "--node", s.name).Stdout, before)
	expectText(t, s.history("--summary", "--last").Stdout, "It is pinned to its node")
	expect(t, "exit status with a short outage", s.history("--node", s.name, "--last", "--fail-on", "outage=5m").Status, 0)

	c.SetNode(t, "other", cluster.NodeState{Since: time.Now(), BootID: "boot-1"})
	upTo := regexp.MustCompile(`Deployment/pair \S+ - up to \d+s `)
	after := s.history("--last", "--node", s.name, "--fail-on", "outage=1s")
	expectText(t, after.Stdout, before, "; 1 workload was down", "pods may have run on other, whose journal was not read")
	expect(t, "pair has a most, with a node unread", upTo.MatchString(after.Stdout), true)
	expect(t, "exit status with a longer most", after.Status, 1)
	expect(t, "exit status with a shorter most", s.history("--last", "--node", s.name, "--fail-on", "outage=5m").Status, 0)

	saved := cluster.WriteFile(t, "saved.json", s.history("--last", "-o", "json").Stdout)
	readBack := s.history("--from-file", saved, "--fail-on", "outage=1s")
	expectText(t, readBack.Stdout, before)
	expect(t, "pair has a most, read back", upTo.MatchString(readBack.Stdout), true)
	expect(t, "exit status, read back", readBack.Status, 1)

	c.Kubectl(t, "delete", "node", "other")
	c.Remove(t, pod("pair-2", "other", "pair"))
	removed := s.history("--last").Stdout
	expectText(t, removed, before)
	expect(t, "pair has a most, with a node removed", upTo.MatchString(removed), true)
}
