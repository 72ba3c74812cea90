package doctor

import (
	"fmt"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// jobAge is how long somebody may still want a finished Job's logs.
const jobAge = 24 * time.Hour

func finishedJobs(s *State, o Options) (findings []Finding) {
	byNamespace := map[string][]string{}
	for _, job := range s.kinds[jobs] {
		old := !job.finishedAt.IsZero() && o.Now.Sub(job.finishedAt.Time) > jobAge
		willGo := job.hasTTL || job.DeletionTimestamp != nil
		// A tool that manages a Job would run it again.
		if old && !willGo && !managed(job) {
			byNamespace[job.Namespace] = append(byNamespace[job.Namespace], "job/"+job.Name)
		}
	}
	for namespace, names := range byNamespace {
		findings = append(findings, Finding{
			Kind: "Namespace", Name: namespace,
			parts: []string{fmt.Sprintf("It has %s over a day old, with no owner and no ttlSecondsAfterFinished. Kubernetes never removes such a Job. "+
				"Deleting a Job deletes its pods and their logs.",
				printable.Count(len(names), "finished Job"))},
			Command: o.kubectl(append([]string{"delete", "-n", namespace}, names...)...),
		})
	}
	return findings
}
