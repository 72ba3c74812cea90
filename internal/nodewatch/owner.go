package nodewatch

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

func identityOf(p *policy.Pod, in *corev1.Pod) Identity {
	id := Identity{Namespace: p.Namespace, Pod: p.Name, UID: p.UID, OwnerKind: p.Owner.Kind, OwnerName: p.OwnerName, isMirror: p.Mirror}
	if owner := metav1.GetControllerOfNoCopy(in); owner != nil {
		id.OwnerUID = policy.Short(string(owner.UID))
		id.OwnerAPIVersion = policy.Short(owner.APIVersion)
		id.Workload = policy.Short(cmp.Or(topOwner(p, in.Labels, in.CreationTimestamp.Time), p.Owner.Kind+"/"+p.OwnerName))
	}
	return id
}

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
		return CronJobOf(p.OwnerName, created)
	}
	return ""
}

// CronJobOf knows that a CronJob names each Job after itself and the minute since 1970 for which it was due.
func CronJobOf(job string, now time.Time) string {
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
