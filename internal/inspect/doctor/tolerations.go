package doctor

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// toleratesShutdown finds the workloads whose pods the scheduler puts on a node that is going down. A DaemonSet's belong there.
func toleratesShutdown(s *RebootState, o Options) (findings []Finding) {
	for _, g := range s.GroupsOn(o.Node) {
		kind, _ := g.Split()
		if kind != "Deployment" && kind != "StatefulSet" {
			continue
		}
		if why := whatItsTolerationsCost(g.Pods); why != "" {
			findings = append(findings, targetOf(g.Key).findingOn(o.Node, o, why))
		}
	}
	return findings
}

// whatItsTolerationsCost is empty if they do no harm.
func whatItsTolerationsCost(pods []*workload.Pod) string {
	harms := []struct{ taint, sentence string }{
		{corev1.TaintNodeNotReady, "It tolerates a node that is shutting down. Its new pods can be sent there again and again, and the kubelet rejects each, which leaves a dead pod."},
		{corev1.TaintNodeUnschedulable, "It tolerates a cordoned node, so a drain cannot be sure to move it."},
	}
	var sentences, tooWide []string
	for _, harm := range harms {
		for _, p := range pods {
			for _, t := range p.TolerationsOf(harm.taint) {
				sentences = appendNew(sentences, harm.sentence)
				tooWide = appendNew(tooWide, asWritten(t))
			}
		}
	}
	if len(sentences) == 0 {
		return ""
	}
	return fmt.Sprintf("%s Narrow the toleration %s to the taints that it needs, or to the effect NoExecute.", strings.Join(sentences, " "), printable.FewAnd(tooWide))
}

// asWritten is a toleration in YAML.
func asWritten(t corev1.Toleration) string {
	var fields []string
	for _, field := range [][2]string{{"key", t.Key}, {"operator", string(t.Operator)}, {"effect", string(t.Effect)}} {
		if field[1] != "" {
			fields = append(fields, field[0]+": "+field[1])
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
