package simulation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
)

// readiness is one workload's true spans.
type readiness []trueSpan

func (c *cluster) readinessOf(workload string) (own readiness) {
	for _, s := range c.spans {
		if s.workload == workload {
			s.to = cmp.Or(s.to, c.now+1)
			own = append(own, s)
		}
	}
	return own
}

// at counts the Ready pods in one second.
func (r readiness) at(second int64) (n int) {
	for _, s := range r {
		if s.from <= second && second < s.to {
			n++
		}
	}
	return n
}

// changes are the first of two times, and each time between them at which the count changes.
func (r readiness) changes(from, to int64) []int64 {
	times := []int64{from}
	for _, s := range r {
		times = append(times, s.from, s.to)
	}
	slices.Sort(times)
	return slices.DeleteFunc(slices.Compact(times), func(at int64) bool { return at < from || at >= to })
}

// down is the seconds with no Ready pod between two times, and the fewest pods.
func (r readiness) down(from, to int64) (seconds int64, fewest int) {
	fewest = r.at(from)
	times := append(r.changes(from, to), to)
	for i, at := range times[:len(times)-1] {
		fewest = min(fewest, r.at(at))
		if r.at(at) == 0 {
			seconds += times[i+1] - at
		}
	}
	return seconds, fewest
}

// trueOutage is how a workload really got through a reboot. It runs from its first loss until it has as many pods as before.
type trueOutage struct {
	from, to int64
	// seconds is its time with no Ready pod. own is the part of that until it first had any again after its last loss, which no later trouble has a share in.
	seconds, own int64
}

// outageOf takes the first of the boots that a reboot stands for, and when the command gives up on it. It is zero for a workload that lost no pod.
func (s *nodeScore) outageOf(r readiness, boot int, givenUpAt int64) (o trueOutage) {
	began := s.truth.reboots[boot].began
	var losses []int64
	for _, span := range r {
		if span.on == s.machine && span.boot == boot && span.to >= began && span.posted {
			losses = append(losses, span.to)
		}
	}
	if len(losses) == 0 {
		return o
	}
	o.from = slices.Min(losses)
	backWith := func(pods int) int64 {
		for _, at := range r.changes(slices.Max(losses), givenUpAt) {
			if r.at(at) >= pods {
				return at
			}
		}
		return givenUpAt
	}
	o.to = backWith(max(1, min(r.at(began-1), r.at(o.from-1))))
	o.seconds, _ = r.down(o.from, o.to)
	o.own, _ = r.down(o.from, backWith(1))
	return o
}

// tolerance is the seconds by which a bound may be off, since times are whole seconds.
const tolerance = 2

func (s *nodeScore) checkOutages(p *shownReboot) {
	const day = 24 * 3600
	boot := bootNumber(p.PreviousBootID)
	givenUpAt := min(s.now, p.BackAt.Unix()+day)
	hasARow := map[string]bool{"ReplicaSet/refused": true}
	for _, o := range p.outages {
		hasARow[o.Workload] = true
		if o.NoFigure == "" {
			r := s.readinessOf(o.Workload)
			s.checkBounds(p, o, r, s.outageOf(r, boot, givenUpAt))
		} else if s.workloads[o.Workload].replicas > 0 {
			s.fault("%s is wanted, and has no figure", o.Workload)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.workloads)) {
		if hasARow[name] || s.workloads[name].replicas == 0 {
			continue
		}
		truth := s.outageOf(s.readinessOf(name), boot, givenUpAt)
		switch {
		case truth.own <= tolerance:
			continue
		case p.Gap != "":
			s.counts[missingRows]++ // Its heading says that pods may be missing.
		default:
			s.wrongOutage(name, truth.from, truth.to, false, "after %s boot-%d, %s was down for %d s, and has no row", s.name, boot, name, truth.own)
		}
	}
}

func (s *nodeScore) checkBounds(p *shownReboot, o shownOutage, r readiness, truth trueOutage) {
	from, to := o.Steps[0].At.Unix(), o.Steps[len(o.Steps)-1].At.Unix()
	inItsTime, _ := r.down(from, to)
	_, fewest := r.down(from-tolerance, to+tolerance)
	s.counts[outages]++
	if !o.Uncertain {
		s.counts[exactOutages]++
	}
	if truth.own > tolerance {
		s.counts[trueOutages]++
	}
	if truth.own > tolerance && o.LeastOutageSeconds > 0 {
		s.counts[claimedOutages]++
	}

	wrong := func(claimsTooMuch bool, what string) {
		s.wrongOutage(o.Workload, min(from, cmp.Or(truth.from, from)), max(to, truth.to), claimsTooMuch, "%s %s: %s has %d to %d s and fell to %d, from %s to %s; %s. The truth is %+v, %d s in that time, and %d",
			s.name, o.Reboot, o.Workload, o.LeastOutageSeconds, o.OutageSeconds, o.FewestReady, timeOf(from), timeOf(to), what, truth, inItsTime, fewest)
	}
	isUnseenLoss := func(span trueSpan) bool { return span.to == truth.from && span.to < from && span.beganUnwatched }
	lacksItsFirstPod := p.Gap != "" && slices.ContainsFunc(r, isUnseenLoss) && o.OutageSeconds+tolerance >= inItsTime
	switch {
	case lacksItsFirstPod && o.OutageSeconds+tolerance < truth.own:
		s.counts[missingRows]++
	case o.OutageSeconds+tolerance < max(truth.own, inItsTime):
		wrong(false, "its most is too low")
	case o.LeastOutageSeconds-tolerance > inItsTime:
		wrong(true, "its least is too high")
	case o.FewestReady < o.ReadyBefore && o.FewestReady < fewest:
		wrong(true, "it did not fall so far")
	case o.LeastOutageSeconds-tolerance > truth.seconds || o.OutageSeconds+tolerance < truth.seconds:
		// The workload was down for that long, but some of it is another trouble's, or some of this one's is in another row.
		s.count(cutOtherwise, "%s %s: %s has %d to %d s, and the truth is %+v", s.name, o.Reboot, o.Workload, o.LeastOutageSeconds, o.OutageSeconds, truth)
	case !o.Uncertain && o.OutageSeconds > tolerance:
		s.checkParts(o, r)
	}
}

func timeOf(second int64) string { return time.Unix(second, 0).UTC().Format(time.TimeOnly) }

// wrongOutage is a fault, unless something that no agent can check happened to the workload between two times.
func (s *score) wrongOutage(workload string, from, to int64, claimsTooMuch bool, format string, args ...any) {
	hadAPod := func(that func(trueSpan) bool) bool {
		return slices.ContainsFunc(s.readinessOf(workload), func(span trueSpan) bool { return span.from <= to && from <= span.to && that(span) })
	}
	inALastMoment := func(c trueChange) bool { return c.workload == workload && from-65 <= c.at && c.at <= to+65 }
	ranUnnoticed := func(t stretch) bool { return t.from <= to && from <= t.to }
	wasScaledDownSince := s.workloads[workload].scaledDownAt > from
	switch {
	case slices.ContainsFunc(s.lastMoments, inALastMoment):
		s.count(wrongByALastMoment, format, args...)
	case slices.ContainsFunc(s.unnoticed, ranUnnoticed), hadAPod(func(p trueSpan) bool { return p.beganUnwatched && p.beganInAShutdown }):
		s.count(wrongByRunningOn, format, args...)
	case claimsTooMuch && hadAPod(func(p trueSpan) bool { return p.on.removed }):
		s.count(wrongByARemovedNode, format, args...)
	case claimsTooMuch && hadAPod(func(p trueSpan) bool { return p.on.unreadable }):
		s.count(wrongByAnUnreadNode, format, args...)
	case claimsTooMuch && wasScaledDownSince && hadAPod(func(p trueSpan) bool { return p.beganUnwatched }):
		s.count(wrongByAScaleDown, format, args...)
	default:
		s.fault(format, args...)
	}
}

// checkParts is for an outage that had one time with no Ready pod, and one pod that ended it.
func (s *nodeScore) checkParts(o shownOutage, r readiness) {
	ended := bootNumber(o.Reboot) - 1
	at := slices.IndexFunc(o.Steps, func(step downtime.Step) bool { return step.Ready == 0 })
	down := o.Steps[at].At.Unix()
	up := down + o.OutageSeconds
	var enders, last []trueSpan
	for _, span := range r {
		if within(tolerance, span.from, up) {
			enders = append(enders, span)
		}
		if span.from < down && span.to >= s.truth.reboots[ended].downAt && span.to <= down+tolerance {
			last = append(last, span)
		}
	}
	if seconds, _ := r.down(down, up); o.WaitingSeconds == nil || len(enders) != 1 || !within(tolerance, seconds, o.OutageSeconds) {
		return
	}
	s.counts[outageParts]++
	starting := enders[0].from - max(down, enders[0].started)
	waitedForNode := enders[0].on == s.machine && enders[0].boot > ended
	if !within(tolerance, *o.StartingSeconds, starting) || *o.WaitingSeconds+*o.StartingSeconds != o.OutageSeconds || o.WaitedForNode != waitedForNode {
		s.count(wrongParts, "%s %s: %s took %d s to start, and not %d; waited for its node: %t", s.name, o.Reboot, o.Workload, starting, *o.StartingSeconds, waitedForNode)
	}
	wasToldHere := len(last) == 1 && last[0].toldAt != 0 && last[0].on == s.machine
	if wasToldHere && o.StoppingSeconds != nil && !within(tolerance, *o.StoppingSeconds, last[0].to-last[0].toldAt) {
		s.count(wrongParts, "%s %s: %s was stopping for %d s, and not %d", s.name, o.Reboot, o.Workload, last[0].to-last[0].toldAt, *o.StoppingSeconds)
	}
}
