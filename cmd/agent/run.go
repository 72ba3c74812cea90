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

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/journal"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

type runFlags struct {
	common
	impersonate                 bool
	listen, logLevel, logFormat string
	journal, podLogs            string
}

func newRun() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the agent for one node",
		Long: `Watch one Node and, whenever it is Ready, delete its leftover pods and log each one.
The configuration file is reloaded when it changes.`,
		Example: `  # As the DaemonSet runs it, with NODE_NAME set
  nodesweep run --impersonate-node --config /etc/nodesweep/config.yaml

  # From your own machine, deleting nothing
  nodesweep run --node worker-1 --dry-run --listen "" --log-format console`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "`name` of the node to sweep; else NODE_NAME")
	f.settings.RegisterDryRun(cmd.Flags())
	cmd.Flags().BoolVar(&f.impersonate, "impersonate-node", false, "act as the node, through constrained impersonation (Kubernetes 1.36+)")
	cmd.Flags().StringVar(&f.listen, "listen", ":9808", "`address` for /healthz, /readyz and /metrics; empty for none")
	cmd.Flags().StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error; the record of each pod is at info")
	cmd.Flags().StringVar(&f.logFormat, "log-format", "json", "json or console")
	cmd.Flags().StringVar(&f.journal, "journal", "", "`directory` in which to keep each pod's record across reboots")
	cmd.Flags().StringVar(&f.podLogs, "pod-logs", "", "the kubelet's log `directory`, from which the journal takes an unclean pod's last lines")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command) error {
	ctx := stoppable(cmd.Context(), 0)
	if f.node == "" {
		f.node = os.Getenv("NODE_NAME")
	}
	if f.node == "" {
		return errors.New("no node name: give --node, or set NODE_NAME from the pod's spec.nodeName")
	}
	if f.podLogs != "" && f.journal == "" {
		return errors.New("--pod-logs needs --journal, since last lines are kept only there")
	}
	cfg, err := f.load()
	if err != nil {
		return err
	}
	log, err := telemetry.NewLog(cmd.ErrOrStderr(), f.logLevel, f.logFormat)
	if err != nil {
		return err
	}
	defer func() { _ = log.Flush(cmd.Context()) }()
	cluster := f.cluster()
	if f.impersonate {
		cluster.ImpersonateNode = f.node
	}
	client, err := kube.NewWriter(cluster)
	if err != nil {
		return err
	}

	staySmall()
	return f.sweepNode(ctx, client, log, &reloader{override: f.settings.Apply, current: cfg})
}

// sweepNode wires the agent's parts together, and returns when they have stopped.
func (f *runFlags) sweepNode(ctx context.Context, client kube.Writer, log *telemetry.Log, settings *reloader) error {
	nodeLog := log.With(zap.String("node", f.node))
	metrics, events := telemetry.NewMetrics(currentVersion()), telemetry.NewEvents(client, f.node, nodeLog)
	recorder := telemetry.AgentRecorder{Records: telemetry.Records{Log: log}, Node: f.node, Metrics: metrics, Events: events}
	// These outlast the agent, whose last sweep ends as it stops.
	writers := []func(context.Context){events.Run}
	unrecorded, onReady := log.Problem, func(policy.Node) {}
	if f.journal != "" {
		j := f.openJournal(client.Now, nodeLog)
		recorder.Journal, onReady, writers = j, j.NodeReady, append(writers, j.Run)
		unrecorded = func() error { return cmp.Or(j.Problem(), log.Problem()) }
	}
	node := nodewatch.New(f.node, client.Now, nodeLog, onReady)
	agent := sweep.NewAgent(f.node, node, sweep.Client{Writer: client}, recorder, engineSettings(settings.current))
	settings.agent, settings.metrics, settings.events, settings.log = agent, metrics, events, nodeLog
	settings.announceDryRun(settings.current)

	stopServing, err := serve(ctx, f.listen, telemetry.Handler(metrics, telemetry.State{
		Alive: agent.Alive, Connected: agent.Connected, Unrecorded: unrecorded, Waiting: agent.Waiting, Spared: agent.Spared,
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

	// Nothing waits for these at exit.
	report := telemetry.NewConnection(nodeLog).Report
	go client.WatchNode(ctx, f.node, node, report)
	go func() {
		<-node.WasRead() // A pod's record needs the boot ID.
		client.WatchPods(ctx, f.node, agent, agent.Relist(), report)
	}()
	if f.config != "" {
		go config.Watch(ctx, f.config, settings)
	}

	afterAgent, stopWriters := context.WithCancel(context.WithoutCancel(ctx))
	var writing sync.WaitGroup
	for _, run := range writers {
		writing.Go(func() { run(afterAgent) })
	}
	agent.Run(ctx)
	stopWriters()
	writing.Wait()
	nodeLog.Info("stopped")
	return nil
}

func (f *runFlags) openJournal(now func() time.Time, log *zap.Logger) *journal.Journal {
	seldom := rate.Sometimes{Interval: time.Hour}
	return journal.Open(journal.Options{
		Dir: f.journal, PodLogs: f.podLogs, Now: now,
		Report: func(err error) {
			if err == nil {
				log.Info("writing the journal again")
				return
			}
			log.Error("cannot write the journal", zap.Error(err),
				zap.String("remedy", "no pod is deleted meanwhile; free space on the node's disk, or make the directory writable by the agent"))
		},
		ReportLogs: func(err error) {
			seldom.Do(func() {
				log.Warn("cannot read a pod's log", zap.Error(err),
					zap.String("remedy", "its record has no last lines; the agent needs the kubelet's log directory, and group 0 to read it"))
			})
		},
	})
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
