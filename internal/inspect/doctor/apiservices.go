package doctor

import "fmt"

func unavailableAPIServices(s *State, o Options) (findings []Finding) {
	for _, api := range s.apiServices {
		backend := "its backend"
		if svc := api.Spec.Service; svc != nil {
			backend = fmt.Sprintf("Service %s/%s", svc.Namespace, svc.Name)
		}
		for _, c := range api.Status.Conditions {
			// A backend that is restarting is away for a while too.
			if c.Type == "Available" && c.Status != "True" && (c.Reason == "ServiceNotFound" || o.Now.Sub(c.LastTransitionTime.Time) > startTime) {
				findings = append(findings, Finding{
					Kind: "APIService", Name: api.Metadata.Name,
					Why: fmt.Sprintf("It is unavailable (%s: %s). That can stall the garbage collector, the likely cause where ReplicaSets "+
						"outlive their Deployments. Repair %s; delete the APIService only if that is gone for good.", c.Reason, c.Message, backend),
					Command: o.kubectl("describe", "apiservice/"+api.Metadata.Name),
				})
			}
		}
	}
	return findings
}
