package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/journal"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/observe"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

// sweepNode wires the agent's parts together, and returns when they have stopped.
func (f *runFlags) sweepNode(ctx context.Context, client kube.Writer, log *logging.Log, settings *reloader) error {
	nodeLog := log.With(zap.String("node", f.node))
	metrics, events := telemetry.NewMetrics(currentVersion()), telemetry.NewEvents(client, f.node, nodeLog)
	outlet := telemetry.Agent{Deletes: telemetry.Deletes{Log: log}, Node: f.node, Metrics: metrics, Events: events}
	node := nodewatch.New(f.node, client.Now)

	var agent *sweep.Agent
	evidence, unrecorded, flush := sweep.Evidence{Log: log.Keep}, log.Out.Problem, log.Flush
	surroundings := observe.Options{
		Node: f.node, State: node.Node, Now: client.Now, Wall: time.Now, Relist: func() { agent.AskForList() },
		Uptime: observe.Uptime(f.node == os.Getenv("NODE_NAME") && inPod() && f.kubeconfig == ""),
		Logs:   (*journal.PodLogs)(nil),
	}
	if f.journal != "" {
		j := f.openJournal(client.Now, nodeLog)
		evidence.Journal, outlet.Journal, surroundings.Journal, surroundings.Logs, flush = j.Keep, j.Add, j, j.Logs, j.Flush
		unrecorded = func() error { return cmp.Or(j.Problem(), log.Out.Problem()) }
	}
	surroundings.Outlet = outlet
	observer := observe.New(surroundings, observeSettings(settings.current))
	tally := &observe.Tally{Finished: func(s observe.Sweep) { outlet.SweepFinished(s, agent.Counts()) }}
	evidence.Describe = observer.Describe
	agent = sweep.NewAgent(f.node, node, sweep.Client{Writer: client}, evidence, telemetry.Listeners{outlet, observer, tally}, engineSettings(settings.current))
	settings.agent, settings.observer, settings.metrics, settings.events, settings.log = agent, observer, metrics, events, nodeLog
	settings.announceDryRun(settings.current)

	stopServing, err := serve(ctx, f.listen, telemetry.Handler(metrics, telemetry.State{
		Alive: agent.Alive, Connected: agent.Connected, Unrecorded: unrecorded, Counts: agent.Counts,
		NodeExists: node.Exists, NodeReady: func() bool { n, _ := node.Node(); return n.Ready },
	}), nodeLog)
	if err != nil {
		return err
	}
	defer stopServing()
	nodeLog.Info("starting", zap.String("version", currentVersion()), zap.Bool("impersonateNode", f.impersonate), configField(settings.current))
	warnIfEmpty(log, settings.current, f.config)
	if !log.Level().Enabled(zap.InfoLevel) {
		log.WarnAtAnyLevel(record.NotLogged, zap.String("node", f.node), zap.String("remedy",
			"at --log-level "+f.logLevel+" pods are deleted with no record in the log; set it to info to keep one"))
	}

	// Nothing waits for these at exit. Each watch goes to both the sweep and the observer.
	report := telemetry.NewConnection(nodeLog).Report
	go func() {
		if err := observer.Recall(); err != nil {
			nodeLog.Error("cannot read the journal", zap.Error(err), zap.String("remedy", "the last reboot will show as not complete; check the node's disk"))
		}
		go client.WatchNode(ctx, f.node, kube.Both[*corev1.Node](node, observer.Nodes()), report)
		<-observer.NodeWasRead() // A pod's record needs the boot ID.
		client.WatchPods(ctx, f.node, kube.Both[*corev1.Pod](observer, agent), agent.Relist(), report)
	}()
	if f.config != "" {
		go config.Watch(ctx, f.config, settings)
	}

	// The Events outlast the agent, whose last sweep ends as it stops.
	afterAgent, stopEvents := context.WithCancel(context.WithoutCancel(ctx))
	var writing sync.WaitGroup
	writing.Go(func() { events.Run(afterAgent) })
	writing.Go(func() { observer.Run(ctx) })
	agent.Run(ctx)
	tally.Finish()
	stopEvents()
	writing.Wait()
	_ = flush(context.WithoutCancel(ctx))
	nodeLog.Info("stopped")
	return nil
}

func (f *runFlags) openJournal(now func() time.Time, log *zap.Logger) *journal.Journal {
	o := journal.Options{Dir: f.journal, Now: now, Report: func(err error) {
		remedy := "free space on the node's disk, or make the directory writable by the agent"
		if errors.Is(err, journal.ErrRemoved) {
			remedy = "the pod restarts to make it again; if it does not, delete the pod"
			time.AfterFunc(time.Second, restartPod)
		}
		if err == nil {
			log.Info("writing the journal again")
		} else {
			log.Error("cannot write the journal", zap.Error(err), zap.String("remedy", "no pod is deleted meanwhile; "+remedy))
		}
	}}
	if seldom := (&rate.Sometimes{Interval: time.Hour}); f.podLogs != "" {
		o.Logs = &journal.PodLogs{Dir: f.podLogs, Report: func(err error) {
			seldom.Do(func() {
				log.Warn("cannot read a pod's log", zap.Error(err),
					zap.String("remedy", "its record has no last lines; the agent needs the kubelet's log directory, and group 0 to read it"))
			})
		}}
	}
	return journal.Open(o)
}

func serve(ctx context.Context, address string, handler http.Handler, log *zap.Logger) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w; give a free address such as :9808, or an empty one for none", err)
	}
	log.Info("listening", zap.Stringer("address", listener.Addr()))
	return telemetry.Serve(listener, handler, log), nil
}
