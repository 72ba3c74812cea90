package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// twoNodes has a cluster of its own, since follow looks at every node.
func twoNodes(t *testing.T) *scene {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	s.c.SetNode(t, "other", cluster.LongReady())
	return s
}

// tryFollow has a command that says what it was told, and fails, so that follow waits for no boot.
func (s *scene) tryFollow(intercept cluster.Interceptor, flags ...string) cluster.Result {
	admin := s.c.ProxyAsAdmin(s)
	if intercept == nil {
		intercept = func(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) }
	}
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { intercept(w, r, admin) })
	kubeconfig, _ := s.proxy.Kubeconfig(s, "operator")
	args := append([]string{"follow", s.name, "--timeout", "6s", "--kubeconfig", kubeconfig}, flags...)
	cmd := s.c.Command(s, binary, append(args, "--", "sh", "-c", `echo "rebooting, drain=$NODESWEEP_DRAIN."; exit 3`)...)
	cmd.Env = append(cmd.Env, "NODESWEEP_DRAIN=left-over")
	return cluster.Try(s, cmd)
}

func (s *scene) expectWait(r cluster.Result, words ...string) {
	s.Helper()
	expect(s.T, "its output", r.Stdout, "")
	expectText(s.T, r.Stderr, append(words, "the command was never run")...)
}

// budget plays the controller too.
func (s *scene) budget(app, spec string, expected, allowed int) {
	s.apply("policy/v1", "PodDisruptionBudget", app, fmt.Sprintf("spec: {%s, selector: {matchLabels: {app: %s}}}", spec, app))
	generation := s.c.Kubectl(s, "get", "-n", s.name, "pdb/"+app, "-o", "jsonpath={.metadata.generation}")
	s.c.Kubectl(s, "patch", "-n", s.name, "pdb/"+app, "--subresource=status", "--type=merge", "-p",
		fmt.Sprintf(`{"status":{"observedGeneration":%s,"expectedPods":%d,"disruptionsAllowed":%d}}`, generation, expected, allowed))
}

func labelled(app string) cluster.Shape { return func(p *corev1.Pod) { p.Labels["app"] = app } }

func TestFollowKeepsEveryBudget(t *testing.T) {
	s := twoNodes(t)
	ofDB := cluster.OwnedBy("apps/v1", "StatefulSet", "db")
	s.apply("apps/v1", "StatefulSet", "db", "spec: {replicas: 3, "+aTemplate+"}")
	s.c.Create(t, s.pod("db-0", ofDB, labelled("db")), s.pod("db-1", ofDB, labelled("db")), s.pod("db-2", ofDB, labelled("db"), on("other")),
		s.pod("api-a", cluster.OfDeployment("api")), s.pod("api-b", cluster.OfDeployment("api")))
	s.budget("db", "maxUnavailable: 1", 3, 1)
	name := s.name + "/PodDisruptionBudget/db"

	s.expectWait(s.tryFollow(nil), name+" has 2 Ready pods on "+s.name+", and allows 1 disruption, so drain first", "add --ignore "+name+"\n")
	r := s.tryFollow(nil, "--drains")
	expectText(t, r.Stdout, "drain=true.")
	expectText(t, r.Stderr, "If the drain failed", "--ignore "+name, "Deployment/api has every Ready replica on "+s.name, "give them a PodDisruptionBudget")
	expectText(t, s.tryFollow(nil, "--drains", "--ignore", name).Stdout, "drain=.")

	s.c.Kubectl(t, "cordon", "other")
	r = s.tryFollow(nil, "--drains")
	expectText(t, r.Stdout, "drain=.")
	expectText(t, r.Stderr, name, "no drain helps")
}

func TestDryRunWaitsAndWarnsAndRunsNothing(t *testing.T) {
	s := twoNodes(t)
	ofDB := cluster.OwnedBy("apps/v1", "StatefulSet", "db")
	s.apply("apps/v1", "StatefulSet", "db", "spec: {replicas: 2, "+aTemplate+"}")
	s.c.Create(t, s.pod("db-0", ofDB, labelled("db")), s.pod("db-1", ofDB, labelled("db")), s.pod("backup-a", cluster.OwnedBy("batch/v1", "Job", "backup")))
	s.budget("db", "maxUnavailable: 1", 2, 1)
	name := s.name + "/PodDisruptionBudget/db"

	r := s.tryFollow(nil, "--dry-run", "--drains")
	expect(t, "exit status", r.Status, 0)
	expect(t, "its output", r.Stdout, s.name+" is safe to drain and reboot. The drain is for "+name+".\n")
	expectText(t, r.Stderr, s.name+"/Job/backup is running on "+s.name)
	expectText(t, s.operate(nil, "doctor", "--reboot").Stdout, "running-job", "Job/backup")

	r = s.operate(nil, "follow", s.name, "--dry-run", "--timeout", "0s", "-o", "json")
	expect(t, "exit status", r.Status, 1)
	expectText(t, r.Stdout, `"safe": false`, name)
	expectText(t, r.Stderr, " would wait for a safe moment", "so drain first")

	expectText(t, s.operate(nil, "follow", s.name, "--dry-run", "--timeout", "0s", "-o", "yaml").Stdout, "safe: false\n")

	var once sync.Once
	r = s.tryFollow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(w, r)
		if strings.HasSuffix(r.URL.Path, "/poddisruptionbudgets") {
			once.Do(func() { s.budget("db", "maxUnavailable: 2", 2, 2) })
		}
	}, "--dry-run", "--timeout", "1m")
	expect(t, "its output", r.Stdout, s.name+" is safe to reboot as it is.\n")
	expectText(t, r.Stderr, "waiting for a safe moment")
}

// The real server's own Lease has this machine's host name, and stands for the first node's.
func TestFollowWaitsForAControlPlaneNodeWhoseServerHasStopped(t *testing.T) {
	s := twoNodes(t)
	s.c.Kubectl(t, "label", "nodes", "--all", "node-role.kubernetes.io/control-plane=")
	s.expectWait(s.tryFollow(nil), "kube-system/Lease/apiserver, written by 1 of 2", "add --ignore kube-system/Lease/apiserver\n")
	expectText(t, s.operate(nil, "doctor", "--reboot").Stdout, "node-down", "describe leases -n kube-system -l apiserver")

	s.c.Apply(t, `---
{apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {leaseDurationSeconds: 3600}, metadata: {namespace: kube-system, name: apiserver-other,
 labels: {apiserver.kubernetes.io/identity: kube-apiserver, kubernetes.io/hostname: other}}}`)
	expectText(t, s.tryFollow(nil).Stdout, "rebooting")
	time.Sleep(16 * time.Second)
	s.expectWait(s.tryFollow(nil), "node/other, a control-plane node whose API server has stopped", "add --ignore node/other\n")
	expect(t, "a wait for its own server", s.operate(nil, "follow", "other", "--dry-run", "--timeout", "0s").Status, 0)
}

func TestFollowLooksLastJustBeforeItsCommand(t *testing.T) {
	s := twoNodes(t)
	var once sync.Once
	s.expectWait(s.tryFollow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/poddisruptionbudgets") {
			once.Do(func() {
				s.c.SetNode(t, "other", cluster.NodeState{Since: time.Now()})
				time.Sleep(time.Second) // for the watch to bring that
			})
		}
		server.ServeHTTP(w, r)
	}), "node/other, not Ready")
}

func TestFollowTakesANodeWhoseLeaseIsNotRenewedForDown(t *testing.T) {
	s := twoNodes(t)
	leases := s.c.Admin.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	byItsClock := func(offset time.Duration) *metav1.MicroTime { return new(metav1.NewMicroTime(time.Now().Add(offset))) }
	lease, err := leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "other"},
		Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(40)), RenewTime: byItsClock(time.Hour)},
	}, metav1.CreateOptions{})
	cluster.Check(t, err)
	time.Sleep(19 * time.Second)
	s.expectWait(s.tryFollow(nil), "node/other, silent: its Lease has not been renewed")
	expectText(t, s.operate(nil, "doctor", "--reboot").Stdout, "its Lease has not been renewed")

	lease.Spec.RenewTime = byItsClock(-time.Hour)
	_, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
	cluster.Check(t, err)
	expectText(t, s.tryFollow(nil).Stdout, "rebooting")

	// With no managedFields, only its own clock says.
	s.c.Kubectl(t, "patch", "-n", corev1.NamespaceNodeLease, "lease/other", "--type=merge", "-p", `{"metadata":{"managedFields":[{}]}}`)
	lease, err = leases.Get(t.Context(), "other", metav1.GetOptions{})
	cluster.Check(t, err)
	lease.Spec.RenewTime = byItsClock(0)
	lease, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
	cluster.Check(t, err)
	expect(t, "its managedFields", len(lease.ManagedFields), 0)
	expectText(t, s.tryFollow(nil).Stdout, "rebooting")
}

func TestFollowWaitsForAShortReplicaSetWhateverItsSiblingsHave(t *testing.T) {
	s := twoNodes(t)
	s.defineKind("argo.example.test", "Rollout")
	s.apply("argo.example.test/v1", "Rollout", "shop", "spec: {replicas: 2}")
	for _, name := range []string{"active", "preview"} {
		s.c.Apply(t, fmt.Sprintf(`---
{apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 2, %s},
 metadata: {namespace: %s, name: %s, ownerReferences: [{apiVersion: argo.example.test/v1, kind: Rollout, name: shop, uid: r, controller: true}]}}`, aTemplate, s.name, name))
	}
	of := func(set string) cluster.Shape { return cluster.OwnedBy("apps/v1", "ReplicaSet", set) }
	s.c.Create(t, s.pod("active-a", of("active")), s.pod("preview-a", of("preview"), on("other")), s.pod("preview-b", of("preview"), on("other")))
	s.expectWait(s.tryFollow(nil), "Rollout/shop, 1 of 2 Ready (no pod has been made) in its ReplicaSet active")
	s.c.Create(t, s.pod("active-b", of("active"), on("other")))
	expectText(t, s.tryFollow(nil).Stdout, "rebooting")
}

func TestFollowWaitsForAStorageEngineThatRunsOnce(t *testing.T) {
	s := twoNodes(t)
	s.defineKind("storage.example.test", "Engine")
	s.apply("storage.example.test/v1", "Engine", "e", "spec: {}")
	engine := s.pod("engine", cluster.OwnedBy("storage.example.test/v1", "Engine", "e"), runsOnce, labelled("engine"))
	s.c.Remove(t, s.stay[0])
	s.c.Create(t, engine)
	s.budget("engine", "minAvailable: 1", 1, 0)
	f := s.follow(`touch "$0"`, "--drains", "--timeout", "10s")
	s.c.End(t, engine, stopped)
	s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
	r := <-f.done
	expect(t, "exit status", r.Status, 1)
	expectText(t, r.Stderr, "still waiting for "+s.name+"/Engine/e, 0 of 1 Ready")
}

func TestCustomResourceWithNoCountBlocksNothing(t *testing.T) {
	s := twoNodes(t)
	s.c.Apply(t, `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: brokers.mq.example.test}, spec: {group: mq.example.test, scope: Namespaced,
 names: {kind: Broker, plural: brokers}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
 subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}}]}}`)
	s.c.Kubectl(t, "wait", "--for=condition=Established", "crd/brokers.mq.example.test")
	s.apply("mq.example.test/v1", "Broker", "mq", "spec: {}")
	s.c.Create(t, s.pod("mq-0", cluster.OwnedBy("mq.example.test/v1", "Broker", "mq")))
	expectText(t, s.tryFollow(nil).Stdout, "rebooting")
}

func TestFlagThatWePrintCanBePasted(t *testing.T) {
	s := twoNodes(t)
	const name = "x;touch HELLO $(echo 'a')"
	ofThing := cluster.OwnedBy("not.served.test/v1", "Thing", name)
	s.c.Create(t, s.pod("a", ofThing), s.pod("b", ofThing, on("other"), unready))
	message := s.tryFollow(nil).Stderr
	flags := strings.TrimSpace(message[strings.LastIndex(message, "--ignore"):])
	paste := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+flags)
	paste.Dir = t.TempDir()
	words := strings.Split(strings.TrimSpace(cluster.Run(t, paste)), "\n")
	expect(t, "what the shell reads", fmt.Sprintf("%q", words), fmt.Sprintf("%q", []string{"--ignore", s.name + "/Thing/" + name}))
	expectText(t, s.operate(nil, "doctor", "--reboot").Stdout, flags)
	expectText(t, s.tryFollow(nil, words...).Stdout, "rebooting")
}
