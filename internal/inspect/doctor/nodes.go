package doctor

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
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

type node struct {
	policy.Node
	taints            []string // the autoscaler's own
	scaleDownDisabled bool
	ofKarpenter       bool
	downSince         time.Time // zero if it is Ready, or nothing says
	agent             install.State
}

func newNode(in *corev1.Node) node {
	n := node{Node: policy.NewNode(in), scaleDownDisabled: in.Annotations[scaleDownDisabled] == "true"}
	n.ofKarpenter = in.Labels[karpenterPool] != ""
	if !n.Ready {
		n.downSince = policy.ReadyCondition(in).LastTransitionTime.Time
	}
	for _, taint := range in.Spec.Taints {
		if taint.Key == "ToBeDeletedByClusterAutoscaler" || taint.Key == "DeletionCandidateOfClusterAutoscaler" {
			n.taints = append(n.taints, taint.ToString())
		}
	}
	return n
}

// downFor is 0 where that is not known.
func (n node) downFor(now time.Time) time.Duration {
	if !policy.Credible(n.downSince, now) {
		return 0
	}
	return now.Sub(n.downSince)
}

func (n node) marked() bool { return n.scaleDownDisabled || len(n.taints) > 0 }

// autoscalerInEvidence keeps a cluster of fixed size from hearing about every emptyDir. Charts
// set safe-to-evict whether or not there is an autoscaler, so that is no evidence.
func autoscalerInEvidence(s *State) bool {
	for _, n := range s.nodes {
		if n.marked() {
			return true
		}
	}
	return s.hasAutoscalerStatus || slices.ContainsFunc(s.pods, isAutoscaler)
}

func isAutoscaler(p *workload.Pod) bool {
	names := strings.Join([]string{p.Name, p.Labels.Get("app"), p.Labels.Get("app.kubernetes.io/name")}, " ")
	return !p.Terminated() && strings.Contains(names, "cluster-autoscaler")
}

func disabledNodes(s *State, o Options) (findings []Finding) {
	for name, n := range s.nodes {
		if n.scaleDownDisabled && o.covers(name) {
			findings = append(findings, nodeTarget(name).finding(o, "Somebody annotated it scale-down-disabled, so the autoscaler never removes it."))
		}
	}
	return findings
}

// nodeReports has the node that was asked about, with its pods, or else every node that the autoscaler has marked.
func nodeReports(s *State, o Options) (reports []NodeReport) {
	if n, found := s.nodes[o.Node]; found {
		return []NodeReport{n.report(s.podsOn(o.Node))}
	}
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		if n := s.nodes[name]; n.marked() {
			reports = append(reports, n.report(nil))
		}
	}
	return reports
}

func (n node) report(pods []PodReport) NodeReport {
	return NodeReport{Name: n.Name, Taints: n.taints, ScaleDownDisabled: n.scaleDownDisabled, Pods: pods}
}

func (s *State) podsOn(node string) (pods []PodReport) {
	for _, p := range s.pods {
		if p.Node == node {
			pods = append(pods, PodReport{Namespace: p.Namespace, Name: p.Name, Phase: p.Phase, OwnerKind: p.Owner.Kind, SafeToEvict: p.SafeToEvict})
		}
	}
	return pods
}
