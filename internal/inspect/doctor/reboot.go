package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// RebootState is what the checks before a reboot read.
type RebootState struct {
	*workload.Cluster
	kubelets map[string]*kubelet // of the nodes that were asked about
	jobs     []*batchv1.Job
	errs     map[resource]error
	// refusals has what refusalOfADrain has said of each node.
	refusals map[string]string
}

// ReadForReboot lists the nodes, the Leases, pods, Jobs and budgets. It reads the workloads' controllers, and the kubelets' settings.
func ReadForReboot(ctx context.Context, r *kube.Reader, o Options) *RebootState {
	var f workload.Facts
	errs := map[resource]error{}
	_, errs[nodes] = r.EachNode(ctx, "", func(n *corev1.Node) { f.Nodes = append(f.Nodes, n) })
	if kube.Is(errs[nodes], kube.Unreachable) { // Waiting out the same timeout for every kind would look like a hang.
		for _, kind := range []resource{pods, jobs, budgets, leases} {
			errs[kind] = errs[nodes]
		}
		return newRebootState(workload.Facts{}, errs, o)
	}
	_, errs[pods] = r.EachPod(ctx, kube.PodQuery{Namespace: o.Namespace}, func(in *corev1.Pod) { f.Pods = append(f.Pods, workload.NewPod(in)) })
	f.Budgets, errs[budgets] = workload.ReadBudgets(ctx, r, o.Namespace)
	f.Controllers = workload.NewOwners(r).ReadFor(ctx, f.Pods, o.Node)
	f.Leases, errs[leases] = workload.ReadLeases(ctx, r, f.Nodes, o.Node)
	f.Now = r.Now()

	s := newRebootState(f, errs, o)
	errs[jobs] = kube.Each(ctx, r, kube.Path("/apis/batch/v1", o.Namespace, "jobs"), "", func(j *batchv1.Job) { s.jobs = append(s.jobs, j) })
	kube.InParallel(slices.Collect(maps.Keys(s.kubelets)), func(name string) { s.kubelets[name].read(ctx, r, name) })
	return s
}

func newRebootState(f workload.Facts, errs map[resource]error, o Options) *RebootState {
	s := &RebootState{Cluster: workload.NewCluster(f), kubelets: map[string]*kubelet{}, errs: errs, refusals: map[string]string{}}
	for _, n := range s.Nodes {
		if o.covers(n.Name) {
			s.kubelets[n.Name] = newKubelet(n, s.IsDown(n.Name))
		}
	}
	return s
}

// LacksNode is true if the nodes were read and this is not among them.
func (s *RebootState) LacksNode(name string) bool {
	return s.kubelets[name] == nil && s.errs[nodes] == nil
}

// ExamineReboot says what a reboot would make worse, cut short or lose.
func ExamineReboot(s *RebootState, o Options) *Report {
	r := newReport()
	for _, c := range []check[*RebootState]{
		{"node-down", nodesDown, []resource{nodes}},
		{"already-short", alreadyShort, []resource{pods, budgets}},
		{"no-graceful-shutdown", noGracefulShutdown, []resource{nodes}},
		{"grace-cut-short", graceCutShort, []resource{nodes, pods}},
		{"all-on-one-node", allOnOneNode, []resource{pods}},
		{"tolerates-shutdown", toleratesShutdown, []resource{pods}},
		{"budget-broken", budgetsBroken, []resource{pods, budgets}},
		{"not-replaced", notReplaced, []resource{pods, jobs}},
		{"running-job", runningJobs, []resource{pods, jobs}},
	} {
		c.run(r, s, s.errs, o)
	}
	partlyRun := slices.Concat(s.leasesUnread(), s.controllersUnread(o), s.kubeletsUnread("no-graceful-shutdown"), s.kubeletsUnread("grace-cut-short"))
	r.NotRun = append(r.NotRun, partlyRun...)
	r.SingleReplicas = singleReplicas(s, o)
	return r
}

// leasesUnread is for a check that has run on the nodes' own conditions.
func (s *RebootState) leasesUnread() []NotRun {
	err := s.errs[leases]
	if err == nil || s.errs[nodes] != nil {
		return nil
	}
	return []NotRun{{"node-down", "it could not tell which nodes have gone silent: " + err.Error(), remedy(err)}}
}

// controllersUnread names the workloads of which it is not known whether they are short.
func (s *RebootState) controllersUnread(o Options) []NotRun {
	uncounted := s.Uncounted(o.Node)
	if len(uncounted) == 0 {
		return nil
	}
	problem := uncounted[0].Name() + ", " + uncounted[0].State
	if len(uncounted) > 1 {
		problem += fmt.Sprintf(", and %d more", len(uncounted)-1)
	}
	return []NotRun{{"already-short", "it could not judge " + problem, "that needs get on each workload's controller"}}
}

// kubeletsUnread has one for each way in which they failed.
func (s *RebootState) kubeletsUnread(check string) (notRun []NotRun) {
	unread := map[kube.Failure][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.kubelets)) {
		if err := s.kubelets[name].err; err != nil {
			failure := kube.AsError(err).Failure
			unread[failure] = append(unread[failure], name)
		}
	}
	for _, failure := range slices.Sorted(maps.Keys(unread)) {
		names := unread[failure]
		problem := fmt.Sprintf("the kubelet's settings on %s could not be read: %v", printable.Few(names), s.kubelets[names[0]].err)
		notRun = append(notRun, NotRun{check, problem, "that needs get on nodes/proxy, and a node that is up"})
	}
	return notRun
}
