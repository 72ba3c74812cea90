package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

const karpenterPool = "karpenter.sh/nodepool"

// karpenterHolds names each pod that keeps Karpenter from removing its node. A DaemonSet's can, too.
func karpenterHolds(s *State, o Options) (findings []Finding) {
	for _, p := range s.pods {
		isOnItsNode := o.covers(p.Node) && s.nodes[p.Node].ofKarpenter
		if isOnItsNode && p.Live() && forbidsDisruption(p, o.Now) {
			why := fmt.Sprintf("It holds %s against Karpenter: %s is %q, which somebody chose.", p.Node, workload.DoNotDisrupt, p.DoNotDisrupt)
			findings = append(findings, podTarget(p).findingOn(p.Node, o, why))
		}
	}
	return findings
}

// forbidsDisruption allows for an annotation that is a duration, which holds for so long after the pod's start.
func forbidsDisruption(p *workload.Pod, now time.Time) bool {
	lasts, err := time.ParseDuration(p.DoNotDisrupt)
	if err != nil {
		return p.DoNotDisrupt == "true"
	}
	started := time.Unix(cmp.Or(p.State.AdmittedAt, p.State.CreatedAt), 0)
	return now.Before(started.Add(lasts))
}
