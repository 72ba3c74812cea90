// Package telemetry is how the agent tells what it has done and seen: log lines, metrics, probes and Events.
// It makes them from records, and decides nothing about a pod or a reboot.
package telemetry

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

const (
	// gatherTime lets the statuses that come together share one report, and so an owner's pods one Event.
	gatherTime = 500 * time.Millisecond
	// reportFor is how long after a boot its pods are reported. The Event that keeps a restarted agent from doing so again lasts an hour.
	reportFor = 55 * time.Minute
)

// Reporter is a history.Output. It logs the records, and makes the Events and the metrics of reboots and unclean pods.
// Each pod is counted once, with no stored state: the server refuses a second Event of the same name.
type Reporter struct {
	ReporterOptions
	wake chan struct{}

	mu      sync.Mutex
	backAt  time.Time // from the latest reboot
	unclean []uncleanPod

	// postedEarlier is Run's own. It has the name of each Event that was tried, and whether an earlier agent had posted it.
	postedEarlier map[string]bool
}

// uncleanPod is a pod that a reboot ended. The reboot has led to a boot ID, or is still under way.
type uncleanPod struct {
	*record.Pod
	reboot string
}

// ReporterOptions are a Reporter's surroundings.
type ReporterOptions struct {
	Out        *logging.Log
	Metrics    *Metrics
	Events     *Events
	HasJournal bool
	DryRun     func() bool
}

// NewReporter returns a Reporter that posts once Run is called.
func NewReporter(options ReporterOptions) *Reporter {
	return &Reporter{ReporterOptions: options, wake: make(chan struct{}, 1), postedEarlier: map[string]bool{}}
}

// Log writes a record under its own time, so that it reads back as the journal's copy does.
func (r *Reporter) Log(l record.Line) {
	r.Out.Add(logging.Record{Time: l.Head().TS, Msg: l.Head().Msg, Fields: record.Fields(l)})
}

// NodeChanged logs the changes that are no part of the history.
func (r *Reporter) NodeChanged(was, node *nodewatch.Node) {
	name := zap.String("node", r.Events.Node)
	switch {
	case !node.Exists:
		r.Out.Error("node not found", name, zap.String("remedy",
			"nothing is deleted until it registers; check that --node or NODE_NAME is a name from kubectl get nodes"))
	case node.Paused && !was.Paused:
		r.Out.Info("node is paused", name)
	case was.Paused && !node.Paused:
		r.Out.Info("node is no longer paused", name)
	}
}

// Rebooted sets the gauges of the last reboot.
func (r *Reporter) Rebooted(reboot record.Reboot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.backAt = reboot.BackAt
	if !reboot.FirstBoot && !reboot.BackAt.IsZero() {
		r.Metrics.setLastReboot(reboot.Kind, reboot.BackAt)
	}
}

// Unclean counts a pod, and if a reboot ended it, has its owner warned.
func (r *Reporter) Unclean(pod *record.Pod, reboot string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tooLate := reboot != "" && !r.backAt.IsZero() && r.Events.Server.Now().Sub(r.backAt) >= reportFor
	switch {
	case !pod.OfAReboot():
		r.Metrics.countUnclean(pod, endedByOther)
	case !tooLate:
		r.unclean = append(r.unclean, uncleanPod{pod, reboot})
		signal(r.wake)
	}
}

// Run posts until ctx ends, and then makes one short attempt at what is left.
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
	r.mu.Lock()
	unclean := r.unclean
	r.unclean = nil
	r.mu.Unlock()

	slices.SortFunc(unclean, latestFirst)
	for _, owned := range byOwner(unclean) {
		if repeat := r.warn(ctx, owned); !repeat {
			r.count(owned)
		}
	}
}

func latestFirst(a, b uncleanPod) int {
	return cmp.Or(cmp.Compare(b.FinishedAt, a.FinishedAt), cmp.Compare(a.UID, b.UID))
}

// warn posts one Event for an owner and a reboot. It is true if an earlier agent had posted that, and so has counted these pods.
func (r *Reporter) warn(ctx context.Context, owned []uncleanPod) (repeat bool) {
	owned = slices.DeleteFunc(slices.Clone(owned), func(pod uncleanPod) bool { return pod.LeftOut })
	if r.DryRun() || len(owned) == 0 {
		return false
	}
	event := uncleanShutdown(owned[0].Pod, len(owned)-1, r.occasionOf(owned[0]))
	if _, tried := r.postedEarlier[event.Name]; !tried {
		r.postedEarlier[event.Name] = r.Events.post(ctx, event)
	}
	return r.postedEarlier[event.Name]
}

// occasionOf names a reboot in the name of an Event. It takes the owner's pod that ended last.
func (r *Reporter) occasionOf(last uncleanPod) string {
	switch {
	case last.reboot == "":
		return "after " + last.BootID
	case !r.HasJournal && last.Terminated():
		return last.UID // It may have lain there through an earlier boot, whose agent reported it.
	}
	return last.reboot
}

func (r *Reporter) count(pods []uncleanPod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, pod := range pods {
		r.Metrics.countUnclean(pod.Pod, endedByReboot)
	}
}

// byOwner groups the pods of each reboot, in the order in which their owners first come.
func byOwner(pods []uncleanPod) (groups [][]uncleanPod) {
	for _, pod := range pods {
		at := slices.IndexFunc(groups, func(group []uncleanPod) bool {
			return ownerOf(group[0].Pod) == ownerOf(pod.Pod) && group[0].reboot == pod.reboot
		})
		if at < 0 {
			groups = append(groups, []uncleanPod{pod})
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
