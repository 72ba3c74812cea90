package workload

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Unknown is the count of a controller that has none, or could not be asked.
const Unknown = -1

// Controller is what was read of a workload's.
type Controller struct {
	// Wants is its count of pods.
	Wants    int
	MinReady time.Duration
	// Gone is true if the controller is. It then wants no pod.
	Gone bool
	// Failure is the message of its ReplicaFailure condition: why it cannot make a pod.
	Failure string
	Owners  []metav1.OwnerReference
	// Unread is why it could not be read.
	Unread error
}

func unread(why error) Controller { return Controller{Wants: Unknown, Unread: why} }

// Controllers are those that were asked about.
type Controllers struct {
	Lineage Lineage
	ByKey   map[Key]Controller
}

func (all Controllers) of(key Key) Controller {
	c, wasAsked := all.ByKey[key]
	if !wasAsked {
		return unread(errNotAskedYet)
	}
	return c
}

// newController takes one of any kind, by the fields that most have in common.
func newController(in *unstructured.Unstructured) (c Controller, hasReplicas bool) {
	// A field that is not a number counts as absent.
	minReady, _, _ := unstructured.NestedInt64(in.Object, "spec", "minReadySeconds")
	replicas, hasReplicas, _ := unstructured.NestedInt64(in.Object, "spec", "replicas")
	scheduled, isLikeADaemonSet, _ := unstructured.NestedInt64(in.Object, "status", "desiredNumberScheduled")
	c = Controller{Wants: Unknown, MinReady: time.Duration(minReady) * time.Second, Failure: replicaFailure(in), Owners: in.GetOwnerReferences()}
	switch {
	case hasReplicas:
		c.Wants = int(replicas)
	case isLikeADaemonSet:
		c.Wants = int(scheduled)
	}
	return c, hasReplicas
}

func replicaFailure(controller *unstructured.Unstructured) string {
	conditions, _, _ := unstructured.NestedSlice(controller.Object, "status", "conditions")
	for _, each := range conditions {
		c, _ := each.(map[string]any)
		if c["type"] == "ReplicaFailure" && c["status"] == "True" {
			message, _ := c["message"].(string)
			return message
		}
	}
	return ""
}
