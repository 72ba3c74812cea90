package follow

import (
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// scene is a cluster of the nodes a, b and c. The gate is asked about a, with --drains.
type scene struct {
	Gate
	facts workload.Facts
	pods  []*corev1.Pod
}

type shape = func(*corev1.Pod)

func newScene() *scene {
	s := &scene{Gate: Gate{Node: "a", Drains: true}}
	s.facts = workload.Facts{Now: at(0), Controllers: workload.Controllers{ByKey: map[workload.Key]workload.Controller{}}}
	for _, name := range []string{"a", "b", "c"} {
		s.facts.Nodes = append(s.facts.Nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
	}
	return s
}

func (s *scene) node(name string) *corev1.Node { return named(s.facts.Nodes, name) }

func (s *scene) notReady(name string) {
	s.node(name).Status.Conditions[0].Status = corev1.ConditionUnknown
}

func (s *scene) cordon(names ...string) {
	for _, name := range names {
		s.node(name).Spec.Unschedulable = true
	}
}

func (s *scene) taint(names ...string) {
	for _, name := range names {
		s.node(name).Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	}
}

func writtenAgo(name string, seconds int64) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{corev1.LabelHostname: name},
		CreationTimestamp: metav1.NewTime(at(-9000)), ManagedFields: []metav1.ManagedFieldsEntry{{Time: new(metav1.NewTime(at(-seconds)))}},
	}}
}

func (s *scene) lease(node string, secondsAgo int64) *coordinationv1.Lease {
	lease := writtenAgo(node, secondsAgo)
	s.facts.Leases.Kubelets = append(s.facts.Leases.Kubelets, lease)
	return lease
}

func renewedAgo(lease *coordinationv1.Lease, seconds int64) *coordinationv1.Lease {
	lease.Spec.RenewTime = new(metav1.NewMicroTime(at(-seconds)))
	return lease
}

// controlPlane takes the hosts whose API servers write their Leases, and those whose have stopped.
func (s *scene) controlPlane(nodes, writing, silent string) {
	for name := range strings.FieldsSeq(nodes) {
		s.node(name).Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	for hosts, secondsAgo := range map[string]int64{writing: 11, silent: 16} {
		for host := range strings.FieldsSeq(hosts) {
			s.facts.Leases.Servers = append(s.facts.Leases.Servers, writtenAgo(host, secondsAgo))
		}
	}
}

// run gives a workload a Ready pod on each of some nodes. Its controller wants as many as it has.
func (s *scene) run(owner, nodes string, shapes ...shape) {
	kind, name, _ := strings.Cut(owner, "/")
	for node := range strings.FieldsSeq(nodes) {
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "x", Name: fmt.Sprint(name, "-", len(s.pods)), Labels: map[string]string{"app": name},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}},
			},
			Spec:   corev1.PodSpec{NodeName: node},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
		for _, change := range shapes {
			change(p)
		}
		s.pods = append(s.pods, p)
		s.controller(owner, func(c *workload.Controller) { c.Wants++ })
	}
}

func (s *scene) controller(owner string, change func(*workload.Controller)) {
	key := workload.Key{Namespace: "x", Workload: owner}
	c := s.facts.Controllers.ByKey[key]
	change(&c)
	s.facts.Controllers.ByKey[key] = c
}

func (s *scene) wants(owner string, pods int) {
	s.controller(owner, func(c *workload.Controller) { c.Wants = pods })
}

// budget has the status that Kubernetes gives it for the pods so far. It selects the app of its own name, and any more.
func (s *scene) budget(name string, minAvailable int32, more ...string) *policyv1.PodDisruptionBudget {
	apps := append([]string{name}, more...)
	b := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: name}}
	b.Spec.MinAvailable = new(intstr.FromInt32(minAvailable))
	b.Spec.Selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: apps}}}
	b.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DesiredHealthy: minAvailable}
	for _, p := range s.pods {
		if slices.Contains(apps, p.Labels["app"]) {
			b.Status.ExpectedPods++
			b.Status.CurrentHealthy += int32(len(p.Status.Conditions))
		}
	}
	b.Status.DisruptionsAllowed = max(0, b.Status.CurrentHealthy-minAvailable)
	s.facts.Budgets = append(s.facts.Budgets, b)
	return b
}

// needsADrain is two members of three on a.
func (s *scene) needsADrain(shapes ...shape) {
	s.run("StatefulSet/db", "a a b", shapes...)
	s.budget("db", 2)
}

func (s *scene) judge() Verdict {
	facts := s.facts
	for _, p := range s.pods {
		facts.Pods = append(facts.Pods, workload.NewPod(p))
	}
	return s.Judge(workload.NewCluster(facts))
}

func crashing(p *corev1.Pod) {
	p.Status.Conditions = nil
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
}

func pending(p *corev1.Pod) { p.Status = corev1.PodStatus{Phase: corev1.PodPending} }

func dead(p *corev1.Pod) { p.Status = corev1.PodStatus{Phase: corev1.PodFailed} }

func justRestarted(p *corev1.Pod) {
	p.Status.Conditions[0].LastTransitionTime = metav1.NewTime(at(0).Add(-workload.Steady + time.Second))
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}}
}

func toleratesAll(p *corev1.Pod) {
	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func toleratesDedicated(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated"}} }

func selectsItsNode(p *corev1.Pod) {
	p.Spec.NodeSelector = map[string]string{corev1.LabelHostname: p.Spec.NodeName}
}

func needsOneOf(nodes ...string) shape {
	return func(p *corev1.Pod) {
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: nodes}}}
		required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
}

func api(version string) shape {
	return func(p *corev1.Pod) { p.OwnerReferences[0].APIVersion = version }
}

func bare(p *corev1.Pod) { p.OwnerReferences = nil }

func runsOnce(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }

func static(p *corev1.Pod) {
	p.Name = p.Labels["app"] + "-" + p.Spec.NodeName
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: p.Spec.NodeName, Controller: new(true)}}
}

// inSet makes it a pod of one of its Deployment's ReplicaSets.
func inSet(hash string) shape {
	return func(p *corev1.Pod) {
		p.Labels["pod-template-hash"] = hash
		p.OwnerReferences[0].Kind = "ReplicaSet"
		p.OwnerReferences[0].Name += "-" + hash
	}
}

func byCustomResource() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "ceph.rook.io/v1", Kind: "CephCluster", Name: "rook"}}
}
