package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/history"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

type sweepFlags struct{ common }

func newSweep() *cobra.Command {
	var f sweepFlags
	cmd := &cobra.Command{
		Use:   "sweep (--node NAME | --all-nodes)",
		Short: "Delete the leftovers of one node or of all, once",
		Long: `Make one pass with the agent's own rule and deletes, then exit. Each pod's record goes to
standard error, and a summary to standard output. Pods that are not due are left.
Without --config it uses the config of the cluster's install, or with no install the defaults.
Exits 1 if a delete failed or the server could not be reached.`,
		Example: `  nodesweep sweep --all-nodes --dry-run
  nodesweep sweep --node worker-1

  # Only pods that ended over an hour ago, keeping their records
  nodesweep sweep --all-nodes --min-age-at-least 1h 2> swept.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.RegisterSweep(cmd.Flags())
	f.attach(cmd)
	return cmd
}

func (f *sweepFlags) run(cmd *cobra.Command) error {
	cfg, err := f.load()
	if err != nil {
		return err
	}
	// This goes by the flags' values, so that --all-nodes=false never sweeps every node.
	if f.Node == "" && !f.AllNodes {
		return errors.New("give exactly one of --node NAME and --all-nodes")
	}
	style, err := logging.ParseStyle("info", f.formatOfLog(cmd))
	if err != nil {
		return err
	}
	client, err := kube.NewWriter(f.cluster())
	if err != nil {
		return err
	}
	status := newProgress(cmd)
	log := logging.New(status, style, client.Now)
	ctx := stoppable(cmd.Context(), 1)
	staySmall()
	if f.ConfigFile == "" {
		cfg, err = f.installedConfig(ctx, client.Reader)
		if err != nil {
			return err
		}
		f.tellOfConfig(cmd, log, cfg)
	}

	pass := f.newPass(cmd, cfg, client, log, status)
	status.set("listing pods")
	summary, err := sweep.RunPass(ctx, pass)
	status.clear()
	unlogged := log.Flush(cmd.Context())
	if err == nil || summary.Swept+summary.Failed > 0 {
		fmt.Fprintln(cmd.OutOrStdout(), describeSweep(summary, cfg.DryRun))
	}
	if unlogged != nil { // The log on standard error has failed, so this goes to standard output.
		fmt.Fprintf(cmd.OutOrStdout(), "No pod is deleted without its record, and %v.\n", unlogged)
	}
	return sweepError(summary, cmp.Or(err, unlogged))
}

// forPerson is true if the log goes to a terminal, in no format that was asked for.
func (f *sweepFlags) forPerson(cmd *cobra.Command) bool {
	return f.LogFormat == "" && terminalWidth(cmd.ErrOrStderr()) > 0
}

func (f *sweepFlags) formatOfLog(cmd *cobra.Command) string {
	if f.forPerson(cmd) {
		return "console"
	}
	return cmp.Or(f.LogFormat, "json")
}

// tellOfConfig says how the install's config differs from the defaults, if it does.
func (f *sweepFlags) tellOfConfig(cmd *cobra.Command, log *logging.Log, cfg config.Config) {
	changes := f.changesFromDefaults(cfg)
	switch {
	case len(changes) == 0:
	case f.forPerson(cmd):
		remark(cmd, usingInstalled(changes))
	default:
		log.Info("using the install's config", zap.Strings("changes", changes))
	}
}

func (f *sweepFlags) newPass(cmd *cobra.Command, cfg config.Config, client kube.Writer, log *logging.Log, status *progress) sweep.PassOptions {
	// The rule applies the selector, so that it holds for a pod that is relabelled during the sweep.
	cfg.Policy = cfg.Policy.Within("", f.Selector)
	describe := func(pod *nodewatch.Pod, node *nodewatch.Node) *record.Pod {
		return history.RecordAlone(cfg.ForNotes(), pod, node)
	}
	options := sweep.Options{
		Settings: newLiveSettings(cfg).forSweep,
		Server:   sweep.Client{Writer: client},
		Reporter: &telemetry.Deletes{Describe: describe, Config: cfg.ForNotes, Now: client.Now, Log: log},
	}
	if f.forPerson(cmd) {
		options.Reporter = brief{describe: describe, log: log}
	}
	count := func(done, total int) {
		status.set(fmt.Sprintf("%d of %s", done, printable.Count(total, "terminated pod")))
	}
	return sweep.PassOptions{Options: options, Lister: client, Wall: time.Now, Node: f.Node, Namespace: f.Namespace, Progress: count}
}

func describeSweep(s sweep.Summary, dryRun bool) string {
	if dryRun {
		return fmt.Sprintf("Dry run: would sweep %s; %d waiting, %d kept.", printable.Count(s.WouldSweep, "pod"), s.Waiting, s.Kept)
	}
	return fmt.Sprintf("Swept %s in %s; %d failed, %d already gone, %d waiting, %d kept.",
		printable.Count(s.Swept, "pod"), s.Duration.Round(time.Millisecond), s.Failed, s.Gone, s.Waiting, s.Kept)
}

func sweepError(s sweep.Summary, err error) error {
	switch {
	case errors.Is(err, kube.ErrNoSuchNode):
		return err
	case err != nil:
		return failed(fmt.Errorf("the sweep did not finish: %w", err))
	case s.Failed > 0:
		return failed(fmt.Errorf("%s could not be deleted; the %q lines say why", printable.Count(s.Failed, "pod"), record.DeleteFailed))
	}
	return nil
}
