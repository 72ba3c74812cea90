package report

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// Filter picks what is shown, and never changes a reboot's judgement. Its zero value is everything.
type Filter struct {
	Node, Namespace string
	// BootID names the one reboot to show, which must be its node's last.
	BootID string
	// Name is a pod's or a workload's. Qualifier, if set, is its kind as kubectl spells kinds, or its namespace.
	Qualifier, Name string
	Since           time.Time
	Unclean, Last   bool
	// Swept picks the pods that nodesweep deleted, and has Since go by the time of that.
	Swept bool
}

// part is as much of a journal as the filter can pick anything from.
func (f *Filter) part() journal.Part {
	if f.Swept {
		return journal.Part{} // A pod can be swept any time after its end.
	}
	part := journal.Part{RebootsSince: f.Since, LastReboot: f.Last || f.BootID != ""}
	if f.Node != "" && part == (journal.Part{}) {
		part.RebootsSince = time.Unix(0, 0) // The other nodes' reboots are not needed.
	}
	return part
}

// endedSince is the time before which no pod's end can be picked.
func (f *Filter) endedSince() time.Time {
	if f.Swept {
		return time.Time{}
	}
	return f.Since
}

// narrowsBy is nil unless some pods can be passed over as they are read. Which reboots Swept picks depends on every pod.
func (f *Filter) narrowsBy() func(*nodewatch.Identity) bool {
	if f.Swept || (f.Name == "" && f.Namespace == "") {
		return nil
	}
	return f.picksIdentity
}

func (f *Filter) picksNode(name string) bool { return f.Node == "" || f.Node == name }

func (f *Filter) picksNamespace(name string) bool { return f.Namespace == "" || f.Namespace == name }

// dropOldPods is for the time between two reboots, which may begin before Since and go on after it.
func (f *Filter) dropOldPods(p *group.Period) {
	if p.When != group.Up {
		return
	}
	p.Pods = slices.DeleteFunc(p.Pods, func(l *record.Pod) bool { return l.TS.Before(f.endedSince()) || !f.picksPod(l) })
	if len(p.Pods) > 0 {
		p.At = p.Pods[0].TS
	}
}

// narrow takes the pods and outages that are not picked out of a period.
func (f *Filter) narrow(p *group.Period) {
	p.Pods = slices.DeleteFunc(p.Pods, func(l *record.Pod) bool { return !f.picksPod(l) })
	picked := map[workload.Key]bool{}
	for _, l := range p.Pods {
		picked[keyOf(l)] = true
	}
	p.Outages = slices.DeleteFunc(p.Outages, func(o downtime.Outage) bool {
		return !picked[keyOfOutage(o)] && !f.picksWorkload(keyOfOutage(o))
	})
}

// picksWorkload is for an outage none of whose pods is picked. They may not be on record.
func (f *Filter) picksWorkload(key workload.Key) bool {
	return !f.Unclean && !f.Swept && f.picksIdentity(&nodewatch.Identity{Namespace: key.Namespace, Workload: key.Workload})
}

func (f *Filter) needsAPod(p *group.Period) bool { return f.asksForPods() || p.When == group.Up }

// picksTime goes by when and where a period was, whatever its pods. It takes its node's latest reboot, or nil.
func (f *Filter) picksTime(p, latest *group.Period) bool {
	// Where the node booted twice with no agent between, the first boot's pods go with the reboot that found them.
	latestHidesABoot := latest != nil && latest.Gap == record.Missed
	isOfAMissedBoot := latestHidesABoot && p.When == group.Earlier && latest.BootID == p.BootID
	switch {
	case p.At.Before(f.endedSince()) || !f.picksNode(p.Node):
		return false
	case f.Swept && !slices.ContainsFunc(p.Pods, f.wasSweptSince):
		return false
	case f.Last && p != latest && !isOfAMissedBoot:
		return false
	case f.BootID != "":
		return (p.When == group.Reboot || isOfAMissedBoot) && p.BootID == f.BootID
	}
	return true
}

func (f *Filter) asksForPods() bool {
	namesSome := f.Name != "" || f.Namespace != ""
	return namesSome || f.Unclean || f.Swept
}

func (f *Filter) picksPod(l *record.Pod) bool {
	if f.Unclean && !l.Outcome.Unclean() {
		return false
	}
	if f.Swept && !f.wasSweptSince(l) {
		return false
	}
	return f.picksIdentity(&l.Identity)
}

func (f *Filter) wasSweptSince(l *record.Pod) bool {
	return !l.SweptAt.IsZero() && !l.SweptAt.Before(f.Since)
}

func (f *Filter) picksIdentity(pod *nodewatch.Identity) bool {
	if !f.picksNamespace(pod.Namespace) {
		return false
	}
	kind, name := workload.KeyOf(pod).Split()
	if f.Name == "" || f.names(pod.Namespace, "Pod", pod.Pod) || f.names(pod.Namespace, kind, name) {
		return true
	}
	// One run of a CronJob is found by its name alone, and a ReplicaSet only with its kind.
	if pod.OfJob() || workload.IsKind(f.Qualifier, pod.OwnerKind) {
		return f.names(pod.Namespace, pod.OwnerKind, pod.OwnerName)
	}
	return false
}

func (f *Filter) names(namespace, kind, name string) bool {
	qualifies := f.Qualifier == "" || f.Qualifier == namespace || workload.IsKind(f.Qualifier, kind)
	return name == f.Name && qualifies
}
