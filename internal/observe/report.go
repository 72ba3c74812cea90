package observe

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// An unclean pod is reported once, with no stored state. One that is swept is reported when it goes, which
// is once. The rest of a reboot's are reported after the boot, when it is known that there was one.

const (
	// maxFacts is several for each pod that a node runs.
	maxFacts = 1500
	// reportDelay lets the statuses that come together after a boot share one reckoning.
	reportDelay = 500 * time.Millisecond
	// reportFor is how long after a boot its pods are reported. The Event that keeps a restarted agent from doing so again lasts an hour.
	reportFor = 55 * time.Minute
)

// lastReboot is what it takes to work out the reboot that led to this boot.
type lastReboot struct {
	facts    []*record.Line
	reported map[string]bool // by UID
	timer    *time.Timer     // while a report is due
}

// add is true if the fact may bear on it.
func (r *lastReboot) add(l record.Line) bool {
	if l.Blip || l.Outcome == record.NeverStarted || l.Seen == record.NodeUp && !l.Drained || len(r.facts) >= maxFacts && l.Msg != record.NodeBooted {
		return false
	}
	culprit := l.Culprit()
	l.StatusMessage, l.Containers = "", []record.Container{{Name: culprit.Name, ExitCode: culprit.ExitCode}}
	r.facts = append(r.facts, &l)
	return l.Seen == record.NodeBack || l.Msg == record.NodeReady
}

func (r *lastReboot) leaveToSweep(uid string) {
	if len(r.reported) < 2*maxFacts {
		r.reported[uid] = true
	}
}

func (o *Observer) reportSoon() {
	if o.last.timer == nil && o.boot.listed {
		o.last.timer = time.AfterFunc(reportDelay, func() { o.update(o.report) })
	}
}

func (o *Observer) report() {
	o.last.timer = nil
	for _, p := range reboot.Of(o.last.facts) {
		if p.When != reboot.Reboot || p.BootID != o.boot.id {
			continue
		}
		o.later(func() { o.Outlet.LastReboot(p.Kind, p.At) })
		for _, l := range p.Pods {
			if r := l.Record; r.Outcome.Unclean() && !o.last.reported[r.UID] && (o.boot.at.IsZero() || o.Now().Sub(o.boot.at) < reportFor) {
				o.last.reported[r.UID], r.BootID = true, p.BootID
				o.later(func() { o.Outlet.Unclean(r, true, true) })
			}
		}
	}
}

// reportGone takes a candidate that has gone.
func (o *Observer) reportGone(r record.Record, wasToBeSwept bool) {
	// With a journal the next agent has it, and lives long enough to be scraped.
	afterBoot := r.Seen == record.NodeBack && !wasToBeSwept || o.node.shuttingDown && r.Seen == record.NodeDown && o.Journal != nil
	if r.Outcome.Unclean() && !afterBoot {
		o.later(func() { o.Outlet.Unclean(r, r.Seen != record.NodeUp, false) })
	}
}
