package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

const (
	talosDefaults = `{"shutdownGracePeriod": "30s", "shutdownGracePeriodCriticalPods": "10s"}`
	byPriority    = `{"shutdownGracePeriodByPodPriority": [{"priority": 1000, "shutdownGracePeriodSeconds": 90}, {"priority": 10, "shutdownGracePeriodSeconds": 40}]}`
)

type rebootScene struct {
	*testing.T
	*RebootState
}

func newRebootScene(t *testing.T) rebootScene {
	return rebootScene{t, &RebootState{kubelets: map[string]*kubelet{}, now: time.Now()}}
}

func (s rebootScene) decode(text string, into any) {
	if err := json.Unmarshal([]byte(text), into); err != nil {
		s.Fatal(err)
	}
}

func (s rebootScene) node(name, osImage, settings string) {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	n.Status.NodeInfo.OSImage = osImage
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	var decoded shutdownSettings
	s.decode(settings, &decoded)
	s.nodes, s.kubelets[name] = append(s.nodes, n), newKubelet(n)
	s.kubelets[name].set(decoded)
}

func (s rebootScene) pod(owner, node string, grace int64, shapes ...func(*corev1.Pod)) *workload.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "p"}, Spec: corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: &grace}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	if kind, name, owned := strings.Cut(owner, "/"); owned {
		api := map[bool]string{true: "batch/v1", false: "apps/v1"}[kind == "Job"]
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: api, Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
	}
	for _, shape := range shapes {
		shape(p)
	}
	s.pods = append(s.pods, newStoppingPod(p))
	return s.pods[len(s.pods)-1].Pod
}

func priority(n int32) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Spec.Priority = &n } }
func notReady(p *corev1.Pod)             { p.Status.Conditions = nil }

func (s rebootScene) examine(o Options) *Report {
	var pods []*workload.Pod
	for _, p := range s.pods {
		pods = append(pods, p.Pod)
	}
	s.groups = workload.NewOwners(nil).Groups(s.Context(), pods, s.budgets)
	return ExamineReboot(s.RebootState, o)
}

func TestWhatARebootWouldCutShortOrLose(t *testing.T) {
	s := newRebootScene(t)
	s.kubelets["down"] = &kubelet{err: errors.New("no answer")}
	s.node("talos", "Talos (v1.12.6)", talosDefaults)
	s.node("off", "Talos (v1.12.6)", `{"shutdownGracePeriod": "0s"}`)
	s.node("groups", "Talos (v1.12.6)", byPriority)
	s.pod("StatefulSet/db", "talos", 120)
	s.pod("StatefulSet/db", "off", 120)
	s.pod("Deployment/mail", "talos", 60)
	s.pod("Deployment/web", "talos", 30)
	s.pod("Deployment/web", "down", 30, notReady)
	s.pod("DaemonSet/csi", "talos", 45, priority(nodewatch.CriticalPriority))
	s.pod("DaemonSet/pg", "talos", 1800)
	s.pod("DaemonSet/high", "groups", 90, priority(5000))
	s.pod("DaemonSet/low", "groups", 90)
	s.pod("Job/last", "talos", 30)
	s.pod("Job/again", "talos", 30)
	s.pod("TaskRun/build", "talos", 30, func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever })
	s.pod("", "talos", 30)
	for name, hook := range map[string]corev1.LifecycleHandler{
		"sleeps": {Sleep: &corev1.SleepAction{Seconds: 25}}, "naps": {Sleep: &corev1.SleepAction{Seconds: 5}},
		"snoozes": {Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "/bin/sleep 20; nginx -s quit"}}},
	} {
		s.pod("DaemonSet/"+name, "talos", 30, func(p *corev1.Pod) {
			p.Spec.Containers = []corev1.Container{{Lifecycle: &corev1.Lifecycle{PreStop: &hook}}}
		})
	}
	s.decode(`[{"metadata": {"uid": "last"}, "spec": {"backoffLimit": 2}, "status": {"failed": 2}},
		{"metadata": {"uid": "again"}, "spec": {"backoffLimit": 2}, "status": {"failed": 1}}]`, &s.jobs)

	r, got := s.examine(Options{}), ""
	for _, f := range r.Findings {
		_, patch, _ := strings.Cut(f.Command, "extraConfig")
		got += fmt.Sprintln(f.Check, f.Kind+"/"+f.Name, f.Node, strings.FieldsFunc(patch, func(r rune) bool { return r < '0' || r > '9' }))
	}
	const want = `already-short Deployment/web  []
no-graceful-shutdown Node/off off [30 10]
grace-cut-short DaemonSet/low groups []
grace-cut-short DaemonSet/csi talos [165 45]
grace-cut-short StatefulSet/db talos [165 45]
grace-cut-short Deployment/mail talos [165 45]
grace-cut-short DaemonSet/pg talos []
grace-cut-short DaemonSet/sleeps talos [165 45]
grace-cut-short DaemonSet/snoozes talos [165 45]
all-on-one-node Deployment/web talos []
not-replaced TaskRun/build talos []
not-replaced Job/last talos []
not-replaced Pod/p talos []
`
	if got != want || len(r.NotRun) != 2 || fmt.Sprint(r.SingleReplicas) != "[a/Deployment/mail]" {
		t.Errorf("%s%+v %v", got, r.NotRun, r.SingleReplicas)
	}
}

func TestAdviceIsWhatCanWorkOnThatNode(t *testing.T) {
	const noTimeForOrdinaryPods = `{"shutdownGracePeriodByPodPriority": [{"priority": 0, "shutdownGracePeriodSeconds": 0}]}`
	for _, c := range []struct{ os, settings, has, lacks string }{
		{"Talos (v1.13.2)", talosDefaults, `{"machine":{"kubelet":{"extraConfig":{"shutdownGracePeriod":"130s"`, "KubeletConfig"},
		{"Talos (v1.14.0)", talosDefaults, `"kind":"KubeletConfig","config":{"shutdownGracePeriod":"130s"`, "InhibitDelayMaxSec"},
		{"Talos (v1.14.0)", "{}", `use the second command, and otherwise the first.talosctl patch machineconfig --nodes n --patch '{"machine"`, "InhibitDelayMaxSec"},
		{"Ubuntu 24.04", talosDefaults, "InhibitDelayMaxSec must then be at least 130", "alos"},
		{"Ubuntu 24.04", "{}", "InhibitDelayMaxSec must then be at least 30", "alos"},
		{"Talos (v1.14.0)", byPriority, "shutdownGracePeriodByPodPriority", "shutdownGracePeriod "},
		{"Talos (v1.14.0)", noTimeForOrdinaryPods, "shutdownGracePeriodByPodPriority", "talosctl"},
	} {
		s := newRebootScene(t)
		s.node("n", c.os, c.settings)
		s.pod("StatefulSet/db", "n", 120)
		f := s.examine(Options{}).Findings[0]
		if text := f.Why + f.Command + f.OtherCommand; !strings.Contains(text, c.has) || strings.Contains(text, c.lacks) {
			t.Errorf("%s, %s: %s", c.os, c.settings, text)
		}
	}
}

func TestBudgetIsNamedWhereARebootBreaksItOrItRefusesTheDrain(t *testing.T) {
	for allowed, want := range map[int32][]string{
		0: {"For now, evictions from this node are refused by a/PodDisruptionBudget/db.", "has 2 Ready pods on n, and lets 0 be down. A reboot asks no budget. It allows no eviction now."},
		1: {"as this does.", "has 2 Ready pods on n, and lets 1 be down. A reboot asks no budget. Drain first"},
		2: {"as this does."},
	} {
		s := newRebootScene(t)
		s.node("n", "Talos (v1.12.6)", talosDefaults)
		s.node("other", "Talos (v1.12.6)", talosDefaults)
		delete(s.kubelets, "other") // It is not the one that is asked about.
		s.budgets = []*workload.Budget{{
			PodDisruptionBudget: &policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "db"}, Status: policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, DisruptionsAllowed: allowed},
			},
			Pods: []*workload.Pod{s.pod("StatefulSet/db", "n", 120), s.pod("StatefulSet/db", "n", 120), s.pod("StatefulSet/db", "other", 120)},
		}}
		findings := s.examine(Options{Node: "n"}).Findings
		if !slices.EqualFunc(findings, want, func(f Finding, text string) bool { return strings.Contains(f.Why, text) }) {
			t.Errorf("with %d allowed: %+v", allowed, findings)
		}
	}
}

func TestDaemonSetIsNotToldToDrain(t *testing.T) {
	for _, grace := range []int64{120, 1800} {
		s := newRebootScene(t)
		s.node("n", "Talos (v1.12.6)", talosDefaults)
		s.pod("DaemonSet/csi", "n", grace)
		if why := strings.ToLower(s.examine(Options{}).Findings[0].Why); strings.Contains(why, "drain first") || !strings.Contains(why, "a drain leaves this pod") {
			t.Error(why)
		}
	}
}

func TestOnlyReadyPodCountsThoughItHasJustRestarted(t *testing.T) {
	s := newRebootScene(t)
	s.node("n", "Talos (v1.12.6)", talosDefaults)
	s.pod("StatefulSet/db", "other", 30, notReady)
	s.pod("StatefulSet/db", "n", 30, func(p *corev1.Pod) {
		p.Status.Conditions[0].LastTransitionTime = metav1.NewTime(s.now)
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", RestartCount: 1}}
	})
	if f := s.examine(Options{Node: "n"}).Findings[0]; f.Check != "already-short" || !strings.Contains(f.Why, "0 of 2 Ready (a pod has only just restarted)") {
		t.Errorf("%+v", f)
	}
}

func (s rebootScene) budget(status policyv1.PodDisruptionBudgetStatus, pods ...*workload.Pod) {
	s.budgets = append(s.budgets, &workload.Budget{
		PodDisruptionBudget: &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "db"}, Status: status}, Pods: pods,
	})
}

func (s rebootScene) expectTable(counts map[string]int) {
	s.Helper()
	var table strings.Builder
	if err := s.examine(Options{}).WriteTable(&table); err != nil {
		s.Fatal(err)
	}
	for text, want := range counts {
		if got := strings.Count(table.String(), text); got != want {
			s.Errorf("%q is there %d times, want %d:\n%s", text, got, want, &table)
		}
	}
}

func twoNodes(t *testing.T) rebootScene {
	s := newRebootScene(t)
	s.node("n", "Talos (v1.12.6)", talosDefaults)
	s.node("other", "Talos (v1.12.6)", talosDefaults)
	return s
}

func TestBudgetThatCannotBeCountedIsNamed(t *testing.T) {
	s := twoNodes(t)
	failed := metav1.Condition{Reason: policyv1.SyncFailedReason, Message: "jobs.batch does not implement the scale subresource"}
	s.budget(policyv1.PodDisruptionBudgetStatus{Conditions: []metav1.Condition{failed}}, s.pod("StatefulSet/db", "n", 120))
	s.expectTable(map[string]int{failed.Message: 1, "refused by a/PodDisruptionBudget/db": 1, "moves them within": 0})
}

func TestDrainIsNotAdvisedWithoutABudget(t *testing.T) {
	s := twoNodes(t)
	pods := []*workload.Pod{s.pod("Deployment/web", "n", 30), s.pod("Deployment/web", "n", 30)}
	s.expectTable(map[string]int{"give them a PodDisruptionBudget and then drain": 1, "drain first": 0})
	s.budget(policyv1.PodDisruptionBudgetStatus{ExpectedPods: 2, DisruptionsAllowed: 1}, pods...)
	s.expectTable(map[string]int{"give them a PodDisruptionBudget": 0, "drain first": 1})
	s.nodes[1].Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	s.expectTable(map[string]int{"no drain helps": 1, "follow waits": 0})
}

func TestPodThatRunsOnceUnderABudgetIsMeantToKeepRunning(t *testing.T) {
	s := twoNodes(t)
	engine := s.pod("InstanceManager/engine", "n", 30, func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever })
	s.budget(policyv1.PodDisruptionBudgetStatus{ExpectedPods: 1}, engine)
	s.expectTable(map[string]int{"Let it finish first": 0, "would be refused": 0, "It allows no eviction now": 1})
}

func TestWorkloadOnSeveralNodesIsExplainedOnce(t *testing.T) {
	s := twoNodes(t)
	s.budget(policyv1.PodDisruptionBudgetStatus{ExpectedPods: 1}, s.pod("Deployment/web", "other", 30))
	s.pod("StatefulSet/db", "n", 120)
	s.pod("StatefulSet/db", "other", 120)
	s.expectTable(map[string]int{
		"It asks for 120s": 1, "a pod that ignores SIGTERM uses all of the time": 1, "n, other": 1, "$ talosctl patch": 2, "other: For now, evictions": 1,
	})
}
