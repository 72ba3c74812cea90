package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/inspect/status"
	"github.com/nodesweep/nodesweep/internal/kube"
)

type statusFlags struct {
	common
	output    format
	wait      duration
	afterBoot string
}

func newStatus() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each node's agent and leftovers, or wait until they are ready and swept",
		Long: `Find the install, and show for each node whether it is Ready, its agent's state, and how many
terminated pods are due, waiting and kept by the installed config.
Exits 1 if an agent is down or a pod overdue, or at the end of --wait.`,
		Example: `  nodesweep status

  # After an install or an upgrade: until every node has its new agent
  nodesweep status --wait 5m

  # After a reboot: until the node has booted, its agent is ready, and its leftovers are gone
  nodesweep status --node worker-1 --wait 10m --after-boot "$old_boot_id"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.RegisterCluster(cmd.Flags(), "show only the node with this `name`")
	f.RegisterPolicy(cmd.Flags())
	f.output.register(cmd)
	cmd.Flags().Var(&f.wait, "wait", "wait up to this `duration` for each node, or the --node, to be Ready, with its agent ready and no pod due")
	cmd.Flags().StringVar(&f.afterBoot, "after-boot", "", "also wait until the node's boot `ID` is no longer this one")
	f.attach(cmd)
	return cmd
}

func (f *statusFlags) run(cmd *cobra.Command) error {
	cfg, err := f.load()
	if err != nil {
		return err
	}
	if f.afterBoot != "" && !f.wait.given() {
		return errors.New("--after-boot needs --wait")
	}
	if f.afterBoot != "" && f.Node == "" {
		return errors.New("--after-boot needs --node")
	}
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return err
	}
	options := status.Options{Node: f.Node, Config: f.explicit(cfg), Flags: f.Settings}
	if f.wait.given() {
		return f.await(cmd, client, options)
	}

	report, err := status.Read(cmd.Context(), client, options)
	if err != nil {
		return statusFailed(err)
	}
	report.Width = terminalWidth(cmd.OutOrStdout())
	if err := f.output.write(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	if !report.Healthy() {
		return errReported
	}
	return nil
}

func (f *statusFlags) await(cmd *cobra.Command, client *kube.Reader, options status.Options) error {
	ctx, cancel := f.wait.limit(cmd.Context())
	defer cancel()
	line := newProgress(cmd)
	report, err := status.Wait(ctx, client, options, f.afterBoot, func(what string) { line.set("waiting for " + what) })
	line.clear()
	if err != nil {
		return statusFailed(err)
	}
	if f.output.isForAProgram() {
		return f.output.write(cmd.OutOrStdout(), report)
	}
	ending := report.Ending()
	if f.Node != "" {
		ending = report.Nodes[0].Ending()
	}
	fmt.Fprintln(cmd.OutOrStdout(), ending)
	return nil
}

// statusFailed points to --config where that would help. follow meets the same error, and has no such flag.
func statusFailed(err error) error {
	if errors.Is(err, install.ErrPolicyUnknown) {
		return unknownPolicy{err}
	}
	return failed(err)
}
