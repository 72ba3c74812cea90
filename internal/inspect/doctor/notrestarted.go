package doctor

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// restartTime is twice the kubelet's longest backoff, during which a container can still show its last end.
const restartTime = 10 * time.Minute

// idleSince is when the last container of a Running pod ended, by its node's clock. It is zero if any has not, or waits to start.
func idleSince(in *corev1.Pod) (since time.Time) {
	if in.Status.Phase != corev1.PodRunning || len(in.Status.ContainerStatuses) == 0 {
		return time.Time{}
	}
	for _, c := range slices.Concat(in.Status.InitContainerStatuses, in.Status.ContainerStatuses) {
		if c.State.Terminated == nil {
			return time.Time{}
		}
		since = policy.Later(since, c.State.Terminated.FinishedAt.Time)
	}
	// An end that the kubelet made up has no time.
	for _, c := range in.Status.Conditions {
		if c.Type == corev1.PodReady {
			since = policy.Later(since, c.LastTransitionTime.Time)
		}
	}
	return since
}

// notRestarted finds the pods that look dead, and that their kubelet has neither started again nor ended.
func notRestarted(s *State, o Options) (findings []Finding) {
	for _, p := range s.pods {
		node := s.nodes[p.Node]
		isIdle := p.live() && !p.idleSince.IsZero()
		if !isIdle || !node.Ready || !o.covers(p.Node) {
			continue
		}
		idleFor := o.Now.Sub(p.idleSince.Add(node.Behind))
		kubeletHadItsTime := idleFor > restartTime && o.Now.Sub(node.SettleFrom) > restartTime
		if kubeletHadItsTime {
			findings = append(findings, p.target().findingOn(p.Node, o, fmt.Sprintf(
				"Its containers ended %s ago, and its kubelet has not started them again. Its phase is still Running, so no sweep takes it and no controller replaces it. "+
					"Its Events often say why, such as a volume or a network that is not there; otherwise read the kubelet's log on %s.", duration.HumanDuration(idleFor), p.Node)))
		}
	}
	return findings
}
