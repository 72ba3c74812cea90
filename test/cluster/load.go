package cluster

import (
	"bytes"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// Load stores many pods that differ only in name, node and what each shape does to them, far faster than Create can. The first
// goes through the server, and the rest are copies of what it made, written straight to etcd.
func (c *Cluster) Load(t T, pods []*corev1.Pod, each ...Shape) {
	t.Helper()
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{c.env.ControlPlane.Etcd.URL.String()}, Logger: zap.NewNop()})
	Check(t, err)
	defer etcd.Close()
	c.Create(t, pods[0])
	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	// One revision each: a watch that resumes in the middle of a shared one skips the rest of it.
	var group errgroup.Group
	group.SetLimit(16)
	for _, pod := range pods[1:] {
		name, node := pod.Name, pod.Spec.NodeName
		*pod = *pods[0]
		pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		pod.Name, pod.Spec.NodeName, pod.UID, pod.ResourceVersion = name, node, uuid.NewUUID(), ""
		for _, shape := range each {
			pod.Status = *pod.Status.DeepCopy()
			shape(pod)
		}
		var stored bytes.Buffer
		Check(t, encoder.Encode(pod, &stored))
		group.Go(func() error {
			_, err := etcd.Put(t.Context(), "/registry/pods/"+pod.Namespace+"/"+pod.Name, stored.String())
			return err
		})
	}
	Check(t, group.Wait())
	last := pods[len(pods)-1]
	Await(t, time.Minute, "the server's cache to hold the pods", func() bool {
		cached, err := c.Admin.CoreV1().Pods(last.Namespace).Get(t.Context(), last.Name, metav1.GetOptions{ResourceVersion: "0"})
		return err == nil && cached.UID == last.UID
	})
}
