// Package doctor explains what lingers in a cluster that a sweep must not touch. It only reads.
// Each check is a pure function over what was read.
package doctor

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// Options narrow the checks, and shape the commands that they suggest.
type Options struct {
	Node string
	// Namespace narrows the checks before a reboot.
	Namespace string
	Now       time.Time
	// These repeat the operator's own, so that a command means the same cluster and rule.
	ClusterFlags, ConfigFlags, AgeFlags []string
}

// covers is true of the node that was asked about, or of every node if none was.
func (o Options) covers(node string) bool { return o.Node == "" || o.Node == node }

// Finding is one thing that lingers.
type Finding struct {
	Check     string `json:"check"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Node      string `json:"node,omitempty"`
	Why       string `json:"why"`
	Command   string `json:"command"`
	// OtherCommand is for where Why says that it applies instead.
	OtherCommand string `json:"otherCommand,omitempty"`

	// parts are what Why is made of, once the check has run. The table says each once, for however many nodes.
	parts []string
}

// saying adds to its reason. It passes over what is empty.
func (f Finding) saying(parts ...string) Finding {
	f.parts = appendNew(slices.Clone(f.parts), parts...)
	return f
}

func (f Finding) why() string { return strings.Join(f.parts, " ") }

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

func newReport() *Report { return &Report{Findings: []Finding{}, NotRun: []NotRun{}} }

// check is a function of what was read.
type check[S any] struct {
	name  string
	find  func(S, Options) []Finding
	needs []resource
}

// run adds the check's findings to a report, or lists it as not run if it lacks what it needs.
func (c check[S]) run(r *Report, state S, errs map[resource]error, o Options) {
	for _, need := range c.needs {
		if err := errs[need]; err != nil {
			r.NotRun = append(r.NotRun, NotRun{c.name, err.Error(), remedy(err)})
			return
		}
	}
	findings := c.find(state, o)
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	// Several pods of one workload can give the same.
	for _, f := range slices.CompactFunc(findings, func(a, b Finding) bool { return reflect.DeepEqual(a, b) }) {
		f.Check = c.name
		f.Why = f.why()
		r.Findings = append(r.Findings, f)
	}
}

func lingeringChecks(withAutoscaler bool) []check[*State] {
	autoscaler := check[*State]{"autoscaler", autoscalerHolds, append(workloadKinds(), nodes, pods, budgets)}
	if !withAutoscaler {
		// The signs of an autoscaler may be in what could not be read.
		autoscaler = check[*State]{"autoscaler", noFindings, []resource{nodes, pods, autoscalerStatus}}
	}
	return []check[*State]{
		{"orphaned-replicaset", orphanedReplicaSets, []resource{replicaSets, deployments, pods}},
		{"unavailable-apiservice", unavailableAPIServices, []resource{apiServices}},
		autoscaler,
		{"stale-budget", staleBudgets, append(workloadKinds(), budgets, pods)},
		{"finished-jobs", finishedJobs, []resource{jobs}},
		{"agent", deadAgents, []resource{theInstall, nodes}},
		{"stuck-leftover", stuckLeftovers, []resource{pods, nodes, chosenPolicy}},
		{"blocking-leftover", blockingLeftovers, []resource{pods, nodes, replicaSets, deployments, statefulSets, chosenPolicy}},
		{"not-restarted", notRestarted, []resource{pods, nodes}},
		{"stuck-terminating", stuckTerminating, []resource{pods, nodes}},
		{"blocked-claim", blockedClaims, []resource{pods, nodes, claims, chosenPolicy}},
		{"idle-owner", idleOwners, []resource{pods, replicaSets, discovery, chosenPolicy}},
		{"misplaced-annotation", misplacedAnnotations, append(workloadKinds(), namespaces)},
		{"install", noFindings, []resource{serverVersion}},
	}
}

func noFindings(*State, Options) []Finding { return nil }

// Examine runs every check whose input was read.
func Examine(s *State, o Options) *Report {
	r := newReport()
	withAutoscaler := o.Node != "" || autoscalerInEvidence(s)
	for _, c := range lingeringChecks(withAutoscaler) {
		if s.unreachable() {
			c.needs = []resource{serverVersion}
		}
		c.run(r, s, s.errs, o)
	}
	if withAutoscaler {
		r.Nodes = nodeReports(s, o)
	}
	if s.errs[serverVersion] == nil {
		r.Install = installFor(s.version)
	}
	return r
}
