package doctor

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// restartTime is twice the kubelet's longest backoff, during which a container can still show its last end.
const restartTime = 10 * time.Minute

// idleSince is when the last container of a Running pod ended, by its node's clock. It is zero if any has not, or waits to start.
func idleSince(p *workload.Pod) time.Time {
	if p.State.Phase != corev1.PodRunning || len(p.State.Containers) == 0 {
		return time.Time{}
	}
	since := p.State.ReadySince // An end that the kubelet made up has no time.
	for _, c := range p.State.Containers {
		if c.Now == nil || !c.Now.Ended {
			return time.Time{}
		}
		since = max(since, c.Now.End)
	}
	if since == 0 {
		return time.Time{}
	}
	return time.Unix(since, 0)
}

// notRestarted finds the pods that look dead, and that their kubelet has neither started again nor ended.
func notRestarted(s *State, o Options) (findings []Finding) {
	for _, p := range s.pods {
		node := s.nodes[p.Node]
		since := idleSince(p)
		isIdle := p.Live() && !since.IsZero()
		if !isIdle || !node.Ready || !o.covers(p.Node) {
			continue
		}
		idleFor := o.Now.Sub(since.Add(node.Behind))
		kubeletHadItsTime := idleFor > restartTime && o.Now.Sub(node.SettleFrom) > restartTime
		if kubeletHadItsTime {
			findings = append(findings, podTarget(p).findingOn(p.Node, o, fmt.Sprintf(
				"Its containers ended %s ago, and its kubelet has not started them again. Its phase is still Running, so no sweep takes it and no controller replaces it. "+
					"Its Events often say why, such as a volume or a network that is not there; otherwise read the kubelet's log on %s.", duration.HumanDuration(idleFor), p.Node)))
		}
	}
	return findings
}
