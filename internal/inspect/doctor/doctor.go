// Package doctor explains what lingers in a cluster that a sweep must not touch. It only reads.
// Each check is a pure function over what was read.
package doctor

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// Options narrow the checks, and shape the commands that they suggest.
type Options struct {
	Node string
	Now  time.Time
	// ClusterFlags and PolicyFlags repeat the operator's own, so that a command means the same cluster and rule.
	ClusterFlags, PolicyFlags []string
}

// Finding is one thing that lingers.
type Finding struct {
	Check     string `json:"check"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Node      string `json:"node,omitempty"`
	Why       string `json:"why"`
	Command   string `json:"command"`
}

// NotRun is a check whose input could not be read.
type NotRun struct {
	Check  string `json:"check"`
	Error  string `json:"error"`
	Remedy string `json:"remedy"`
}

// Report is all that doctor has to say.
type Report struct {
	Findings []Finding    `json:"findings"`
	NotRun   []NotRun     `json:"notRun"`
	Nodes    []NodeReport `json:"nodes,omitempty"`
	Install  *Install     `json:"install,omitempty"`
	// SingleReplicas are workloads that any reboot of their node takes down. They are no findings.
	SingleReplicas []string `json:"singleReplicas,omitempty"`
	// Width is the terminal's, or 0 for none.
	Width int `json:"-"`
}

// Healthy is true if every check ran and found nothing.
func (r *Report) Healthy() bool { return len(r.Findings)+len(r.NotRun) == 0 }

func remedy(err error) string {
	if e, ok := errors.AsType[*kube.Error](err); ok {
		return e.Remedy()
	}
	return "mend that, or give doctor a config with --config"
}

// ready is true if all that a check needs was read. If not, it lists the check as not run.
func (r *Report) ready(check string, errs map[resource]error, needs ...resource) bool {
	for _, need := range needs {
		if err := errs[need]; err != nil {
			r.NotRun = append(r.NotRun, NotRun{check, err.Error(), remedy(err)})
			return false
		}
	}
	return true
}

func (r *Report) add(check string, findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, f := range findings {
		f.Check = check
		r.Findings = append(r.Findings, f)
	}
}

// Examine runs every check whose input was read.
func Examine(s *State, o Options) *Report {
	r := &Report{Findings: []Finding{}, NotRun: []NotRun{}}
	ready := func(check string, needs ...resource) bool { return r.ready(check, s.errs, needs...) }
	run := func(name string, check func(*State, Options) []Finding, needs ...resource) {
		if ready(name, needs...) {
			r.add(name, check(s, o))
		}
	}

	run("orphaned-replicaset", orphanedReplicaSets, replicaSets, deployments, pods)
	run("unavailable-apiservice", unavailableAPIServices, apiServices)
	if o.Node != "" || autoscalerInEvidence(s) {
		run("autoscaler", autoscalerHolds, append(workloadKinds(), nodes, pods, budgets)...)
		r.Nodes = nodeReports(s, o)
	} else {
		ready("autoscaler", nodes, pods, autoscalerStatus) // The evidence may be in what could not be read.
	}
	run("stale-budget", staleBudgets, append(workloadKinds(), budgets, pods)...)
	run("finished-jobs", finishedJobs, jobs)
	run("agent", deadAgents, theInstall, nodes)
	run("stuck-leftover", stuckLeftovers, pods, nodes, chosenPolicy)
	run("blocked-claim", blockedClaims, pods, nodes, claims, chosenPolicy)
	run("idle-owner", idleOwners, pods, replicaSets, discovery, chosenPolicy)
	run("misplaced-annotation", misplacedAnnotations, append(workloadKinds(), namespaces)...)
	if ready("install", serverVersion) {
		r.Install = installFor(s.version)
	}
	return r
}
