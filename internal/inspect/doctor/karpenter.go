package doctor

import (
	"fmt"
	"time"
)

const (
	karpenterPool = "karpenter.sh/nodepool"
	doNotDisrupt  = "karpenter.sh/do-not-disrupt"
)

// karpenterHolds names each pod that keeps Karpenter from removing its node. A DaemonSet's can, too.
func karpenterHolds(s *State, o Options) (findings []Finding) {
	for _, p := range s.pods {
		isOnItsNode := o.covers(p.Node) && s.nodes[p.Node].ofKarpenter
		if isOnItsNode && p.live() && p.forbidsDisruption(o.Now) {
			why := fmt.Sprintf("It holds %s against Karpenter: %s is %q, which somebody chose.", p.Node, doNotDisrupt, p.doNotDisrupt)
			findings = append(findings, p.target().findingOn(p.Node, o, why))
		}
	}
	return findings
}

// forbidsDisruption allows for an annotation that is a duration, which holds for so long after the pod's start.
func (p *pod) forbidsDisruption(now time.Time) bool {
	lasts, err := time.ParseDuration(p.doNotDisrupt)
	if err != nil {
		return p.doNotDisrupt == "true"
	}
	return now.Before(p.started.Add(lasts))
}
