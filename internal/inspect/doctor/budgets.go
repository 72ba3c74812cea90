package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

func staleBudgets(s *State, o Options) (findings []Finding) {
	for _, b := range s.budgets {
		if b.DeletionTimestamp != nil {
			continue
		}
		if failing := onlyFailingPods(b, o.Now); failing > 0 && !b.LetsUnreadyGo() {
			findings = append(findings, targetOf(b.Key()).finding(o, fmt.Sprintf(
				"It selects only failing pods (%s, none Ready), and can stop a drain from evicting them. "+
					"Repair the workload, or set the budget's unhealthyPodEvictionPolicy to AlwaysAllow.", printable.Count(failing, "pod"))))
		}
		// With no pod, its workload may be scaled to zero or between runs, or an operator may keep it for pods to come.
		idle := len(b.Pods) == 0 && len(b.OwnerReferences) == 0
		if idle && !selectsATemplate(b, s.workloads()) {
			findings = append(findings, guardsNothing(b, o))
		}
	}
	return findings
}

func guardsNothing(b *workload.Budget, o Options) Finding {
	f := targetOf(b.Key()).finding(o, "It selects no pod and no workload's template, so it guards nothing and will bind any pod that reuses its labels.")
	if managed(b) {
		f = f.saying("A tool manages it, so remove it there.")
	} else {
		f.Command = o.kubectl("delete", "-n", b.Namespace, targetOf(b.Key()).object())
	}
	return f
}

// onlyFailingPods counts its live pods if all of those are failing. Otherwise it is 0.
func onlyFailingPods(b *workload.Budget, now time.Time) (n int) {
	for _, p := range b.Pods {
		if isFailing(p, now) {
			n++
		} else if p.Live() {
			return 0
		}
	}
	return n
}

func selectsATemplate(b *workload.Budget, workloads []*object) bool {
	requirements, selects := b.Selector().Requirements()
	if !selects {
		return false
	}
	selector := labels.NewSelector().Add(slices.DeleteFunc(requirements, addedToPods)...)
	return slices.ContainsFunc(workloads, func(w *object) bool {
		return w.Namespace == b.Namespace && selector.Matches(labels.Set(w.template.Labels))
	})
}

// addedToPods is true of a label that a controller gives its pods, and that their template therefore lacks.
func addedToPods(r labels.Requirement) bool {
	prefix, _, _ := strings.Cut(r.Key(), "/")
	known := []string{"job-name", "controller-uid", "statefulset.kubernetes.io", "apps.kubernetes.io", "batch.kubernetes.io"}
	return slices.Contains(known, prefix) || strings.HasSuffix(r.Key(), "-hash")
}

// lastingRefusal says why the budget allows no disruption. It is empty where that passes by itself: a pod is being
// moved, or the budget's controller has yet to count its pods.
func lastingRefusal(b *workload.Budget, now time.Time) string {
	status := b.Status
	switch {
	case status.DisruptionsAllowed > 0:
		return ""
	case status.ExpectedPods == 0 && cannotBeCounted(b, now):
		return "it allows no disruption, since Kubernetes cannot count its pods. A Job's or ownerless pods need a whole number in minAvailable."
	case status.ExpectedPods == 0:
		return ""
	}
	noRoomByDesign := status.DesiredHealthy >= status.ExpectedPods
	if noRoomByDesign || slices.ContainsFunc(b.Pods, func(p *workload.Pod) bool { return isFailing(p, now) }) {
		return "it allows no disruption. Add a healthy replica, or ask its owner for a looser budget."
	}
	return ""
}

func cannotBeCounted(b *workload.Budget, now time.Time) bool {
	syncFailed := b.SyncFailure() != ""
	return slices.ContainsFunc(b.Pods, func(p *workload.Pod) bool {
		hadItsTime := p.Live() && now.Sub(createdAt(p)) > startTime
		return hadItsTime && (syncFailed || p.Bare())
	})
}
