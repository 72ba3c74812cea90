package cluster

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const shutdownMessage = "Pod was terminated in response to imminent node shutdown."

// Shape changes a pod before it is created.
type Shape func(*corev1.Pod)

// Pod is a running ReplicaSet pod, changed by each shape in turn.
func Pod(namespace, name, node string, shapes ...Shape) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "example.test/app:1"}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
	OwnedBy("apps/v1", "ReplicaSet", "web")(pod)
	for _, shape := range shapes {
		shape(pod)
	}
	return pod
}

// OwnedBy sets the controller.
func OwnedBy(apiVersion, kind, name string) Shape {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID("uid-" + name), Controller: new(true)}}
	}
}

// Ownerless removes the controller.
func Ownerless(p *corev1.Pod) { p.OwnerReferences = nil }

// Annotated adds an annotation.
func Annotated(key, value string) Shape {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

// Exited ends the pod now, with no sign of why.
func Exited(code int32) Shape {
	return func(p *corev1.Pod) {
		now := metav1.Now()
		end := &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Completed", FinishedAt: now}
		p.Status = corev1.PodStatus{
			Phase:             corev1.PodSucceeded,
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: now}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Terminated: end}}},
		}
		if code != 0 {
			p.Status.Phase, end.Reason = corev1.PodFailed, "Error"
		}
	}
}

// ShutDownWith ends the pod as a kubelet does in a graceful shutdown.
func ShutDownWith(code int32) Shape {
	return func(p *corev1.Pod) {
		Exited(code)(p)
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
			Reason: corev1.PodReasonTerminationByKubelet, Message: shutdownMessage,
		})
		if code != 0 {
			p.Status.Reason, p.Status.Message = "Terminated", shutdownMessage
		}
	}
}

// OfDeployment makes the pod one of a Deployment's.
func OfDeployment(name string) Shape {
	return func(p *corev1.Pod) {
		p.Labels["pod-template-hash"] = "5d9c7"
		OwnedBy("apps/v1", "ReplicaSet", name+"-5d9c7")(p)
	}
}

// Saying gives an ended pod a termination message.
func Saying(message string) Shape {
	return func(p *corev1.Pod) { p.Status.ContainerStatuses[0].State.Terminated.Message = message }
}

// Refused ends the pod as a kubelet does that is given it during a shutdown.
func Refused(p *corev1.Pod) {
	p.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "NodeShutdown", Message: "Pod was rejected: Pod was rejected as the node is shutting down."}
}

// ShutDown is the commonest leftover: one that exited 0.
func ShutDown(p *corev1.Pod) { ShutDownWith(0)(p) }

// Terminated is true of a Succeeded or Failed pod.
func Terminated(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// OwnerKind is the controller's kind, or "".
func OwnerKind(p *corev1.Pod) string {
	if owner := metav1.GetControllerOf(p); owner != nil {
		return owner.Kind
	}
	return ""
}

// Numbered makes n pods, named prefix-0000 and up.
func Numbered(n int, namespace, prefix, node string, shapes ...Shape) (pods []*corev1.Pod) {
	for i := range n {
		pods = append(pods, Pod(namespace, fmt.Sprintf("%s-%04d", prefix, i), node, shapes...))
	}
	return pods
}

// CreatePod creates a pod with its status, and fills it in from the server's answer.
func (c *Cluster) CreatePod(ctx context.Context, pod *corev1.Pod) error {
	created, err := c.Admin.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.Status.QOSClass = created.Status.QOSClass
	created.Status = pod.Status
	if created, err = c.Admin.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, created, metav1.UpdateOptions{}); err == nil {
		*pod = *created
	}
	return err
}

// Create is CreatePod for many.
func (c *Cluster) Create(t T, pods ...*corev1.Pod) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for _, pod := range pods {
		group.Go(func() error { return c.CreatePod(t.Context(), pod) })
	}
	Check(t, group.Wait())
}

// End writes a pod's last status, as its kubelet would.
func (c *Cluster) End(t T, pod *corev1.Pod, how Shape) {
	t.Helper()
	ended := pod.DeepCopy()
	how(ended)
	ended.ResourceVersion, ended.Status.QOSClass = "", pod.Status.QOSClass
	_, err := c.Admin.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), ended, metav1.UpdateOptions{})
	Check(t, err)
}

// Remove deletes a pod at once, if it is there.
func (c *Cluster) Remove(t T, pod *corev1.Pod) {
	t.Helper()
	if err := c.Admin.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0)); !apierrors.IsNotFound(err) {
		Check(t, err)
	}
}

// Pods lists a namespace.
func (c *Cluster) Pods(t T, namespace string) []corev1.Pod {
	t.Helper()
	list, err := c.Admin.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	Check(t, err)
	return list.Items
}

// CreateNamespace creates a namespace.
func (c *Cluster) CreateNamespace(t T, name string) {
	t.Helper()
	_, err := c.Admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	Check(t, err)
}

// NodeState is what a kubelet would post.
type NodeState struct {
	Ready  bool
	Since  time.Time
	BootID string
	// ShuttingDown is the reason why it is not Ready.
	ShuttingDown bool
}

// LongReady is a node that settled long ago.
func LongReady() NodeState {
	return NodeState{Ready: true, Since: time.Now().Add(-2 * time.Hour), BootID: "boot-1"}
}

// SetNode posts a node's status, and registers the node if need be.
func (c *Cluster) SetNode(t T, name string, s NodeState) {
	t.Helper()
	nodes := c.Admin.CoreV1().Nodes()
	node, err := nodes.Get(t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		node, err = nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	}
	Check(t, err)
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(s.Since)}
	if s.Ready {
		ready.Status = corev1.ConditionTrue
	} else if s.ShuttingDown {
		ready.Message = "node is shutting down"
	}
	node.Status.Conditions, node.Status.NodeInfo.BootID = []corev1.NodeCondition{ready}, s.BootID
	_, err = nodes.UpdateStatus(t.Context(), node, metav1.UpdateOptions{})
	Check(t, err)
}
