package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/inspect/plan"
	"github.com/nodesweep/nodesweep/internal/inspect/snapshot"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

type planFlags struct {
	common
	output        format
	fromFile, now string
	all           bool
}

func newPlan() *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what would be deleted and why, and change nothing",
		Long: `Apply the agent's own rule to a snapshot or to the live cluster, and show each verdict.
AGE is the time since the pod ended.`,
		Example: `  # From a snapshot, with no cluster
  kubectl get pods,nodes -A -o json > pods.json
  nodesweep plan --from-file pods.json

  # From the live cluster, trying out a policy
  nodesweep plan --config config.yaml --node worker-1

  # Why does this pod stay?
  kubectl get pod -n shop web-5d9c7-x7k2p -o json | nodesweep plan --from-file - --all`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "show only the pods of the node with this `name`")
	f.output.register(cmd)
	cmd.Flags().StringVar(&f.fromFile, "from-file", "", "JSON or YAML `file` from kubectl, or - for standard input; else the live cluster")
	cmd.Flags().StringVar(&f.now, "now", "", "judge as at this `time`, such as 2026-01-02T15:04:05Z")
	cmd.Flags().BoolVar(&f.all, "all", false, "list every pod: running ones too, and like ones unfolded")
	return cmd
}

func (f *planFlags) run(cmd *cobra.Command) error {
	cfg, _, err := f.load()
	if err != nil {
		return err
	}
	now, err := time.Parse(time.RFC3339, f.now)
	if f.now != "" && err != nil {
		return fmt.Errorf("--now: %q is not a time such as 2026-01-02T15:04:05Z", f.now)
	}
	// Every pod is held until the sort, and by default the heap would grow to twice that.
	defer debug.SetGCPercent(debug.SetGCPercent(40))

	var in plan.Input
	if f.fromFile != "" {
		in, err = f.readFile(cmd)
	} else {
		in, err = f.readCluster(cmd.Context())
	}
	if err != nil {
		return err
	}
	if f.now != "" {
		in.Now = now
	}
	in.Policy, in.Node, in.All = cfg.Policy, f.node, f.all
	p := plan.New(in)
	if _, known := in.Nodes[f.node]; f.node != "" && !known && p.Summary.Pods == 0 {
		if in.Live {
			return fmt.Errorf("%q: %w", f.node, kube.ErrNoSuchNode)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "nodesweep: nothing in the snapshot names the node %q\n", f.node)
	}
	return f.output.write(cmd.OutOrStdout(), p)
}

func (f *planFlags) readFile(cmd *cobra.Command) (plan.Input, error) {
	name, in, err := openInput(cmd, f.fromFile)
	if err != nil {
		return plan.Input{}, fmt.Errorf("--from-file: %w", err)
	}
	defer in.Close()
	s, err := snapshot.Read(name, in)
	if err != nil {
		return plan.Input{}, err
	}
	return plan.Input{Pods: s.Pods, Nodes: s.Nodes, Skipped: s.Skipped, Now: time.Now()}, nil
}

func (f *planFlags) readCluster(ctx context.Context) (in plan.Input, err error) {
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return in, fmt.Errorf("%w; or use --from-file", err)
	}
	if _, err = client.EachPod(ctx, kube.PodQuery{Node: f.node}, func(p *policy.Pod) { in.Pods = append(in.Pods, p) }); err != nil {
		return in, failed(err)
	}
	if in.Nodes, err = client.Nodes(ctx, f.node); err != nil {
		return in, failed(err)
	}
	in.Live, in.Now = true, client.Now()
	return in, nil
}
