package doctor

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// startTime is how long a pod may take to start, beside what its probes allow for.
const startTime = 5 * time.Minute

func createdAt(p *workload.Pod) time.Time { return time.Unix(p.State.CreatedAt, 0) }

// isFailing is false of a pod that is still starting.
func isFailing(p *workload.Pod, now time.Time) bool {
	if !p.Live() || p.Ready() {
		return false
	}
	isBroken := slices.ContainsFunc(p.State.Containers, func(c nodewatch.Container) bool { return nodewatch.CannotStart(c.Waiting) })
	unreadySince := time.Unix(max(p.State.CreatedAt, p.State.ReadySince), 0)
	return isBroken || now.Sub(unreadySince) > startTime+p.ProbeTime
}
