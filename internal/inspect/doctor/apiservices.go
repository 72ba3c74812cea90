package doctor

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// apiService stands in for a type that is not among the API's own: it comes with the aggregator's module.
type apiService struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Service *struct{ Namespace, Name string }
	}
	Status struct{ Conditions []metav1.Condition }
}

func unavailableAPIServices(s *State, o Options) (findings []Finding) {
	for _, api := range s.apiServices {
		available := meta.FindStatusCondition(api.Status.Conditions, "Available")
		if available == nil || available.Status == metav1.ConditionTrue {
			continue
		}
		mayBeRestarting := available.Reason != "ServiceNotFound" && o.Now.Sub(available.LastTransitionTime.Time) <= startTime
		if mayBeRestarting {
			continue
		}
		backend := "its backend"
		if svc := api.Spec.Service; svc != nil {
			backend = fmt.Sprintf("Service %s/%s", svc.Namespace, svc.Name)
		}
		findings = append(findings, target{kind: "APIService", name: api.Metadata.Name}.finding(o, fmt.Sprintf(
			"It is unavailable (%s: %s). That can stall the garbage collector, the likely cause where ReplicaSets "+
				"outlive their Deployments. Repair %s; delete the APIService only if that is gone for good.", available.Reason, available.Message, backend)))
	}
	return findings
}
