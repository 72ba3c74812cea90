package report

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/decode"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
)

// savedHistory is the part of history -o json that can be read back.
type savedHistory struct {
	Pods               []jsonPod
	Reboots            []jsonReboot
	Workloads          []jsonOutage
	NotRead            []NotRead
	OnlyFromJournalsOf []string
}

// asSavedHistory is nil for any other JSON value.
func asSavedHistory(value []byte) *savedHistory {
	if !bytes.Contains(value, []byte(`"pods"`)) { // This saves decoding each line twice.
		return nil
	}
	var saved savedHistory
	if decode.JSON(value, &saved) != nil || saved.Pods == nil {
		return nil
	}
	return &saved
}

type periodKey struct {
	node, bootID string
	when         group.When
}

func keyOfPeriod(p *group.Period) periodKey { return periodKey{p.Node, p.BootID, p.When} }

func (s *savedHistory) periods() (periods []*group.Period) {
	known := map[periodKey]*group.Period{}
	add := func(p *group.Period) *group.Period {
		if known[keyOfPeriod(p)] == nil {
			known[keyOfPeriod(p)] = p
			periods = append(periods, p)
		}
		return known[keyOfPeriod(p)]
	}
	for _, r := range s.Reboots {
		add(r.period())
	}
	for _, pod := range s.Pods {
		if pod.UID == "" {
			continue
		}
		p := add(pod.period())
		p.Pods = append(p.Pods, &pod.Pod)
		p.At = cmp.Or(p.At, pod.TS)
	}
	for _, o := range s.Workloads {
		p := known[periodKey{o.Node, o.Reboot, group.Reboot}]
		switch {
		case p == nil:
			continue
		case len(o.Steps) > 0 || o.NoFigure == noLongerWanted:
			p.Outages = append(p.Outages, o.outage())
		default:
			p.Measured = false // 8a04b2f gave no figure where a journal could not be read.
		}
	}
	return periods
}

// period is the period that the pod was encoded from, still without its pods.
func (pod *jsonPod) period() *group.Period {
	p := &group.Period{When: group.Up, At: pod.TS}
	p.Node = pod.Node
	p.BootID = pod.BootID
	switch {
	case pod.Reboot != "": // This stands in if somebody has taken the reboot out of the file.
		p.When = group.Reboot
		p.BootID = pod.Reboot
		p.Kind = record.UnknownKind
		p.Gap = record.NoJournal
		p.BackAt = pod.BackAt
		p.At = cmp.Or(pod.BackAt, pod.TS)
	case !pod.DownSince.IsZero():
		p.When = group.Down
		p.At = pod.DownSince
	case pod.Earlier || pod.Seen == record.NodeBack:
		p.When = group.Earlier
	}
	return p
}

func (r *jsonReboot) period() *group.Period {
	p := &group.Period{When: group.Reboot, At: orZero(r.BackAt), Drained: r.Drained, Missing: r.Dropped, Measured: r.Measured}
	p.Reboot = record.Reboot{
		Header:          record.Header{Node: r.Node, BootID: r.BootID},
		PreviousBootID:  r.PreviousBootID,
		Kind:            r.Kind,
		DownAt:          orZero(r.DownAt),
		DownAtUncertain: r.DownAtUncertain || (r.Kind == record.Crash && r.DownAt != nil),
		BackAt:          orZero(r.BackAt),
		Gap:             r.Gap,
	}
	if !r.Complete {
		p.Gap = cmp.Or(r.Gap, record.NoJournal)
	}
	return p
}

func (o *jsonOutage) outage() downtime.Outage {
	if o.LeastOutageSeconds == nil { // 8a04b2f had one count, and said only whether that was sure.
		for i, step := range o.Steps {
			o.Steps[i].Possibly = step.Ready
			if o.Uncertain {
				o.Steps[i].Possibly = o.ReadyBefore
			}
		}
	}
	return downtime.Outage{
		Namespace:      o.Namespace,
		Workload:       o.Workload.Workload,
		ReadyBefore:    o.ReadyBefore,
		ReadyNow:       o.ReadyNow,
		Back:           orZero(o.Back),
		Doubt:          o.Doubt,
		LostOnNode:     o.LostOnNode,
		Steps:          o.Steps,
		NoLongerWanted: o.NoFigure == noLongerWanted,
		Parts: downtime.Parts{
			Waiting: fromSeconds(o.WaitingSeconds), Starting: fromSeconds(o.StartingSeconds),
			WaitedForNode: o.WaitedForNode, Stopping: fromSeconds(o.StoppingSeconds),
		},
	}
}

// check refuses what history cannot have written.
func (s *savedHistory) check() error {
	for _, o := range s.Workloads {
		if problem := o.problem(); problem != "" {
			return fmt.Errorf("the row of %s/%s has %s; give the file as history wrote it", o.Namespace, o.Workload.Workload, problem)
		}
	}
	return nil
}

func (o *jsonOutage) problem() string {
	isNegative := func(seconds *float64) bool { return seconds != nil && *seconds < 0 }
	hasParts := o.WaitingSeconds != nil
	switch {
	case min(o.ReadyBefore, o.FewestReady, o.LostOnNode) < 0 || slices.ContainsFunc(o.Steps, func(s downtime.Step) bool { return min(s.Ready, s.Possibly) < 0 }):
		return "a negative count of pods"
	case slices.ContainsFunc([]*float64{o.WaitingSeconds, o.StartingSeconds, o.StoppingSeconds}, isNegative):
		return "a negative time"
	case !slices.IsSortedFunc(o.Steps, func(a, b downtime.Step) int { return a.At.Compare(b.At) }):
		return "steps that are out of order"
	case hasParts != (o.StartingSeconds != nil) || hasParts != (o.WaitedForNode != nil):
		return "only some of waitingSeconds, startingSeconds and waitedForNode"
	}
	return ""
}

func orZero(t *time.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return *t
}

func fromSeconds(seconds *float64) *time.Duration {
	if seconds == nil {
		return nil
	}
	return new(time.Duration(*seconds * float64(time.Second)))
}
