package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

// RebootState is what the checks before a reboot read.
type RebootState struct {
	kubelets map[string]*kubelet
	pods     []runningPod
	jobs     []*batchv1.Job
	errs     map[resource]error
}

// runningPod is one that has not terminated, and is no static pod.
type runningPod struct {
	record.Identity
	node            string
	grace, priority int64
	ready, ofJob    bool
}

// ReadForReboot lists the nodes, pods and Jobs, and reads the settings of each kubelet or of the named one.
func ReadForReboot(ctx context.Context, r *kube.Reader, only string) *RebootState {
	s := &RebootState{kubelets: map[string]*kubelet{}, errs: map[resource]error{}}
	_, s.errs[nodes] = r.EachNode(ctx, only, func(n *corev1.Node) { s.kubelets[n.Name] = newKubelet(n) })
	if err := s.errs[nodes]; err != nil && kube.AsError(err).Failure == kube.Unreachable {
		s.errs[pods], s.errs[jobs] = err, err
		return s
	}
	_, s.errs[pods] = r.EachWholePod(ctx, kube.PodQuery{}, func(in *corev1.Pod) {
		if p := record.NewPod(in); !p.Terminated() && !p.Mirror && !p.Deleting {
			s.pods = append(s.pods, runningPod{
				p.Identity(), p.Node, *cmp.Or(in.Spec.TerminationGracePeriodSeconds, new(int64(defaultGrace))), int64(*cmp.Or(in.Spec.Priority, new(int32))),
				newPod(in).ready, p.Owner == policy.Job(),
			})
		}
	})
	s.errs[jobs] = kube.Each(ctx, r, string(jobs), "", func(j *batchv1.Job) { s.jobs = append(s.jobs, j) })
	const atOnce = 16
	var reading sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for name, k := range s.kubelets {
		slots <- struct{}{}
		reading.Go(func() { k.read(ctx, r, name); <-slots })
	}
	reading.Wait()
	return s
}

// LacksNode is true if the nodes were read and this is not among them.
func (s *RebootState) LacksNode(name string) bool {
	return s.kubelets[name] == nil && s.errs[nodes] == nil
}

// ExamineReboot says what a reboot would cut short or lose.
func ExamineReboot(s *RebootState, o Options) *Report {
	r := &Report{Findings: []Finding{}, NotRun: []NotRun{}}
	unread := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.kubelets)) {
		if err := s.kubelets[name].err; err != nil {
			unread[string(kube.AsError(err).Failure)] = append(unread[string(kube.AsError(err).Failure)], name)
		}
	}
	for _, check := range []check[*RebootState]{
		{"no-graceful-shutdown", noGracefulShutdown, []resource{nodes}},
		{"grace-cut-short", graceCutShort, []resource{nodes, pods}},
		{"all-on-one-node", func(s *RebootState, o Options) (found []Finding) {
			found, r.SingleReplicas = allOnOneNode(s, o)
			return found
		}, []resource{pods}},
		{"not-replaced", notReplaced, []resource{pods, jobs}},
	} {
		check.run(r, s, s.errs, o)
		for _, failure := range slices.Sorted(maps.Keys(unread)) {
			if names := unread[failure]; check.needs[0] == nodes {
				r.NotRun = append(r.NotRun, NotRun{
					check.name, fmt.Sprintf("the kubelet's settings on %s could not be read: %v", printable.Few(names), s.kubelets[names[0]].err),
					"that needs get on nodes/proxy, and a node that is up",
				})
			}
		}
	}
	return r
}

func (p *runningPod) finding(node, why string, o Options) Finding {
	t := target{kind: "Pod", namespace: p.Namespace, name: p.Pod}
	if p.Workload != "" {
		t.kind, t.name, _ = strings.Cut(p.Workload, "/")
	}
	return t.findingOn(node, o, why)
}

// allOnOneNode also names the workloads of one replica, which are down in any reboot of their node.
func allOnOneNode(s *RebootState, o Options) (findings []Finding, single []string) {
	replicas := map[string][]runningPod{}
	for _, p := range s.pods {
		if p.Workload != "" && !p.ofJob && p.OwnerKind != "DaemonSet" {
			replicas[p.Namespace+"/"+p.Workload] = append(replicas[p.Namespace+"/"+p.Workload], p)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(replicas)) {
		all := replicas[name]
		ready := slices.DeleteFunc(slices.Clone(all), func(p runningPod) bool { return !p.ready })
		switch {
		case len(ready) == 0 || o.Node != "" && ready[0].node != o.Node || slices.ContainsFunc(ready, func(p runningPod) bool { return p.node != ready[0].node }):
		case len(all) == 1:
			single = append(single, name)
		default:
			findings = append(findings, ready[0].finding(ready[0].node, fmt.Sprintf(
				"Of its %d pods, every Ready one is on this node, so a reboot leaves it with none. Spread them with topologySpreadConstraints, or drain first.", len(all)), o))
		}
	}
	return findings, single
}

func notReplaced(s *RebootState, o Options) (findings []Finding) {
	lastTry := map[string]bool{}
	for _, j := range s.jobs {
		lastTry[string(j.UID)] = j.Spec.BackoffLimit != nil && j.Status.Failed >= *j.Spec.BackoffLimit
	}
	for _, p := range s.pods {
		switch {
		case p.node == "" || o.Node != "" && p.node != o.Node:
		case p.Workload == "":
			findings = append(findings, p.finding(p.node, "It has no controller, so nothing starts it again after a shutdown or a drain.", o))
		case p.ofJob && lastTry[p.OwnerUID]:
			findings = append(findings, p.finding(p.node, "It is running with no retry left in its backoffLimit, so a reboot fails it. Let it finish first.", o))
		}
	}
	return slices.Compact(findings)
}
