package sweep

import (
	"context"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Summary is what a sweep deleted, and what it left.
type Summary struct {
	Swept    int
	Duration time.Duration
	Counts
}

// Counts are of pods that were not deleted. Failed are those that were tried and are still there, however often.
type Counts struct{ WouldSweep, Gone, Failed, Waiting, Kept int }

// addVerdict counts a pod that was not tried.
func (c *Counts) addVerdict(action policy.Action, dryRun bool) {
	switch {
	case action == policy.Keep:
		c.Kept++
	case action == policy.Wait:
		c.Waiting++
	case dryRun:
		c.WouldSweep++
	}
}

// Counts judges the node's terminated pods as they stand.
func (a *Agent) Counts() (counts Counts) {
	view := a.view.Snapshot()
	settings := a.sweeper.Settings()
	for _, pod := range view.Pods {
		if !pod.Terminated() {
			continue
		}
		action := policy.Decide(&a.view.ForTheRule(pod).Pod, &view.Node.Node, settings.Policy, view.Now).Action
		taken := a.sweeper.progress.get(pod.UID)
		failing := taken.attempts > 0 && !taken.deleted
		if action == policy.Delete && failing {
			counts.Failed++
			continue
		}
		counts.addVerdict(action, settings.DryRun)
	}
	return counts
}

// reportSweeps sleeps until a sweep begins, and then looks often whether it is over.
func (a *Agent) reportSweeps(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.sweeper.tally.begun:
		}
		for !a.sweeper.tally.over() {
			kube.Sleep(ctx, quietTime/4)
			if ctx.Err() != nil {
				return
			}
		}
		a.finishSweep()
	}
}

func (a *Agent) finishSweep() {
	summary := a.sweeper.tally.take()
	if summary.Swept > 0 {
		summary.Counts = a.Counts()
		a.sweeper.Reporter.SweepFinished(summary)
	}
}
