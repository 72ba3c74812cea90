package doctor

import (
	"fmt"
	"slices"

	"github.com/nodesweep/nodesweep/internal/printable"
)

func finishedJobs(s *State, o Options) (findings []Finding) {
	byNamespace := map[string][]string{}
	for _, job := range s.jobs {
		m := job.Metadata
		finished := slices.ContainsFunc(job.Status.Conditions, func(c condition) bool {
			return (c.Type == "Complete" || c.Type == "Failed") && c.Status == "True"
		})
		if finished && job.Spec.TTLSecondsAfterFinished == nil && !m.controlledBy("batch/v1", "CronJob") && m.DeletionTimestamp == nil {
			byNamespace[m.Namespace] = append(byNamespace[m.Namespace], "job/"+m.Name)
		}
	}
	for namespace, names := range byNamespace {
		findings = append(findings, Finding{
			Kind: "Namespace", Name: namespace,
			Why: fmt.Sprintf("It has %s with no CronJob owner and no ttlSecondsAfterFinished, which Kubernetes never removes. "+
				"Deleting a Job deletes its pods and their logs, and a GitOps tool that manages it will run it again.",
				printable.Count(len(names), "finished Job")),
			Command: o.kubectl(append([]string{"delete", "-n", namespace}, names...)...),
		})
	}
	return findings
}
