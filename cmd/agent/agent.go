package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/history"
	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

// agent is the parts of `run`.
type agent struct {
	flags    *runFlags
	client   kube.Writer
	log      *logging.Log
	nodeLog  *zap.Logger // names the node in each line
	settings *liveSettings

	journal  *journal.Journal // nil for none
	view     *nodewatch.View
	metrics  *telemetry.Metrics
	reporter *telemetry.Reporter
	recorder *history.Recorder
	sweeps   *telemetry.Sweeps
	sweeper  *sweep.Agent
}

// newAgent builds each part once, from parts that exist already.
func newAgent(f *runFlags, cfg config.Config, client kube.Writer, log *logging.Log) *agent {
	a := &agent{flags: f, client: client, log: log}
	a.nodeLog = log.With(zap.String("node", f.Node))
	a.settings = newLiveSettings(cfg)

	var left notes.Left
	a.journal, left = f.openJournal(a.nodeLog)
	a.view = nodewatch.New(nodewatch.Options{Node: f.Node, Now: client.Now, Wall: time.Now, Uptime: nodewatch.Uptime(f.inPodOnNode())})

	a.metrics = telemetry.NewMetrics(currentVersion())
	events := &telemetry.Events{Server: client, Node: f.Node, Log: a.nodeLog}
	a.reporter = telemetry.NewReporter(telemetry.ReporterOptions{
		Out:        log,
		Metrics:    a.metrics,
		Events:     events,
		HasJournal: a.journal != nil,
		DryRun:     a.settings.dryRun,
	})
	keeper := history.NewKeeper(history.Options{Node: f.Node, View: a.view, Config: a.settings.forNotes, HasJournal: a.journal != nil}, left)
	a.recorder = history.NewRecorder(keeper, a.journal, a.reporter)

	a.sweeps = telemetry.NewSweeps(a.metrics, events)
	a.sweeper = sweep.NewAgent(a.view, sweep.Options{
		Settings: a.settings.forSweep,
		Server:   sweep.Client{Writer: client},
		Reporter: &telemetry.Deletes{Describe: a.recorder.RecordOf, Config: a.settings.forNotes, Now: client.Now, Log: log, Journal: a.journal, Sweeps: a.sweeps},
	})
	return a
}

// run returns when ctx has ended, and all that was under way is written down.
func (a *agent) run(ctx context.Context) error {
	stopServing, err := a.serve(ctx)
	if err != nil {
		return err
	}
	defer stopServing()
	cfg := a.settings.get()
	a.nodeLog.Info("starting", zap.String("version", currentVersion()), zap.Bool("impersonateNode", a.flags.Impersonate), configField(cfg))
	a.startWatches(ctx)

	// The Events outlast the work, whose last sweep ends as it stops.
	afterWork, stopPosting := context.WithCancel(context.WithoutCancel(ctx))
	var posting sync.WaitGroup
	posting.Go(func() { a.reporter.Run(afterWork) })
	posting.Go(func() { a.sweeps.Run(afterWork) })

	var working sync.WaitGroup
	working.Go(func() { a.recorder.Run(ctx) })
	working.Go(func() { a.sweeper.Run(ctx) })
	working.Wait()

	stopPosting()
	posting.Wait()
	_ = a.journal.Flush(context.WithoutCancel(ctx)) // If it fails, that has been logged.
	a.nodeLog.Info("stopped")
	return nil
}

// startWatches starts what nothing waits for at exit.
func (a *agent) startWatches(ctx context.Context) {
	connection := telemetry.NewConnection(a.nodeLog)
	node := kube.Watch[*corev1.Node, *corev1.Node]{
		Query:  kube.NodeQuery(a.flags.Node),
		Shrink: kube.Whole[*corev1.Node],
		Store:  a.view.NodeStore(),
		Report: connection.Report,
		// It may not lag: until a resumed watch had caught up, a node that went down would look Ready.
		MayLag: false,
	}
	pods := kube.Watch[*corev1.Pod, *nodewatch.Pod]{
		Query:  kube.PodQuery{Node: a.flags.Node}.Query(),
		Shrink: a.view.PodStore().Shrink,
		Store:  a.view.PodStore(),
		Report: connection.Report,
		// A stale pod is caught by its delete's preconditions.
		MayLag: true,
	}
	go node.Run(ctx, a.client.Reader)
	go pods.Run(ctx, a.client.Reader)

	if a.journal != nil {
		go telemetry.WatchJournal(ctx, a.journal, a.nodeLog)
	}
	if a.flags.ConfigFile != "" {
		reloader := &reloader{flags: &a.flags.Settings, settings: a.settings, sweeper: a.sweeper, recorder: a.recorder, metrics: a.metrics, log: a.nodeLog}
		go config.Watch(ctx, a.flags.ConfigFile, reloader)
	}
}

func (a *agent) serve(ctx context.Context) (stop func(), err error) {
	if a.flags.Listen == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.flags.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w; give a free address such as :9808, or an empty one for none", err)
	}
	a.nodeLog.Info("listening", zap.Stringer("address", listener.Addr()))
	return telemetry.Serve(listener, a.handler(), a.nodeLog), nil
}

func (a *agent) handler() http.Handler {
	return telemetry.Handler(a.metrics, telemetry.State{
		View:       a.view,
		Agent:      a.sweeper,
		DryRun:     a.settings.dryRun,
		Unrecorded: func() error { return cmp.Or(a.journal.Problem(), a.log.Problem()) },
	})
}

// openJournal returns nil for none.
func (f *runFlags) openJournal(log *zap.Logger) (*journal.Journal, notes.Left) {
	if f.Journal == "" {
		return nil, notes.Left{}
	}
	var logs *journal.PodLogs
	if f.PodLogs != "" {
		logs = &journal.PodLogs{Dir: f.PodLogs, Report: telemetry.UnreadablePodLogs(log)}
	}
	j, left, err := journal.Open(f.Journal, logs)
	if err != nil {
		log.Error("cannot read the journal", zap.Error(err),
			zap.String("remedy", "the last reboot will show as not complete; check the node's disk"))
	}
	return j, left
}
