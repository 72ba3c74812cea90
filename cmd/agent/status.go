package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/status"
	"github.com/nodesweep/nodesweep/internal/kube"
)

type statusFlags struct {
	common
	output          format
	wait, afterBoot string
}

func newStatus() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each node's agent and leftovers, or wait for one node to be back and swept",
		Long: `Find the install, and show for each node whether it is Ready, its agent's state, and how many
terminated pods are due, waiting and kept by the installed config.
Exits 1 if an agent is down or a pod overdue, or at the end of --wait.`,
		Example: `  nodesweep status

  # After a reboot: until the node has booted, its agent is ready, and its leftovers are gone
  nodesweep status --node worker-1 --wait 10m --after-boot "$old_boot_id"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "show only the node with this `name`")
	f.output.register(cmd)
	cmd.Flags().StringVar(&f.wait, "wait", "", "wait up to this `duration` for the node to be Ready, with its agent ready and no pod due")
	cmd.Flags().StringVar(&f.afterBoot, "after-boot", "", "also wait until the node's boot `ID` is no longer this one")
	return cmd
}

func (f *statusFlags) run(cmd *cobra.Command) error {
	cfg, err := f.load()
	if err != nil {
		return err
	}
	limit, err := config.ParseDuration(f.wait)
	switch {
	case f.wait != "" && err != nil:
		return fmt.Errorf("--wait: %w", err)
	case f.wait != "" && f.node == "":
		return errors.New("--wait needs --node")
	case f.wait == "" && f.afterBoot != "":
		return errors.New("--after-boot needs --wait")
	}
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return err
	}
	options := status.Options{Node: f.node, Flags: &f.settings}
	if f.config != "" {
		options.Config = &cfg
	}

	var report *status.Report
	ending := ""
	if f.wait == "" {
		report, err = status.Read(cmd.Context(), client, options)
	} else {
		ctx, cancel := context.WithTimeoutCause(cmd.Context(), limit, errors.New("timed out after "+f.wait))
		defer cancel()
		line := newStatusLine(cmd.ErrOrStderr(), cmd.OutOrStdout())
		wait := status.Wait{Options: options, AfterBoot: f.afterBoot, Progress: func(what string) { line.set("waiting for " + what) }}
		report, ending, err = wait.Run(ctx, client)
		line.set("")
	}
	if err != nil {
		return failed(err)
	}
	if ending != "" && f.output.name == "table" {
		fmt.Fprintln(cmd.OutOrStdout(), ending)
		return nil
	}
	report.Width = terminalWidth(cmd.OutOrStdout())
	if err := f.output.write(cmd.OutOrStdout(), report); err != nil || ending != "" || report.Healthy() {
		return err
	}
	return errReported
}
