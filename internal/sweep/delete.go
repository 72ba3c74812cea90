package sweep

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Client is the only client that can delete.
type Client struct{ kube.Writer }

// DeletePod deletes exactly the version of the pod that was judged, or nothing.
func (c Client) DeletePod(ctx context.Context, pod *policy.Pod) error {
	// With no name this would be a deletecollection, and with no version it would have no preconditions.
	named := pod.Namespace != "" && pod.Name != ""
	versioned := pod.UID != "" && pod.ResourceVersion != ""
	if !named || !versioned {
		return &kube.Error{Failure: kube.Refused, Err: fmt.Errorf("pod %s/%s lacks a name, UID or resourceVersion", pod.Namespace, pod.Name)}
	}
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{
		// The UID stops us from deleting a StatefulSet's replacement, which has the same name.
		UID: new(types.UID(pod.UID)),
		// The version stops us from deleting a pod that was opted out or orphaned since the verdict.
		ResourceVersion: &pod.ResourceVersion,
	}}
	return c.Send(ctx, func(api *rest.RESTClient) *rest.Request {
		return api.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(options)
	})
}
