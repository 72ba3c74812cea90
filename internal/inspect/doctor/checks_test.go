package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Each check is a function of what was read, so these need no server. Objects are written in YAML's flow style.

var now = time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC)

const (
	lately    = `"2026-01-02T23:59:00Z"`
	longAgo   = `"2026-01-01T00:00:00Z"`
	isReady   = "phase: Running, conditions: [{type: Ready, status: 'True'}]"
	crashing  = "phase: Running, containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]"
	emptyDir  = "volumes: [{name: scratch, emptyDir: {}}]"
	pinned    = "annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}"
	webLabels = "template: {metadata: {labels: {app: web}}}"
)

type scene struct {
	testing.TB
	State
	listed []*policyv1.PodDisruptionBudget
}

func newScene(t testing.TB) *scene {
	s := &scene{TB: t, State: *newState()}
	s.policy = policy.Default()
	s.nodes["n"] = node{Node: policy.Node{Ready: true}}
	return s
}

// decode lets a later key replace an earlier one, so that a case can override a default.
func (s *scene) decode(into any, format string, parts ...string) {
	var args []any
	for _, part := range parts {
		args = append(args, strings.TrimSuffix(", "+part, ", "))
	}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), into); err != nil {
		s.Fatal(err)
	}
}

func owned(kind, name string) string {
	version := map[string]string{"Job": "batch/v1", "CronJob": "batch/v1", "Rollout": "argoproj.io/v1"}[kind]
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true}]", cmp.Or(version, "apps/v1"), kind, name)
}

func (s *scene) pod(metadata, spec, status string) *scene {
	var p corev1.Pod
	s.decode(&p, "{metadata: {name: p, namespace: a, labels: {app: web}, creationTimestamp: "+longAgo+"%s}, spec: {nodeName: 'n'%s}, status: {a: a%s}}", metadata, spec, status)
	s.pods = append(s.pods, workload.NewPod(&p))
	return s
}

func (s *scene) object(kind resource, name, metadata, spec, status string) *scene {
	decode := func(into any) {
		s.decode(into, "{metadata: {namespace: a, name: "+name+", uid: "+name+"%s}, spec: {a: a%s}, status: {a: a%s}}", metadata, spec, status)
	}
	w := map[resource]func(func(any)) *object{
		namespaces: through(ofNamespace), claims: through(ofClaim), replicaSets: through(ofReplicaSet), deployments: through(ofDeployment),
		statefulSets: through(ofStatefulSet), jobs: through(ofJob), cronJobs: through(ofCronJob),
	}[kind](decode)
	if kind == namespaces {
		w.Namespace = ""
	}
	s.kinds[kind] = append(s.kinds[kind], w)
	return s
}

func through[T any](shrink func(*T) *object) func(decode func(any)) *object {
	return func(decode func(any)) *object {
		var whole T
		decode(&whole)
		return shrink(&whole)
	}
}

func (s *scene) budget(metadata, spec, status string) *scene {
	var b policyv1.PodDisruptionBudget
	s.decode(&b, "{metadata: {namespace: a, name: b%s}, spec: {selector: {matchLabels: {app: web}}%s}, status: {a: a%s}}", metadata, spec, status)
	s.listed = append(s.listed, &b)
	return s
}

func (s *scene) deployment(spec string) *scene {
	return s.object(deployments, "web", "", spec, "").object(replicaSets, "web-1", owned("Deployment", "web"), "", "")
}

// cases maps "name: kubectl's verb: words of the reason" to a scene. A name alone wants no finding.
type cases map[string]func(*scene)

func (all cases) run(t *testing.T, check func(*State, Options) []Finding) {
	for name, build := range all {
		s := newScene(t)
		build(s)
		s.budgets = workload.WithPods(s.listed, s.pods)
		findings, want := check(&s.State, Options{Now: now}), append(strings.SplitN(name, ": ", 3), "")
		if len(want) == 2 && len(findings) > 0 ||
			len(want) > 2 && (len(findings) != 1 || !strings.HasPrefix(afterTheProgram(findings[0].Command), want[1]) || !strings.Contains(findings[0].why(), want[2])) {
			t.Errorf("%s: got %+v", name, findings)
		}
	}
}

func afterTheProgram(command string) string {
	_, rest, _ := strings.Cut(command, " ")
	return rest
}

func TestStaleBudgets(t *testing.T) {
	cases{
		"nothing matches: delete":      func(s *scene) { s.budget("", "", "").deployment("") },
		"in a chart: describe: A tool": func(s *scene) { s.budget("annotations: {meta.helm.sh/release-name: x}", "", "") },
		"an operator's":                func(s *scene) { s.budget(owned("Cluster", "db"), "", "") },
		"scaled to zero":               func(s *scene) { s.budget("", "", "").deployment(webLabels) },
		"a CronJob between runs": func(s *scene) {
			s.budget("", "", "").object(cronJobs, "c", "", "jobTemplate: {spec: {"+webLabels+"}}", "")
		},
		"one pod of a StatefulSet at 0": func(s *scene) {
			s.budget("", "selector: {matchLabels: {statefulset.kubernetes.io/pod-name: db-0}}", "").object(statefulSets, "db", "", "", "")
		},
		"starting": func(s *scene) { s.budget("", "", "").pod("creationTimestamp: "+lately, "", "phase: Running") },
		"in a long readiness delay": func(s *scene) {
			s.budget("", "", "").pod("creationTimestamp: '2026-01-02T23:40:00Z'", "containers: [{readinessProbe: {initialDelaySeconds: 1800}}]", "phase: Running")
		},
		"restarted by a reboot": func(s *scene) {
			s.budget("", "", "").pod("", "", "phase: Running, conditions: [{type: Ready, status: 'False', lastTransitionTime: "+lately+"}]")
		},
		"one of two is Ready":            func(s *scene) { s.budget("", "", "").pod("", "", crashing).pod("", "", isReady) },
		"all failing: describe: failing": func(s *scene) { s.budget("", "", "").pod("", "", crashing) },
		"all failing, and let go":        func(s *scene) { s.budget("", "unhealthyPodEvictionPolicy: AlwaysAllow", "").pod("", "", crashing) },
	}.run(t, staleBudgets)
}

func TestYoungPodInACrashLoopIsFailingThroughout(t *testing.T) {
	const (
		failed  = "{terminated: {exitCode: 1, startedAt: '2026-01-02T23:59:30Z'}}"
		running = "{running: {startedAt: '2026-01-02T23:59:59Z'}}"
	)
	pod := func(restarts int, state, last string) func(*scene) {
		return func(s *scene) {
			status := fmt.Sprintf("phase: Running, containerStatuses: [{restartCount: %d, state: %s, lastState: %s}]", restarts, state, last)
			s.budget("", "", "").pod("creationTimestamp: "+lately, "", status)
		}
	}
	cases{
		"exited: describe: failing":        pod(2, failed, failed),
		"running again: describe: failing": pod(2, running, failed),
		"on its second try":                pod(1, running, failed),
		"done at its third":                pod(2, "{terminated: {exitCode: 0}}", failed),
		"stopped cleanly":                  pod(2, running, "{terminated: {exitCode: 0, startedAt: '2026-01-02T23:59:30Z'}}"),
		"failed before it was last Ready":  pod(2, running, "{terminated: {exitCode: 1, startedAt: "+longAgo+"}}"),
	}.run(t, staleBudgets)
}

func TestFinishedJobs(t *testing.T) {
	job := func(metadata, spec, at string) func(*scene) {
		return func(s *scene) {
			s.object(jobs, "j", metadata, spec, "conditions: [{type: Complete, status: 'True', lastTransitionTime: "+at+"}]")
		}
	}
	cases{
		"old: delete -n a job/j": job("", "", longAgo),
		"finished a minute ago":  job("", "", lately),
		"with a TTL":             job("", "ttlSecondsAfterFinished: 0", longAgo),
		"a Helm hook":            job("annotations: {helm.sh/hook: pre-install}", "", longAgo),
		"Argo CD's":              job("annotations: {argocd.argoproj.io/tracking-id: x}", "", longAgo),
		"Flux's":                 job("labels: {kustomize.toolkit.fluxcd.io/name: x}", "", longAgo),
		"owned":                  job("ownerReferences: [{kind: Backup}]", "", longAgo),
	}.run(t, finishedJobs)
}

func TestAutoscalerHolds(t *testing.T) {
	web, system := owned("ReplicaSet", "web-1"), ", namespace: kube-system"
	const moving, tight = "currentHealthy: 2, desiredHealthy: 2, expectedPods: 3", "currentHealthy: 1, desiredHealthy: 1, expectedPods: 1"
	const unscalable = "conditions: [{type: DisruptionAllowed, status: 'False', reason: SyncFailed, message: jobs.batch does not implement the scale subresource}]"
	cases{
		"a Deployment's emptyDir: patch -n a deployment/web: restarts its pods": func(s *scene) { s.deployment("").pod(web, emptyDir, isReady) },
		"the same, paused: patch: is paused":                                    func(s *scene) { s.deployment("paused: true").pod(web, emptyDir, isReady) },
		"a Rollout's: describe": func(s *scene) {
			s.object(replicaSets, "web-1", owned("Rollout", "r"), "", "").pod(web, emptyDir, isReady)
		},
		"a StatefulSet's: describe": func(s *scene) {
			s.object(statefulSets, "db", "", "", "").pod(owned("StatefulSet", "db"), emptyDir, isReady)
		},
		"pinned: describe: somebody chose": func(s *scene) { s.deployment("").pod(web+", "+pinned, emptyDir, isReady) },
		"bare: describe: no controller":    func(s *scene) { s.pod(system[2:], "", isReady) },
		"expendable":                       func(s *scene) { s.pod("", "priority: -11", isReady) },
		"at the cut-off: describe":         func(s *scene) { s.pod("", "priority: -10", isReady) },
		"old in kube-system":               func(s *scene) { s.pod(web+system+", "+pinned, emptyDir, isReady) },
		"one of three being moved": func(s *scene) {
			s.budget("", "", moving).pod(web, "", isReady).pod(web+", creationTimestamp: "+lately, "", "phase: Pending")
		},
		"one of three failing: describe: allows no disruption": func(s *scene) { s.budget("", "", moving).pod(web, "", isReady).pod(web, "", crashing) },
		"no room by design: describe: allows no disruption":    func(s *scene) { s.budget("", "", tight).pod(web, "", isReady) },
		"a budget that its controller has yet to count":        func(s *scene) { s.budget("", "", "").pod(web, "", isReady) },
		"a Job that has just begun, under maxUnavailable": func(s *scene) {
			s.budget("", "", unscalable).pod(owned("Job", "j")+", creationTimestamp: "+lately, "", isReady)
		},
		"one that runs on: describe: whole number in minAvailable": func(s *scene) { s.budget("", "", unscalable).pod(owned("Job", "j"), "", isReady) },
		"a bare pod that may go, under maxUnavailable: describe: whole number in minAvailable": func(s *scene) {
			s.budget("", "", "").pod("annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'}", "", isReady)
		},
		"a Pending pod":       func(s *scene) { s.budget("", "", tight).pod(web, "", "phase: Pending") },
		"unready, and let go": func(s *scene) { s.budget("", "unhealthyPodEvictionPolicy: AlwaysAllow", tight).pod(web, "", crashing) },
		"two budgets: describe: under two": func(s *scene) {
			s.budget("", "", "disruptionsAllowed: 1").budget("", "", "disruptionsAllowed: 1").pod(web, "", isReady)
		},
	}.run(t, autoscalerHolds)
	if s := newScene(t).pod(pinned, "", isReady); autoscalerInEvidence(&s.State) {
		t.Error("one annotated pod counts as an autoscaler")
	}
}

func TestOrphanedReplicaSets(t *testing.T) {
	const released = "annotations: {deployment.kubernetes.io/revision: '1'}"
	twice := func(s *scene) { s.earlierOrphans = orphans(s.kinds) }
	cases{
		"its Deployment is gone: delete": func(s *scene) {
			twice(s.object(replicaSets, "r", owned("Deployment", "x"), "", "").pod(owned("ReplicaSet", "r"), "", isReady))
		},
		"released and serving: describe": func(s *scene) {
			twice(s.object(replicaSets, "r", released, "", "").pod(owned("ReplicaSet", "r"), "", isReady))
		},
		"released and empty: delete":      func(s *scene) { twice(s.object(replicaSets, "r", released, "", "")) },
		"orphaned at one reading, so far": func(s *scene) { s.object(replicaSets, "r", released, "", "") },
	}.run(t, orphanedReplicaSets)
}

func TestBlockedClaims(t *testing.T) {
	const mounts, deleting = "volumes: [{persistentVolumeClaim: {claimName: data}}]", "deletionTimestamp: " + lately
	job := owned("Job", "j")
	cases{
		"a Job's pod: describe: p (job-history)": func(s *scene) { s.object(claims, "data", deleting, "", "").pod(job, mounts, "phase: Succeeded") },
		"not being deleted":                      func(s *scene) { s.object(claims, "data", "", "", "").pod(job, mounts, "phase: Succeeded") },
		"a running pod has it too": func(s *scene) {
			s.object(claims, "data", deleting, "", "").pod(job, mounts, "phase: Succeeded").pod("", mounts, isReady)
		},
		"a leftover that is about to go": func(s *scene) {
			s.object(claims, "data", deleting, "", "").pod(owned("ReplicaSet", "r"), mounts, "phase: Failed")
		},
	}.run(t, blockedClaims)
}

func TestIdleOwners(t *testing.T) {
	rollout := policy.Owner{Group: "argoproj.io", Kind: "Rollout"}
	only := func(s *scene) *scene { s.policy.Owners = []policy.Owner{rollout}; return s }
	cases{
		"not served: api-resources: serves no such kind":            func(s *scene) { only(s).unserved[rollout] = true },
		"through ReplicaSets: api-resources: lacks ReplicaSet.apps": func(s *scene) { only(s).object(replicaSets, "r", owned("Rollout", "r"), "", "") },
		"no controller: api-resources: without being": func(s *scene) {
			only(s).pod("ownerReferences: [{apiVersion: argoproj.io/v1, kind: Rollout}]", "", isReady)
		},
		"a controller":        func(s *scene) { only(s).pod(owned("Rollout", "r"), "", isReady) },
		"served, with no pod": func(s *scene) { only(s) },
	}.run(t, idleOwners)
}

func TestMisplacedAnnotations(t *testing.T) {
	const keep = "annotations: {nodesweep/keep: 'true'}"
	cases{
		"a Namespace: describe namespace/a: namespaces.exclude": func(s *scene) { s.object(namespaces, "a", keep, "", "") },
		"a Deployment: describe -n a deployment/web: template": func(s *scene) {
			s.object(deployments, "web", keep, "", "").object(replicaSets, "web-1", keep+", "+owned("Deployment", "web"), "", "")
		},
		"in the template too": func(s *scene) { s.object(statefulSets, "db", keep, "template: {metadata: {"+keep+"}}", "") },
	}.run(t, misplacedAnnotations)
}

func TestServerThatCannotBeReachedIsSaidOnce(t *testing.T) {
	s := newState()
	s.errs[serverVersion] = &kube.Error{Failure: kube.Unreachable, Err: errors.New("connection refused")}
	var table strings.Builder
	r := Examine(s, Options{})
	if err := r.WriteTable(&table); err != nil || strings.Count(table.String(), "connection refused") != 1 || len(r.NotRun) != len(lingeringChecks(false)) {
		t.Errorf("%v: %s", err, &table)
	}
}
