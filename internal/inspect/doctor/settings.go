package doctor

import (
	"slices"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// idleOwners finds entries of the config's owners that load, and can match no pod.
func idleOwners(s *State, o Options) (findings []Finding) {
	controls := map[policy.Owner]bool{}
	lesser := map[policy.Owner]bool{}
	indirect := map[policy.Owner]bool{}
	for _, p := range s.pods {
		controls[p.Owner] = true
		for _, owner := range p.LesserOwners {
			lesser[owner] = true
		}
	}
	for _, rs := range s.kinds[replicaSets] {
		if ref := rs.controller(); ref != nil {
			indirect[ownerOf(ref)] = true
		}
	}
	for _, owner := range customOwners(s.policy) {
		f := Finding{Kind: "Owner", Name: owner.String(), Command: o.kubectl("api-resources", "--api-group="+owner.Group)}
		switch {
		case controls[owner]:
			continue
		case s.unserved[owner]:
			f = f.saying("The config lists it in owners, and this cluster serves no such kind. Check its spelling and its group.")
		case indirect[owner]:
			f = f.saying("The config lists it in owners, but it owns pods only through ReplicaSets. ReplicaSet.apps is what sweeps those.")
		case lesser[owner]:
			f = f.saying("The config lists it in owners, but it owns pods without being their controller, and only a controller counts.")
		default:
			continue
		}
		if !slices.Contains(s.policy.Owners, policy.ReplicaSet()) {
			f = f.saying("The list lacks ReplicaSet.apps, so no Deployment's pod is swept.")
		}
		findings = append(findings, f)
	}
	return findings
}

// customOwners leaves out Kubernetes' own, which the config's parser has checked.
func customOwners(p policy.Policy) []policy.Owner {
	return slices.DeleteFunc(slices.Clone(p.Owners), func(o policy.Owner) bool { return o.Group == "" || o.Group == "apps" })
}

// misplacedAnnotations finds ours where they do nothing, and somebody believes that pods are kept.
func misplacedAnnotations(s *State, o Options) (findings []Finding) {
	for _, w := range slices.Concat(s.kinds[namespaces], s.workloads()) {
		// A Job's pods stay anyway, and a Deployment copies its annotations to its ReplicaSets.
		if w.kind == "Job" || w.kind == "CronJob" || w.ofADeployment() {
			continue
		}
		for _, key := range []string{policy.KeepAnnotation, policy.MinAgeAnnotation} {
			value, set := w.Annotations[key]
			_, inTemplate := w.template.Annotations[key]
			if set && value != "false" && !inTemplate {
				findings = append(findings, w.target().finding(o, key+whyItDoesNothing(w.kind)))
			}
		}
	}
	return findings
}

func whyItDoesNothing(kind string) string {
	if kind == "Namespace" {
		return " does nothing on a Namespace, which the agents cannot read. Use namespaces.exclude or an override in the config."
	}
	return " does nothing on its own metadata. Put it in the pod template, which restarts the pods, or add an override to the config."
}
