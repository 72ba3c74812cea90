package doctor

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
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
	*workload.Facts
	settings map[string]shutdownSettings
	jobs     *[]*batchv1.Job
}

func newRebootScene(t *testing.T) rebootScene {
	facts := &workload.Facts{Now: time.Now(), Controllers: workload.Controllers{ByKey: map[workload.Key]workload.Controller{}}}
	return rebootScene{t, facts, map[string]shutdownSettings{}, new([]*batchv1.Job)}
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
	s.Nodes, s.settings[name] = append(s.Nodes, n), decoded
}

func (s rebootScene) kill(node string) {
	at := slices.IndexFunc(s.Nodes, func(n *corev1.Node) bool { return n.Name == node })
	s.Nodes[at].Status.Conditions[0].Status = corev1.ConditionUnknown
}

func (s rebootScene) wants(owner string, pods int) {
	s.Controllers.ByKey[workload.Key{Namespace: "a", Workload: owner}] = workload.Controller{Wants: pods}
}

func (s rebootScene) pod(owner, node string, grace int64, shapes ...func(*corev1.Pod)) {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "p"}, Spec: corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: &grace}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	if kind, name, owned := strings.Cut(owner, "/"); owned {
		api := map[bool]string{true: "batch/v1", false: "apps/v1"}[kind == "Job"]
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: api, Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
		p.Labels = map[string]string{"app": name}
		s.wants(owner, workload.Unknown)
	}
	for _, shape := range shapes {
		shape(p)
	}
	s.Pods = append(s.Pods, workload.NewPod(p))
}

func priority(n int32) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Spec.Priority = &n } }
func notReady(p *corev1.Pod)             { p.Status.Conditions = nil }

func (s rebootScene) examine(o Options) *Report {
	state := newRebootState(*s.Facts, nil, o)
	state.jobs = *s.jobs
	for name, k := range state.kubelets {
		k.set(s.settings[name])
	}
	return ExamineReboot(state, o)
}

func TestEmptyListsAreNotNull(t *testing.T) {
	var out strings.Builder
	if err := newRebootScene(t).examine(Options{}).WriteJSON(&out); err != nil || strings.Contains(out.String(), "null") {
		t.Error(err, out.String())
	}
}

func TestWhatARebootWouldCutShortOrLose(t *testing.T) {
	s := newRebootScene(t)
	s.node("down", "Talos (v1.12.6)", talosDefaults)
	s.kill("down")
	s.node("talos", "Talos (v1.12.6)", talosDefaults)
	s.node("off", "Talos (v1.12.6)", `{"shutdownGracePeriod": "0s"}`)
	s.node("groups", "Talos (v1.12.6)", byPriority)
	s.pod("StatefulSet/db", "talos", 120)
	s.pod("StatefulSet/db", "off", 120)
	s.pod("Deployment/mail", "talos", 60)
	s.pod("Deployment/web", "talos", 30)
	s.pod("Deployment/web", "off", 30, notReady)
	s.pod("Deployment/pair", "talos", 30)
	s.pod("Deployment/pair", "talos", 30)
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
		{"metadata": {"uid": "again"}, "spec": {"backoffLimit": 2}, "status": {"failed": 1}}]`, s.jobs)

	r, got := s.examine(Options{}), ""
	for _, f := range r.Findings {
		_, patch, _ := strings.Cut(f.Command, "extraConfig")
		got += fmt.Sprintln(f.Check, f.Kind+"/"+f.Name, f.Node, strings.FieldsFunc(patch, func(r rune) bool { return r < '0' || r > '9' }))
	}
	const want = `node-down Node/down down []
already-short Deployment/web  []
no-graceful-shutdown Node/off off [30 10]
grace-cut-short DaemonSet/low groups []
grace-cut-short DaemonSet/csi talos [165 45]
grace-cut-short StatefulSet/db talos [165 45]
grace-cut-short Deployment/mail talos [165 45]
grace-cut-short DaemonSet/pg talos []
grace-cut-short DaemonSet/sleeps talos [165 45]
grace-cut-short DaemonSet/snoozes talos [165 45]
all-on-one-node Deployment/pair talos []
not-replaced TaskRun/build talos []
not-replaced Job/last talos []
not-replaced Pod/p talos []
running-job Job/again talos []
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
		0: {"For now, no drain of this node would get past a/PodDisruptionBudget/db.", "allows 0 disruptions. A reboot stops them all, whatever the budget says. It allows no eviction now"},
		1: {"This command does that.", "has 2 Ready pods on n, and allows 1 disruption. A reboot stops them all, whatever the budget says. Drain first"},
		2: {"This command does that."},
	} {
		s := newRebootScene(t)
		s.node("n", "Talos (v1.12.6)", talosDefaults)
		s.node("other", "Talos (v1.12.6)", talosDefaults)
		for _, node := range []string{"n", "n", "other"} {
			s.pod("StatefulSet/db", node, 120)
		}
		s.budget("db", policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, DisruptionsAllowed: allowed})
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
		p.Status.Conditions[0].LastTransitionTime = metav1.NewTime(s.Now)
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", RestartCount: 1}}
	})
	if f := s.examine(Options{Node: "n"}).Findings[0]; f.Check != "already-short" || !strings.Contains(f.Why, "0 of 2 Ready (a pod has only just restarted)") {
		t.Errorf("%+v", f)
	}
}

func (s rebootScene) budget(app string, status policyv1.PodDisruptionBudgetStatus) {
	s.Budgets = append(s.Budgets, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: app},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
		Status:     status,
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
	s.pod("StatefulSet/db", "n", 120)
	s.budget("db", policyv1.PodDisruptionBudgetStatus{Conditions: []metav1.Condition{failed}})
	s.expectTable(map[string]int{failed.Message: 1, "get past a/PodDisruptionBudget/db": 1, "moves them within": 0})
}

func TestDrainIsNotAdvisedWithoutABudget(t *testing.T) {
	s := twoNodes(t)
	s.pod("Deployment/web", "n", 30)
	s.pod("Deployment/web", "n", 30)
	s.expectTable(map[string]int{"give them a PodDisruptionBudget and then drain": 1, "drain first": 0})
	s.budget("web", policyv1.PodDisruptionBudgetStatus{ExpectedPods: 2, DisruptionsAllowed: 1})
	s.expectTable(map[string]int{"give them a PodDisruptionBudget": 0, "drain first": 1})
	s.Nodes[1].Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	s.expectTable(map[string]int{"no drain helps, as the pod p can run on no other node": 1, "follow waits": 1})
	s.Nodes[1].Spec.Unschedulable = true
	s.expectTable(map[string]int{"no drain helps": 1, "follow waits": 0})
}

func TestPodThatRunsOnceUnderABudgetIsMeantToKeepRunning(t *testing.T) {
	s := twoNodes(t)
	s.pod("InstanceManager/engine", "n", 30, func(p *corev1.Pod) {
		p.Spec.RestartPolicy = corev1.RestartPolicyNever
		p.OwnerReferences[0].APIVersion = "longhorn.io/v1beta2"
	})
	s.budget("engine", policyv1.PodDisruptionBudgetStatus{ExpectedPods: 1})
	s.expectTable(map[string]int{"Let it finish first": 0, "get past": 0, "may lift it during a drain": 1})
}

func TestWorkloadOnSeveralNodesIsExplainedOnce(t *testing.T) {
	s := twoNodes(t)
	s.pod("Deployment/web", "other", 30)
	s.budget("web", policyv1.PodDisruptionBudgetStatus{ExpectedPods: 1})
	s.pod("StatefulSet/db", "n", 120)
	s.pod("StatefulSet/db", "other", 120)
	s.expectTable(map[string]int{
		"It asks for 120s": 1, "a pod that ignores SIGTERM uses all of the time": 1, "n, other": 1, "$ talosctl patch": 2, "other: For now, no drain": 1,
	})
}

func TestDeadNodeIsOneFinding(t *testing.T) {
	for name, ofTheDead := range map[string]func(*corev1.Pod){
		"its pods still read as Ready": func(*corev1.Pod) {},
		"they have been marked":        notReady,
		"they are Terminating":         func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) },
	} {
		s := twoNodes(t)
		s.kill("other")
		for _, owner := range []string{"StatefulSet/db", "Deployment/web", "Deployment/web"} {
			s.pod(owner, "n", 30)
			s.pod(owner, "other", 30, ofTheDead)
		}
		s.wants("StatefulSet/db", 2)
		s.wants("Deployment/web", 4)
		s.budget("db", policyv1.PodDisruptionBudgetStatus{ExpectedPods: 2, DesiredHealthy: 1})
		for _, owner := range []string{"Deployment/mail", "Job/backup", ""} {
			s.pod(owner, "other", 30, ofTheDead)
		}
		r := s.examine(Options{})
		if len(r.Findings) != 1 || !strings.Contains(r.Findings[0].Why, "these lack Ready pods: a/Deployment/web, a/StatefulSet/db") || len(r.SingleReplicas) > 0 {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestWorkloadThatLacksAPodIsNoSingleReplica(t *testing.T) {
	s := twoNodes(t)
	s.pod("Deployment/web", "n", 30)
	s.wants("Deployment/web", 2)
	s.expectTable(map[string]int{"1 of 2 Ready": 1, "With one replica": 0, "Spread them": 0})
}

func TestBudgetThatADaemonSetBreaksIsNotToldToDrain(t *testing.T) {
	s := twoNodes(t)
	s.pod("DaemonSet/dns", "n", 30)
	s.budget("dns", policyv1.PodDisruptionBudgetStatus{ExpectedPods: 1})
	s.expectTable(map[string]int{"which no drain moves": 1, "Drain first": 0, "follow waits": 0})
}
