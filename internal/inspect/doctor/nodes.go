package doctor

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// NodeReport is what the autoscaler has written on a node, and with --node its pods.
type NodeReport struct {
	Name              string      `json:"name"`
	Taints            []string    `json:"taints,omitempty"`
	ScaleDownDisabled bool        `json:"scaleDownDisabled"`
	Pods              []PodReport `json:"pods,omitempty"`
}

// PodReport is one pod and its autoscaler annotation.
type PodReport struct {
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	Phase       string `json:"phase"`
	OwnerKind   string `json:"ownerKind"`
	SafeToEvict string `json:"safeToEvict"`
}

func newNode(in *corev1.Node) node {
	n := node{Node: policy.NewNode(in), scaleDownDisabled: in.Annotations[scaleDownDisabled] == "true"}
	for _, taint := range in.Spec.Taints {
		if taint.Key == "ToBeDeletedByClusterAutoscaler" || taint.Key == "DeletionCandidateOfClusterAutoscaler" {
			n.taints = append(n.taints, taint.ToString())
		}
	}
	return n
}

func (n node) marked() bool { return n.scaleDownDisabled || len(n.taints) > 0 }

// autoscalerInEvidence keeps a cluster of fixed size from hearing about every emptyDir. Charts
// set safe-to-evict whether or not there is an autoscaler, so that is no evidence.
func autoscalerInEvidence(s *State) bool {
	return s.hasAutoscalerStatus ||
		slices.ContainsFunc(slices.Collect(maps.Values(s.nodes)), node.marked) ||
		slices.ContainsFunc(s.pods, func(p *pod) bool {
			return !p.Terminated() && p.isAutoscaler()
		})
}

func (p *pod) isAutoscaler() bool {
	return slices.ContainsFunc([]string{p.Name, p.labels["app"], p.labels["app.kubernetes.io/name"]}, func(name string) bool {
		return strings.Contains(name, "cluster-autoscaler")
	})
}

func disabledNodes(s *State, o Options) (findings []Finding) {
	for name, n := range s.nodes {
		if n.scaleDownDisabled && (o.Node == "" || o.Node == name) {
			findings = append(findings, Finding{
				Kind: "Node", Name: name, Node: name,
				Why:     "Somebody annotated it scale-down-disabled, so the autoscaler never removes it.",
				Command: o.kubectl("describe", "node/"+name),
			})
		}
	}
	return findings
}

func nodeReports(s *State, o Options) (reports []NodeReport) {
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		n := s.nodes[name]
		if name != o.Node && (o.Node != "" || !n.marked()) {
			continue
		}
		report := NodeReport{Name: name, Taints: n.taints, ScaleDownDisabled: n.scaleDownDisabled}
		for _, p := range s.pods {
			if name == o.Node && p.Node == name {
				report.Pods = append(report.Pods, PodReport{p.Namespace, p.Name, p.Phase, p.Owner.Kind, p.safeToEvict})
			}
		}
		reports = append(reports, report)
	}
	return reports
}
