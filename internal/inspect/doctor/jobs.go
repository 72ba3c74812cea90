package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// jobAge is how long somebody may still want a finished Job's logs.
const jobAge = 24 * time.Hour

func finishedJobs(s *State, o Options) (findings []Finding) {
	byNamespace := map[string][]string{}
	for _, job := range s.kinds[jobs] {
		m := job.Metadata
		old := slices.ContainsFunc(job.Status.Conditions, func(c condition) bool {
			finished := cmp.Or(c.LastTransitionTime, job.Status.StartTime, m.CreationTimestamp)
			return (c.Type == "Complete" || c.Type == "Failed") && c.Status == "True" && o.Now.Sub(finished.Time) > jobAge
		})
		// A tool that manages a Job would run it again.
		if old && job.Spec.TTLSecondsAfterFinished == nil && !m.managed() && m.DeletionTimestamp == nil {
			byNamespace[m.Namespace] = append(byNamespace[m.Namespace], "job/"+m.Name)
		}
	}
	for namespace, names := range byNamespace {
		findings = append(findings, Finding{
			Kind: "Namespace", Name: namespace,
			Why: fmt.Sprintf("It has %s over a day old, with no owner and no ttlSecondsAfterFinished, which Kubernetes never removes. "+
				"Deleting a Job deletes its pods and their logs.",
				printable.Count(len(names), "finished Job")),
			Command: o.kubectl(append([]string{"delete", "-n", namespace}, names...)...),
		})
	}
	return findings
}
