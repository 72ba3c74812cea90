package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

type runFlags struct {
	common
	impersonate                 bool
	listen, logLevel, logFormat string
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
	f.registerDryRun()
	cmd.Flags().BoolVar(&f.impersonate, "impersonate-node", false, "act as the node, through constrained impersonation (Kubernetes 1.36+)")
	cmd.Flags().StringVar(&f.listen, "listen", ":9808", "`address` for /healthz, /readyz and /metrics; empty for none")
	cmd.Flags().StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error; the record of each pod is at info")
	cmd.Flags().StringVar(&f.logFormat, "log-format", "json", "json or console")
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
	cfg, override, err := f.load()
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
	nodeLog := log.With(zap.String("node", f.node))
	metrics := telemetry.NewMetrics(currentVersion())
	events := telemetry.NewEvents(client, f.node, nodeLog)
	node := nodewatch.New(f.node, client.Now, nodeLog)
	recorder := telemetry.AgentRecorder{Records: telemetry.Records{Log: log}, Node: f.node, Metrics: metrics, Events: events}
	agent := sweep.NewAgent(f.node, node, sweep.Client{Writer: client}, recorder, engineSettings(cfg))
	stopServing, err := serve(ctx, f.listen, telemetry.Handler(metrics, state(agent, node, log)), nodeLog)
	if err != nil {
		return err
	}
	defer stopServing()
	nodeLog.Info("starting", zap.String("version", currentVersion()), zap.Bool("impersonateNode", f.impersonate), settings(cfg))
	warnIfEmpty(log, cfg, f.config)
	if !log.Level().Enabled(zap.InfoLevel) {
		log.WarnAtAnyLevel("swept pods are not logged", zap.String("node", f.node), zap.String("remedy",
			"at --log-level "+f.logLevel+" pods are deleted with no record in the log; set it to info to keep one"))
	}

	// Nothing waits for these at exit.
	report := telemetry.NewConnection(nodeLog).Report
	go client.WatchNode(ctx, f.node, node, report)
	go client.WatchPods(ctx, f.node, agent, agent.Relist(), report)
	if f.config != "" {
		go config.Watch(ctx, f.config, &reloader{agent: agent, metrics: metrics, log: nodeLog, override: override, current: cfg})
	}

	// Events outlast the agent, whose last sweep ends as it stops.
	eventsCtx, stopEvents := context.WithCancel(context.WithoutCancel(ctx))
	var posting sync.WaitGroup
	posting.Go(func() { events.Run(eventsCtx) })
	agent.Run(ctx)
	stopEvents()
	posting.Wait()
	nodeLog.Info("stopped")
	return nil
}

// staySmall sets what the environment has not. The agent waits on the server and little else, so
// more threads only cost the node CPU and memory. The limit is the one that the installs give.
func staySmall() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(32 << 20)
	}
}

func state(agent *sweep.Agent, node *nodewatch.Watcher, log *telemetry.Log) telemetry.State {
	return telemetry.State{
		Alive: agent.Alive, Waiting: agent.Waiting, NodeExists: node.Exists,
		Connected: agent.Connected, Unrecorded: log.Problem,
		NodeReady: func() bool { n, _ := node.Node(); return n.Ready },
	}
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
