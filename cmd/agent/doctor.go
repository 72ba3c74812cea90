package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/doctor"
	"github.com/nodesweep/nodesweep/internal/kube"
)

type doctorFlags struct {
	common
	output format
	reboot bool
}

func newDoctor() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Explain what lingers, or what a reboot would cut short",
		Long: `Read the cluster with your own kubeconfig, and explain what lingers that a sweep must not touch.
Each finding comes with a command that is safe to run, or that only reads; doctor itself changes nothing.
Exits 1 if there is a finding or a check could not run.`,
		Example: `  # I deleted the Deployment and its pods are still there
  nodesweep doctor

  # This node will not scale down
  nodesweep doctor --node worker-1

  # Before a rolling reboot
  nodesweep doctor --reboot

  nodesweep doctor -o json | jq -r '.findings[].command'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.RegisterCluster(cmd.Flags(), "say what keeps the autoscaler from removing the node with this `name`; with --reboot, check only that node's reboot")
	f.RegisterPolicy(cmd.Flags())
	f.output.register(cmd)
	f.RegisterNamespace(cmd.Flags())
	cmd.Flags().BoolVar(&f.reboot, "reboot", false, "check what a reboot would make worse, cut short or lose, in place of the other checks")
	f.attach(cmd)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command) error {
	cfg, err := f.load()
	if err != nil {
		return err
	}
	if f.Namespace != "" && !f.reboot {
		return errors.New("-n needs --reboot, since the other checks look across namespaces")
	}
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return err
	}
	report, lacksNode := f.examine(cmd.Context(), client, f.explicit(cfg))
	if f.Node != "" && lacksNode {
		return fmt.Errorf("%q: %w", f.Node, kube.ErrNoSuchNode)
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

func (f *doctorFlags) examine(ctx context.Context, client *kube.Reader, cfg *config.Config) (_ *doctor.Report, lacksNode bool) {
	options := doctor.Options{
		Node:         f.Node,
		Namespace:    f.Namespace,
		ClusterFlags: f.given("kubeconfig", "context"),
		ConfigFlags:  f.given("config"),
		AgeFlags:     f.given("min-age", "min-age-at-least"),
	}
	if f.reboot {
		state := doctor.ReadForReboot(ctx, client, options)
		return doctor.ExamineReboot(state, options), state.LacksNode(f.Node)
	}
	state := doctor.Read(ctx, client, cfg, &f.Settings)
	options.Now = client.Now()
	return doctor.Examine(state, options), state.LacksNode(f.Node)
}
