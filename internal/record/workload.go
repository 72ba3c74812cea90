package record

import (
	"strconv"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// topOwner is the kind and name of what made a pod's controller, where that shows in the pod. Otherwise it is empty.
// An agent has no right to read the controller itself.
func topOwner(p *policy.Pod, labels map[string]string, created time.Time) string {
	switch p.Owner {
	case policy.ReplicaSet():
		// Each names its ReplicaSets after itself and the hash that it labels the pods with.
		if name, found := strings.CutSuffix(p.OwnerName, "-"+labels["pod-template-hash"]); found {
			return "Deployment/" + name
		}
		if name, found := strings.CutSuffix(p.OwnerName, "-"+labels["rollouts-pod-template-hash"]); found {
			return "Rollout/" + name
		}
	case policy.Job():
		return cronJobOf(p.OwnerName, created)
	}
	return ""
}

// cronJobOf knows that a CronJob names each Job after itself and the minute since 1970 for which it was due.
func cronJobOf(job string, now time.Time) string {
	const day, longestRun = 24 * time.Hour, 365 * 24 * time.Hour
	dash := strings.LastIndexByte(job, '-')
	minute, err := strconv.ParseInt(job[dash+1:], 10, 32)
	if dash <= 0 || err != nil {
		return ""
	}
	age := now.Sub(time.Unix(minute*60, 0))
	if age < -day || age > longestRun {
		return ""
	}
	return "CronJob/" + job[:dash]
}

// Workload is what an operator calls the pod's owner: Deployment/web, CronJob/backup, or else its controller's Kind/name. A bare pod has none.
func (p *Pod) Workload() string {
	switch {
	case p.topOwner != "":
		return p.topOwner
	case p.Owner == policy.Owner{}:
		return ""
	}
	return p.Owner.Kind + "/" + p.OwnerName
}
