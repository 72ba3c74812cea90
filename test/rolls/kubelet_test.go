package rolls

import (
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// The kubelets' times are a fifth of the real ones. An API server's cannot be changed.
const (
	leaseSeconds = 8
	renewEvery   = leaseSeconds * time.Second / 4
	givenUpAfter = 15 * time.Second
	// After these, a Lease shows that its writer has stopped. They allow a second for a time's rounding, and two for starting talosctl.
	kubeletShowsAfter = renewEvery + 5*time.Second + 3*time.Second
	serverShowsAfter  = 10*time.Second + 5*time.Second + 3*time.Second

	startTime = time.Second
	offTime   = 2 * time.Second
)

// kubelet is one node's. A write that fails is tried again at the next step, as a real one's is.
type kubelet struct {
	*roll
	name  string
	boots int
	// hasServer is true of a control-plane node whose Lease is simulated. The real server's own stands for the first node's.
	hasServer bool

	bootAt               time.Time // zero unless it is being rebooted
	diedAt, serverDiedAt time.Time // zero while they work
	renewedAt            time.Time
	// ran has the boot in which each pod last started, and told when each was first seen, or first seen to be deleted.
	ran        map[types.UID]int
	seen, told map[types.UID]time.Time
}

func (r *roll) register(name string, index int) *kubelet {
	k := &kubelet{roll: r, name: name, hasServer: index > 0 && index < r.planes}
	k.ran, k.seen, k.told = map[types.UID]int{}, map[types.UID]time.Time{}, map[types.UID]time.Time{}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	if index < r.planes {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	if name == r.tainted {
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	}
	node.Spec.Unschedulable = name == r.cordoned
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: name}}
	node.Status.Capacity = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	_, err := r.c.Admin.CoreV1().Nodes().Create(r.Context(), node, metav1.CreateOptions{})
	cluster.Check(r, err)
	return k
}

func (k *kubelet) isRebooting() bool { return !k.bootAt.IsZero() }

func (k *kubelet) step(now time.Time) {
	if !k.diedAt.IsZero() {
		return
	}
	if k.isRebooting() && now.After(k.bootAt) {
		k.bootAt = time.Time{}
		k.boots++
		k.reach(atBoot, k.name)
	}
	if now.Sub(k.renewedAt) >= renewEvery {
		k.renewedAt = now
		k.renew(corev1.NamespaceNodeLease, nil, leaseSeconds)
		if k.hasServer && k.serverDiedAt.IsZero() {
			k.renew(metav1.NamespaceSystem, map[string]string{"apiserver.kubernetes.io/identity": "kube-apiserver", corev1.LabelHostname: k.name}, 3600)
		}
	}
	if !k.postNode() {
		return
	}
	for _, p := range k.pods {
		if p.Spec.NodeName == k.name {
			k.syncPod(p.DeepCopy(), now)
		}
	}
}

func (k *kubelet) renew(namespace string, labels map[string]string, seconds int32) {
	leases := k.c.Admin.CoordinationV1().Leases(namespace)
	lease, err := leases.Get(k.Context(), k.name, metav1.GetOptions{})
	if err != nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: k.name, Labels: labels}}
	}
	lease.Spec = coordinationv1.LeaseSpec{LeaseDurationSeconds: &seconds, RenewTime: new(metav1.NowMicro())}
	_, _ = leases.Update(k.Context(), lease, metav1.UpdateOptions{}) // That makes a Lease too.
}

// postNode is true once the Node says what it should.
func (k *kubelet) postNode() bool {
	node := k.nodeNamed[k.name].DeepCopy()
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(), LastHeartbeatTime: metav1.Now()}
	if k.isRebooting() {
		ready.Status, ready.Message = corev1.ConditionFalse, "node is shutting down"
	}
	bootID := fmt.Sprint("boot-", k.boots)
	if node.Status.NodeInfo.BootID == bootID && node.Status.Conditions[0].Status == ready.Status {
		return true
	}
	node.Status.NodeInfo.BootID, node.Status.Conditions = bootID, []corev1.NodeCondition{ready}
	_, _ = k.c.Admin.CoreV1().Nodes().UpdateStatus(k.Context(), node, metav1.UpdateOptions{})
	return false
}

func (k *kubelet) syncPod(p *corev1.Pod, now time.Time) {
	pods := k.c.Admin.CoreV1().Pods(p.Namespace)
	boot, hasRun := k.ran[p.UID]
	crashes := k.crashes(p)
	switch {
	case p.DeletionTimestamp != nil:
		if !hasRun || cluster.Terminated(p) || since(k.told, p, now) >= k.stopTime {
			_ = pods.Delete(k.Context(), p.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(p.UID))})
		}
		return
	case cluster.Terminated(p):
		return
	case k.isRebooting() && (!hasRun || isDaemon(p)): // A DaemonSet's pod is among the last to stop, and restarts in place.
		return
	case k.isRebooting():
		qos := p.Status.QOSClass
		cluster.ShutDownWith(1)(p)
		p.Status.QOSClass = qos
	case since(k.seen, p, now) < startTime:
		return
	case hasRun && boot == k.boots && p.Status.Phase == corev1.PodRunning && isReady(p) != crashes:
		return
	default:
		k.start(p, crashes)
	}
	if _, err := pods.UpdateStatus(k.Context(), p, metav1.UpdateOptions{}); err == nil {
		k.ran[p.UID] = k.boots
	}
}

func since(first map[types.UID]time.Time, p *corev1.Pod, now time.Time) time.Duration {
	if first[p.UID].IsZero() {
		first[p.UID] = now
	}
	return now.Sub(first[p.UID])
}

func (k *kubelet) crashes(p *corev1.Pod) bool {
	which := k.app(p.Labels["app"]).crashes
	return which == "all" || which == "first" && strings.HasSuffix(p.Name, "-0")
}

func (k *kubelet) start(p *corev1.Pod, crashes bool) {
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	if crashes {
		ready.Status = corev1.ConditionFalse
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	}
	p.Status.Phase, p.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{ready}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", ContainerID: fmt.Sprint("sim://", p.UID, k.boots), State: state}}
}

func isDaemon(p *corev1.Pod) bool { return cluster.OwnerKind(p) == "DaemonSet" }

func isReady(p *corev1.Pod) bool {
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue && p.DeletionTimestamp == nil && !cluster.Terminated(p)
		}
	}
	return false
}
