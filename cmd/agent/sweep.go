package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/observe"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

type sweepFlags struct {
	common
	allNodes  bool
	logFormat string
}

func newSweep() *cobra.Command {
	var f sweepFlags
	cmd := &cobra.Command{
		Use:   "sweep (--node NAME | --all-nodes)",
		Short: "Delete the leftovers of one node or of all, once",
		Long: `Make one pass with the agent's own rule and deletes, then exit. Each pod's record goes to
standard error, and a summary to standard output. Pods that are not due are left.
Exits 1 if a delete failed or the server could not be reached.`,
		Example: `  nodesweep sweep --all-nodes --dry-run
  nodesweep sweep --installed --node worker-1

  # Only pods that ended over an hour ago, keeping their records
  nodesweep sweep --all-nodes --min-age-at-least 1h 2> swept.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "`name` of the node to sweep")
	f.registerScope(cmd)
	f.settings.RegisterDryRun(cmd.Flags())
	cmd.Flags().StringVar(&f.logFormat, "log-format", "", "json or console; else a short line a pod on a terminal, and json elsewhere")
	cmd.Flags().BoolVar(&f.allNodes, "all-nodes", false, "sweep every node")
	return cmd
}

func (f *sweepFlags) run(cmd *cobra.Command) error {
	cfg, err := f.load()
	if err != nil {
		return err
	}
	if f.allNodes == (f.node != "") {
		return errors.New("give exactly one of --node NAME and --all-nodes")
	}
	stderr, forPerson := newStatusLine(cmd.ErrOrStderr(), cmd.OutOrStdout()), f.logFormat == "" && terminalWidth(cmd.ErrOrStderr()) > 0
	log, err := logging.New(stderr, "info", cmp.Or(f.logFormat, map[bool]string{true: "console", false: "json"}[forPerson]))
	if err != nil {
		return err
	}
	client, err := kube.NewWriter(f.cluster())
	if err != nil {
		return err
	}
	ctx := stoppable(cmd.Context(), 1)
	staySmall()
	cfg, differences, err := f.withInstall(ctx, client.Reader, cfg)
	if err != nil {
		return err
	}
	if len(differences) > 0 && forPerson {
		remark(cmd, differs(differences))
	} else if len(differences) > 0 {
		log.Warn("the install's policy differs", zap.Strings("differences", differences), zap.String("remedy", useInstalled))
	}
	warnIfEmpty(log, cfg, f.config)

	deletes, tally := telemetry.Deletes{Log: log}, &observe.Tally{}
	pass := sweep.Pass{
		Cluster: sweep.Client{Writer: client}, Settings: engineSettings(cfg), Node: f.node, Namespace: f.namespace,
		Evidence: sweep.Evidence{Describe: observe.Glance(observeSettings(cfg)), Log: log.Keep}, Listener: telemetry.Listeners{deletes, tally},
		Progress: func(done, total int) {
			stderr.set(fmt.Sprintf("%d of %s", done, printable.Count(total, "terminated pod")))
		},
	}
	if forPerson {
		pass.Evidence.Log, pass.Listener = brief{log}.Keep, brief{log}
	}
	// The rule applies it, so that it holds for a pod that is relabelled during the sweep.
	pass.Settings.Policy = cfg.Policy.Within("", f.selector)
	stderr.set("listing pods")
	started := time.Now()
	s, err := pass.Run(ctx)
	took := time.Since(started)
	stderr.set("")
	if swept := tally.Finish(); swept.Swept > 0 {
		swept.Duration = took
		deletes.SweepFinished(swept, s)
	}
	unlogged := log.Flush(cmd.Context())
	if err == nil || s.Swept+s.Failed > 0 {
		fmt.Fprintln(cmd.OutOrStdout(), summary(s, took, cfg.DryRun))
	}
	if unlogged != nil { // Standard error is no place to say so.
		fmt.Fprintf(cmd.OutOrStdout(), "No pod is deleted without its record, and %v.\n", unlogged)
		err = cmp.Or(err, unlogged)
	}
	switch {
	case errors.Is(err, kube.ErrNoSuchNode):
		return err
	case err != nil:
		return failed(fmt.Errorf("the sweep did not finish: %w", err))
	case s.Failed > 0:
		return failed(fmt.Errorf(`%s could not be deleted; the "delete failed" lines say why`, printable.Count(s.Failed, "pod")))
	}
	return nil
}

func summary(s sweep.Counts, took time.Duration, dryRun bool) string {
	if dryRun {
		return fmt.Sprintf("Dry run: would sweep %s; %d waiting, %d kept.", printable.Count(s.WouldSweep, "pod"), s.Waiting, s.Kept)
	}
	return fmt.Sprintf("Swept %s in %s; %d failed, %d already gone, %d waiting, %d kept.",
		printable.Count(s.Swept, "pod"), took.Round(time.Millisecond), s.Failed, s.Gone, s.Waiting, s.Kept)
}
