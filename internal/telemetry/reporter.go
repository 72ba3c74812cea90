package telemetry

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// gatherTime lets the statuses that come together share one report, and so an owner's pods one Event.
	gatherTime = 500 * time.Millisecond
	// reportFor is how long after a boot its pods are reported. The Event that keeps a restarted agent from doing so again lasts an hour.
	reportFor = 55 * time.Minute
)

// Reporter makes the Events and the metrics of unclean pods. It decides nothing about a reboot: it
// gives the facts to package reboot, as history does, and reports the answer. Each pod is reported
// once, with no stored state.
type Reporter struct {
	ReporterOptions
	wake chan struct{}

	mu   sync.Mutex
	boot *record.Boot    // nil until its pods have been listed
	went []record.Record // the unclean candidates that have gone since the last report

	// These are Run's own.
	reported      map[blamed]bool
	postedEarlier map[string]bool // by the name of each Event that was tried, whether an earlier agent had posted it
}

// blamed is one end of a pod. One that restarts in place has another in each reboot.
type blamed struct{ uid, endedBoot string }

// ReporterOptions are a Reporter's surroundings.
type ReporterOptions struct {
	View       *nodewatch.View
	Facts      *Facts
	Metrics    *Metrics
	Events     *Events
	HasJournal bool
	DryRun     func() bool
}

// NewReporter returns one that reports once Run is called.
func NewReporter(options ReporterOptions) *Reporter {
	return &Reporter{ReporterOptions: options, wake: make(chan struct{}, 1), reported: map[blamed]bool{}, postedEarlier: map[string]bool{}}
}

// Observed takes a change of the view, and the facts that came of it.
func (r *Reporter) Observed(c nodewatch.Change, facts []record.Line, options record.Options) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, fact := range facts {
		if r.Facts.Add(fact) {
			signal(r.wake)
		}
	}
	if c.Kind == nodewatch.Listed {
		r.boot = c.Node.Boot
		signal(r.wake)
	}
	if c.DeadPodWent() && options.Policy.Candidate(&c.Pod.Pod) {
		end := options.Describe(c.Pod, c.Node, policy.Ending(&c.Pod.Pod, &c.Node.Node, c.Now))
		if end.Outcome.Unclean() {
			r.went = append(r.went, end)
			signal(r.wake)
		}
	}
}

// Run reports until ctx ends, and then makes one short attempt at what is left.
func (r *Reporter) Run(ctx context.Context) {
	posts, cancel := kube.Outlast(ctx, lastEventTime)
	defer cancel()
	for ctx.Err() == nil {
		select {
		case <-r.wake:
			kube.Sleep(ctx, gatherTime)
		case <-ctx.Done():
		}
		r.report(posts)
	}
	r.report(posts)
}

func (r *Reporter) report(ctx context.Context) {
	boot, went := r.take()
	if boot == nil {
		return
	}
	periods := reboot.Of(r.Facts.all())
	for _, period := range periods {
		if period.BootID != boot.ID {
			continue
		}
		switch period.When {
		case reboot.Reboot:
			r.reportReboot(ctx, period, boot)
		case reboot.Down:
			r.reportShutdown(ctx, period)
		}
	}
	r.countOthers(went, periods)
}

func (r *Reporter) take() (*record.Boot, []record.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	went := r.went
	r.went = nil
	return r.boot, went
}

// reportReboot is for the reboot that led to this boot.
func (r *Reporter) reportReboot(ctx context.Context, period *reboot.Period, boot *record.Boot) {
	r.Metrics.setLastReboot(period.Kind, period.At)
	tooLate := !boot.At.IsZero() && r.Events.Server.Now().Sub(boot.At) >= reportFor
	if tooLate {
		return
	}
	var ofThisReboot, ofAnyReboot []*record.Line
	for _, end := range period.Pods {
		switch {
		case r.HasJournal || !end.Terminated():
			ofThisReboot = append(ofThisReboot, end)
		case end.Outcome.Unclean() && (!end.Lingers() || r.endedLately(end, boot)):
			ofAnyReboot = append(ofAnyReboot, end)
		}
	}
	r.blame(ctx, ofThisReboot, period.PreviousBootID, period.BootID)
	// With no journal, a terminated pod may have lain there through an earlier boot, whose agent reported it.
	// So the Event is named after the owner's pod that ended last, and not after this boot.
	slices.SortFunc(ofAnyReboot, func(a, b *record.Line) int {
		return cmp.Or(cmp.Compare(b.FinishedAt, a.FinishedAt), cmp.Compare(a.UID, b.UID))
	})
	for _, owned := range byOwner(ofAnyReboot) {
		r.blame(ctx, owned, period.PreviousBootID, owned[0].UID)
	}
}

// endedLately is true if any Event that an earlier agent posted of this end is still there.
func (r *Reporter) endedLately(end *record.Line, boot *record.Boot) bool {
	finishedAt, err := time.Parse(time.RFC3339, end.FinishedAt)
	if err != nil {
		return false
	}
	if !boot.At.IsZero() {
		finishedAt = finishedAt.Add(boot.At.Sub(boot.AtByNode)) // to the server's clock
	}
	return r.Events.Server.Now().Sub(finishedAt) < reportFor
}

// reportShutdown is for the one under way. It leaves to the next boot's agent every pod that this can find
// out about, since that agent lives long enough to be scraped. With no journal, it cannot find those that have gone.
func (r *Reporter) reportShutdown(ctx context.Context, period *reboot.Period) {
	if r.HasJournal {
		return
	}
	var gone []*record.Line
	for _, end := range period.Pods {
		pod, _, _ := r.View.Get(ctx, end.UID)
		if pod == nil || pod.Deleting {
			gone = append(gone, end)
		}
	}
	r.blame(ctx, gone, period.BootID, "after "+period.BootID)
}

// blame warns the owners of the unclean pods among these, and counts the pods. The occasion names the reboot in the Events' names.
func (r *Reporter) blame(ctx context.Context, pods []*record.Line, endedBoot, occasion string) {
	var unclean []*record.Line
	for _, end := range pods {
		key := blamed{end.UID, endedBoot}
		if end.Outcome.Unclean() && !r.reported[key] {
			r.reported[key] = true
			unclean = append(unclean, end)
		}
	}
	for _, owned := range byOwner(unclean) {
		if repeat := r.warn(ctx, owned, occasion); repeat {
			continue
		}
		for _, end := range owned {
			r.Metrics.countUnclean(end.Record, endedByReboot)
		}
	}
}

// warn posts one Event for an owner and a reboot. It is true if an earlier agent had posted that, and so has counted these pods.
func (r *Reporter) warn(ctx context.Context, owned []*record.Line, occasion string) (repeat bool) {
	owned = slices.DeleteFunc(slices.Clone(owned), func(pod *record.Line) bool { return pod.LeftOut })
	if r.DryRun() || len(owned) == 0 {
		return false
	}
	event := uncleanShutdown(owned, occasion)
	if _, tried := r.postedEarlier[event.Name]; !tried {
		r.postedEarlier[event.Name] = r.Events.post(ctx, event)
	}
	return r.postedEarlier[event.Name]
}

// countOthers is for the unclean pods that no reboot ended. Each is counted when it goes, which is once.
func (r *Reporter) countOthers(went []record.Record, periods []*reboot.Period) {
	inAReboot := map[string]bool{}
	for _, period := range periods {
		if period.When == reboot.Reboot || period.When == reboot.Down {
			for _, end := range period.Pods {
				inAReboot[end.UID] = true
			}
		}
	}
	for _, end := range went {
		// It may have lain there since a reboot that the facts no longer reach back to.
		markedByAShutdown := end.Seen != record.NodeUp && end.Cause == policy.Shutdown
		if !inAReboot[end.UID] && !markedByAShutdown {
			r.Metrics.countUnclean(end, endedByOther)
		}
	}
}

// byOwner groups pods in the order in which their owners first come.
func byOwner(pods []*record.Line) (groups [][]*record.Line) {
	for _, pod := range pods {
		at := slices.IndexFunc(groups, func(group []*record.Line) bool { return ownerOf(group[0]) == ownerOf(pod) })
		if at < 0 {
			groups = append(groups, []*record.Line{pod})
		} else {
			groups[at] = append(groups[at], pod)
		}
	}
	return groups
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
