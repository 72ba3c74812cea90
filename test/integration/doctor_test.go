package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/inspect/doctor"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// clinic is one cluster that each case leaves healthy. It has no controllers, so a case plays their part.
type clinic struct {
	*scene
}

func (c clinic) examine(args ...string) (report doctor.Report) {
	c.Helper()
	r := cluster.Try(c, c.c.Command(c, binary, append([]string{"doctor", "-o", "json"}, args...)...))
	cluster.Check(c, json.Unmarshal([]byte(r.Stdout), &report))
	expect(c.T, "exit status", r.Status, map[bool]int{true: 0, false: 1}[report.Healthy()])
	return report
}

// expect checks that the findings are exactly these, each given as "check Kind/name: words of its reason".
func (c clinic) expect(report doctor.Report, want ...string) {
	c.Helper()
	if len(report.Findings) != len(want) || len(report.NotRun) > 0 {
		c.Fatalf("want %q, got %+v", want, report)
	}
	for i, f := range report.Findings {
		object, words, _ := strings.Cut(want[i], ": ")
		expect(c.T, "finding", f.Check+" "+f.Kind+"/"+f.Name, object)
		expectText(c.T, f.Why, words)
	}
}

// treat runs each suggested command through a shell, as a person would paste it.
func (c clinic) treat(report doctor.Report) {
	c.Helper()
	for _, f := range report.Findings {
		cluster.Run(c, c.c.Command(c, "sh", "-c", `PATH="$0:$PATH"; `+f.Command, filepath.Dir(binary)))
	}
}

const template = `selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: app}]}}`

// workload creates an apps/v1 object, and returns the shape of what it would own.
func (c clinic) workload(kind, name, metadata string) (ref string, owns cluster.Shape) {
	c.c.Apply(c, fmt.Sprintf("---\n{apiVersion: apps/v1, kind: %[2]s, metadata: {namespace: %[3]s, name: %[1]s, %[4]s}, spec: {"+template+"}}", name, kind, c.name, metadata))
	return c.owner("apps/v1", kind, name)
}

func (c clinic) owner(apiVersion, kind, name string) (ref string, owns cluster.Shape) {
	uid := c.get(kind+"/"+name, "{.metadata.uid}")
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}]", apiVersion, kind, name, uid),
		func(p *corev1.Pod) {
			cluster.OwnedBy(apiVersion, kind, name)(p)
			p.OwnerReferences[0].UID, p.Labels = types.UID(uid), map[string]string{"app": name}
		}
}

func (c clinic) get(object, path string) string {
	return c.c.Kubectl(c, "get", "-n", c.name, object, "-o", "jsonpath="+path)
}

func (c clinic) setStatus(object, status string) {
	c.c.Kubectl(c, "patch", "-n", c.name, object, "--subresource=status", "--type=merge", "-p", `{"status":`+status+`}`)
}

func (c clinic) budget(name, selector string, allowed int) {
	c.c.Apply(c, fmt.Sprintf("---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: %s, name: %s}, spec: {minAvailable: 1, selector: %s}}", c.name, name, selector))
	c.setStatus("pdb/"+name, fmt.Sprintf(`{"disruptionsAllowed":%d,"currentHealthy":%d}`, allowed, allowed+1))
}

const jobSpec = "template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}"

func (c clinic) job(name, metadata, spec string, finished bool) {
	c.c.Apply(c, fmt.Sprintf("---\n{apiVersion: batch/v1, kind: Job, metadata: {namespace: %s, name: %s, %s}, spec: {%s, %s}}", c.name, name, metadata, jobSpec, spec))
	if finished {
		c.setStatus("job/"+name, `{"startTime":"2026-01-01T00:00:00Z","conditions":[{"type":"FailureTarget","status":"True"},{"type":"Failed","status":"True"}]}`)
	}
}

func (c clinic) cronJob(name string) (ref string) {
	c.c.Apply(c, fmt.Sprintf("---\n{apiVersion: batch/v1, kind: CronJob, metadata: {namespace: %s, name: %s}, spec: {schedule: '@daily', jobTemplate: {spec: {%s}}}}", c.name, name, jobSpec))
	ref, _ = c.owner("batch/v1", "CronJob", name)
	return ref
}

func TestDoctor(t *testing.T) {
	server := cluster.Start(t)
	for _, test := range []struct {
		name string
		run  func(clinic)
	}{
		{"healthy cluster", healthyCluster},
		{"orphaned ReplicaSet", orphanedReplicaSet},
		{"delete under way", deleteUnderWay},
		{"stale budget", staleBudget},
		{"finished Jobs", finishedJobs},
		{"stuck leftovers", stuckLeftovers},
		{"blocking leftovers", blockingLeftovers},
		{"autoscaler", autoscalerHolds},
		{"autoscaler evidence", autoscalerEvidence},
		{"settings that do nothing", idleSettings},
		{"blocked claim", blockedClaim},
		{"missing permission", missingPermission},
		{"request count", requestCount},
		{"unavailable APIService", unavailableAPIService},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := clinic{bareScene(t, server)}
			test.run(c)
			server.Kubectl(t, "delete", "-n", c.name, "--all", "--wait=false", "--force", "deployments,replicasets,statefulsets,cronjobs,jobs,pdb")
			for _, namespace := range []string{c.name, "kube-system"} {
				cluster.Check(t, server.Admin.CoreV1().Pods(namespace).DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
			}
		})
	}
}

func healthyCluster(c clinic) {
	r := c.operate(nil, "doctor")
	install := "compat, or the chart with the scope policy"
	if c.c.HasNodeIdentity() {
		install = "daemonset, or the chart with the scope node-identity"
	}
	expect(c.T, "result", r, cluster.Result{Stdout: fmt.Sprintf("No findings. The install that fits Kubernetes v%s is deploy/%s.\n", c.c.Version, install)})
	expect(c.T, "requests that are not reads", len(c.proxy.Seen(""))-len(c.proxy.Seen(http.MethodGet)), 0)
}

// onlyReads runs the commands, which must work and change nothing.
func (c clinic) onlyReads(report doctor.Report, args ...string) {
	c.Helper()
	c.treat(report)
	expect(c.T, "the findings afterwards", fmt.Sprint(c.examine(args...).Findings), fmt.Sprint(report.Findings))
}

func orphanedReplicaSet(c clinic) {
	old, _ := c.workload("Deployment", "web", "")
	_, owns := c.workload("ReplicaSet", "web-old", old)
	c.keep(c.pod("a", owns), c.pod("b", owns), c.pod("ended", owns, cluster.Exited(1)))
	c.workload("ReplicaSet", "by-hand", "")
	c.expect(c.examine())

	c.c.Kubectl(c, "delete", "-n", c.name, "deployment/web")
	reused, _ := c.workload("Deployment", "web", "")
	c.workload("ReplicaSet", "web-new", reused)
	c.workload("ReplicaSet", "released", `annotations: {deployment.kubernetes.io/revision: "3"}`)
	report := c.examine()
	c.expect(report, "orphaned-replicaset ReplicaSet/released: --cascade=orphan", "orphaned-replicaset ReplicaSet/web-old: still runs 2 pods")
	c.treat(report)
	c.expect(c.examine())
}

func blockingLeftovers(c clinic) {
	ref, _ := c.workload("Deployment", "api", "")
	_, owns := c.workload("ReplicaSet", "api-1", ref)
	dead := c.pod("dead", cluster.Exited(1), evicted, owns, func(p *corev1.Pod) { p.Labels["app"] = "api" })
	c.c.Create(c, dead)
	c.keep(c.pod("harmless", cluster.Exited(1), evicted))
	c.expect(c.examine())

	c.setStatus("deployment/api", `{"conditions":[{"type":"ReplicaFailure","status":"True","message":"exceeded quota: small, requested: count/pods=1"}]}`)
	report := c.examine()
	c.expect(report, "blocking-leftover Deployment/api: exceeded quota: small")
	c.treat(report)
	c.expect(c.examine())
	expect(c.T, "the dead pod", c.present(dead), 0)
	expect(c.T, "pods that must stay", c.present(c.stay...), len(c.stay))
}

func deleteUnderWay(c clinic) {
	ref, _ := c.workload("Deployment", "web", "")
	c.workload("ReplicaSet", "web-1", ref)
	c.c.Kubectl(c, "delete", "-n", c.name, "deployment/web")
	var lists atomic.Int64
	r := c.operate(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/replicasets") && lists.Add(1) == 2 {
			c.c.Kubectl(c, "delete", "-n", c.name, "replicaset/web-1") // The garbage collector catches up.
		}
		server.ServeHTTP(w, r)
	}, "doctor")
	expect(c.T, "readings", lists.Load(), 2)
	expectText(c.T, r.Stdout, "No findings")
}

func unavailableAPIService(c clinic) {
	c.c.Apply(c, `---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v3.calico.example.test},
 spec: {group: calico.example.test, version: v3, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: calico, name: api}}}`)
	c.c.Kubectl(c, "wait", "apiservice/v3.calico.example.test", "--for=condition=Available=False")
	report := c.examine()
	c.expect(report, "unavailable-apiservice APIService/v3.calico.example.test: Repair Service calico/api")
	c.onlyReads(report)
}

func staleBudget(c clinic) {
	app := func(name string) cluster.Shape {
		return func(p *corev1.Pod) { p.Labels = map[string]string{"app": name} }
	}
	crashing := func(p *corev1.Pod) {
		p.Status.Conditions = nil
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
	}
	c.workload("StatefulSet", "idle", "")
	c.budget("idle", "{matchLabels: {app: idle}}", 0)
	c.keep(c.pod("crashing", app("failing"), crashing), c.pod("half", app("web"), crashing),
		c.pod("starting", app("new"), func(p *corev1.Pod) { p.Status = corev1.PodStatus{Phase: corev1.PodPending} }))
	c.budget("in-use", "{matchLabels: {app: web}}", 1)
	c.budget("everything", "{}", 1)
	c.budget("new", "{matchLabels: {app: new}}", 0)
	c.expect(c.examine())

	c.budget("empty", "{matchLabels: {app: gone}}", 0)
	c.budget("failing", "{matchExpressions: [{key: app, operator: In, values: [failing]}]}", 0)
	report := c.examine()
	c.expect(report, "stale-budget PodDisruptionBudget/empty: selects no pod", "stale-budget PodDisruptionBudget/failing: only failing pods")
	c.treat(report)
	c.expect(c.examine(), "stale-budget PodDisruptionBudget/failing: only failing pods")
}

func finishedJobs(c clinic) {
	c.job("active", "", "", false)
	c.job("with-ttl", "", "ttlSecondsAfterFinished: 0", true)
	c.job("hook", "annotations: {helm.sh/hook: pre-install}", "", true)
	c.job("scheduled", c.cronJob("nightly"), "", true)
	c.expect(c.examine())

	c.job("migrate-1", "", "", true)
	c.job("migrate-2", "", "", true)
	report := c.examine()
	c.expect(report, "finished-jobs Namespace/"+c.name+": 2 finished Jobs")
	c.treat(report)
	c.expect(c.examine())
	expect(c.T, "Jobs left", c.get("jobs", "{.items[*].metadata.name}"), "active hook scheduled with-ttl")
}

func stuckLeftovers(c clinic) {
	agent := c.pod("agent", cluster.OwnedBy("apps/v1", "DaemonSet", "nodesweep"), func(p *corev1.Pod) {
		p.Labels = map[string]string{"app.kubernetes.io/name": "nodesweep"}
	})
	c.keep(agent, c.pod("young", cluster.Exited(1)))
	c.leftovers(2)
	c.expect(c.examine())

	c.c.End(c, agent, func(p *corev1.Pod) { p.Status.Conditions = nil })
	c.c.Remove(c, c.leftovers(1, func(p *corev1.Pod) { p.Finalizers = []string{"example.test/hold"} })[0])
	c.expect(c.examine("--min-age", "1h"), "stuck-leftover Pod/left2-0000: example.test/hold")

	// The command must name the same cluster, whatever is in the file's name.
	kubeconfig := cluster.WriteFile(c, `it's $(a) "file"`, c.c.Kubectl(c, "config", "view", "--raw"))
	report := c.examine("--kubeconfig", kubeconfig)
	c.expect(report, "stuck-leftover Node/"+c.name+": 2 leftovers overdue", "stuck-leftover Pod/left2-0000: example.test/hold")
	expectText(c.T, report.Findings[1].Command, `it'\''s $(a) "file"'`)
	c.treat(report)
	c.expect(c.examine(), "stuck-leftover Pod/left2-0000: example.test/hold")
	c.patch(c.doomed[2], `{"metadata":{"finalizers":null}}`)
	expect(c.T, "pods that must stay", c.present(c.stay...), len(c.stay))
}

const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

func volume(source corev1.VolumeSource) cluster.Shape {
	return func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: source}} }
}

func autoscalerHolds(c clinic) {
	disk := volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	pinned := cluster.Annotated(safeToEvict, "false")
	system := func(p *corev1.Pod) { p.Namespace = "kube-system" }
	c.keep(
		c.pod("ok-daemon", disk, pinned, cluster.OwnedBy("apps/v1", "DaemonSet", "logs")),
		c.pod("ok-mirror", disk, cluster.Ownerless, cluster.Annotated(corev1.MirrorPodAnnotationKey, "x")),
		c.pod("ok-ended", pinned, cluster.Ownerless, cluster.Exited(0)),
		c.pod("ok-marked", disk, cluster.Ownerless, cluster.Annotated(safeToEvict, "true")),
		c.pod("ok-memory", volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})),
		c.pod("ok-exempt", disk, cluster.Annotated(safeToEvict+"-local-volumes", "other,scratch")),
		c.pod("ok-system", system),
	)
	c.budget("roomy", "{matchLabels: {app: web}}", 1)
	inSystem := clinic{&scene{T: c.T, c: c.c, name: "kube-system"}}
	inSystem.budget("roomy", "{matchLabels: {app: web}}", 1)
	defer c.c.Kubectl(c, "delete", "-n", "kube-system", "pdb/roomy", "statefulset/dns")
	c.expect(c.examine("--node", c.name))

	ref, _ := c.workload("Deployment", "api", "")
	_, api := c.workload("ReplicaSet", "api-1", ref)
	_, bare := c.workload("ReplicaSet", "cache", "")
	_, dns := inSystem.workload("StatefulSet", "dns", "")
	c.job("nightly-1", c.cronJob("nightly"), "", false)
	_, nightly := c.owner("batch/v1", "Job", "nightly-1")
	c.keep(c.pod("api-a", api, pinned), c.pod("api-b", api, pinned), c.pod("dns-0", dns, system))
	c.keep(c.pod("cache-a", bare, disk), c.pod("nightly-a", nightly, disk), c.pod("debug", cluster.Ownerless),
		c.pod("pg-1", cluster.OwnedBy("db.example.test/v1", "Cluster", "pg")))
	c.budget("tight", "{matchLabels: {app: cache}}", 0)
	c.setStatus("pdb/tight", `{"desiredHealthy":1,"expectedPods":1}`)
	c.c.Kubectl(c, "annotate", "node", c.name, "cluster-autoscaler.kubernetes.io/scale-down-disabled=true")
	c.c.Kubectl(c, "taint", "node", c.name, "DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule")
	defer c.c.Kubectl(c, "delete", "node", c.name)

	report := c.examine("--node", c.name)
	c.expect(report,
		"autoscaler Node/"+c.name+": scale-down-disabled", "autoscaler StatefulSet/dns: until the pod is an hour old",
		`autoscaler Deployment/api: 2 pods (api-a, api-b): safe-to-evict is "false"`, "autoscaler ReplicaSet/cache: local storage (scratch)",
		"autoscaler Pod/debug: no controller", "autoscaler CronJob/nightly: later pods only", "autoscaler Pod/pg-1: does not count a Cluster",
		"autoscaler PodDisruptionBudget/tight: allows no disruption")
	table := strings.Join(strings.Fields(c.operate(nil, "doctor", "--node", c.name).Stdout), " ")
	expectText(c.T, table, c.name+" true DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule", "/api-a Running ReplicaSet false", "/debug Running <none> <unset>")

	c.treat(report)
	// Only templates with scratch space were changed.
	expect(c.T, "minAvailable", c.get("pdb/tight", "{.spec.minAvailable}"), "1")
	expect(c.T, "what was marked", c.get("deployments,replicasets,pods", `{range .items[?(@.spec.template.metadata.annotations)]}{.metadata.name}{end}`), "cache")
	expect(c.T, "the findings afterwards", len(c.examine("--node", c.name).Findings), len(report.Findings))
	expectText(c.T, c.get("cronjob/nightly", "{.spec.jobTemplate.spec.template.metadata.annotations}"), safeToEvict+`":"true"`)
}

func autoscalerEvidence(c clinic) {
	c.keep(c.pod("debug", cluster.Ownerless))
	const held = "autoscaler Pod/debug: no controller"
	c.expect(c.examine())
	c.expect(c.examine("--node", c.name), held)

	c.c.Kubectl(c, "create", "-n", "kube-system", "configmap", "cluster-autoscaler-status")
	c.expect(c.examine(), held)
	c.c.Kubectl(c, "delete", "-n", "kube-system", "configmap", "cluster-autoscaler-status")
	c.keep(c.pod("marked", cluster.Annotated(safeToEvict, "true")))
	c.expect(c.examine())
	c.keep(c.pod("aws-cluster-autoscaler-x"))
	c.expect(c.examine(), held)
}

func idleSettings(c clinic) {
	c.c.Apply(c, `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rollouts.argoproj.io},
 spec: {group: argoproj.io, scope: Namespaced, names: {kind: Rollout, plural: rollouts},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	c.await("the kind to be served", func() bool { return strings.Contains(c.c.Kubectl(c, "api-resources"), "Rollout") })
	c.workload("ReplicaSet", "web-1", "ownerReferences: [{apiVersion: argoproj.io/v1, kind: Rollout, name: web, uid: a, controller: true}]")
	c.workload("Deployment", "kept", "annotations: {nodesweep/keep: 'true'}")
	c.c.Kubectl(c, "annotate", "namespace", c.name, "nodesweep/keep=true")
	defer c.c.Kubectl(c, "annotate", "namespace", c.name, "nodesweep/keep-")
	c.setConfig("owners: [Rollout.argoproj.io, Rollouts.argoproj.io]")
	report := c.examine("--config", c.config)
	c.expect(report, "idle-owner Owner/Rollout.argoproj.io: only through ReplicaSets",
		"idle-owner Owner/Rollouts.argoproj.io: serves no such kind", "misplaced-annotation Namespace/"+c.name+": does nothing", "misplaced-annotation Deployment/kept: does nothing")
	c.onlyReads(report, "--config", c.config)
}

func blockedClaim(c clinic) {
	c.c.Apply(c, "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: "+c.name+"}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}")
	c.keep(c.pod("backup", cluster.Exited(0), cluster.OwnedBy("batch/v1", "Job", "backup"),
		volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}})))
	c.expect(c.examine())
	c.c.Kubectl(c, "delete", "-n", c.name, "pvc/data", "--wait=false")
	report := c.examine()
	c.expect(report, "blocked-claim PersistentVolumeClaim/data: backup (job-history)")
	c.onlyReads(report)
}

func missingPermission(c clinic) {
	c.job("migrate", "", "", true)
	c.c.Kubectl(c, "create", "-n", c.name, "serviceaccount", "viewer")
	c.c.Kubectl(c, "create", "clusterrole", "viewer", "--verb=list", "--resource=jobs,pods,nodes")
	c.c.Kubectl(c, "create", "clusterrolebinding", "viewer", "--clusterrole=viewer", "--serviceaccount="+c.name+":viewer")
	kubeconfig, _ := c.c.Endpoint().Kubeconfig(c, c.c.Kubectl(c, "create", "token", "-n", c.name, "viewer"))

	report := c.examine("--kubeconfig", kubeconfig)
	var notRun []string
	for _, n := range report.NotRun {
		notRun = append(notRun, n.Check)
		expectText(c.T, n.Error, "forbidden")
	}
	expect(c.T, "not run", fmt.Sprint(notRun), "[orphaned-replicaset unavailable-apiservice autoscaler stale-budget agent stuck-leftover blocking-leftover blocked-claim idle-owner misplaced-annotation]")
	expect(c.T, "the other checks go on", slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool { return f.Check == "finished-jobs" }), true)

	c.c.Kubectl(c, "delete", "-n", c.name, "job/migrate")
	r := cluster.Try(c, c.c.Command(c, binary, "doctor", "--kubeconfig", kubeconfig))
	expect(c.T, "exit status", r.Status, 1)
	expectText(c.T, r.Stdout, "0 findings, 10 checks not run")
}

func requestCount(c clinic) {
	c.operate(nil, "doctor", "--node", c.name)
	few := len(c.proxy.Seen(""))
	c.c.Load(c, cluster.Numbered(300, c.name, "bare", c.name, cluster.Ownerless))
	expectText(c.T, c.operate(nil, "doctor", "--node", c.name).Stdout, "300 findings")
	expect(c.T, "requests, with one more page", len(c.proxy.Seen(""))-few, few+1)
}
