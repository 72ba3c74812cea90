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
	unreadySince := max(p.State.CreatedAt, p.State.ReadySince)
	isBroken := slices.ContainsFunc(p.State.Containers, func(c nodewatch.Container) bool {
		return nodewatch.CannotStart(c.Waiting) || keepsCrashing(c, unreadySince)
	})
	return isBroken || now.Sub(time.Unix(unreadySince, 0)) > startTime+p.ProbeTime
}

// keepsCrashing knows a crash loop by its runs, since a kubelet shows CrashLoopBackOff for only a part of each round.
func keepsCrashing(c nodewatch.Container, unreadySince int64) bool {
	isDone := c.Now.HasEnd() && c.Now.Code == 0
	if isDone || c.Restarts < 2 {
		return false
	}
	lastFailed := c.Last.HasEnd() && c.Last.Code != 0
	return lastFailed && c.Last.Start >= unreadySince
}
