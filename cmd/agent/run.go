package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
)

type runFlags struct{ common }

func newRun() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the agent for one node",
		Long: `Watch one Node and, whenever it is Ready, delete its leftover pods and log each one.
The configuration file is reloaded when it changes. Outside a pod and without --config,
it uses the config of the cluster's install, or with no install the defaults.`,
		Example: `  # As the DaemonSet runs it, with NODE_NAME set
  nodesweep run --impersonate-node --config /etc/nodesweep/config.yaml

  # From your own machine, deleting nothing
  nodesweep run --node worker-1 --dry-run --listen "" --log-format console`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.RegisterRun(cmd.Flags())
	f.attach(cmd)
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command) error {
	ctx := stoppable(cmd.Context(), 0)
	if f.Node == "" {
		f.Node = os.Getenv("NODE_NAME")
	}
	if f.Node == "" {
		return errors.New("no node name: give --node, or set NODE_NAME from the pod's spec.nodeName")
	}
	if f.PodLogs != "" && f.Journal == "" {
		return errors.New("--pod-logs needs --journal, since last lines are kept only there")
	}
	cfg, err := f.load()
	if err != nil {
		return err
	}
	style, err := logging.ParseStyle(f.LogLevel, f.LogFormat)
	if err != nil {
		return err
	}
	if f.ConfigFile == "" && !f.inPod() {
		cfg, err = f.policyOfTheInstall(ctx)
		if err != nil {
			return err
		}
	}
	cluster := f.cluster()
	if f.Impersonate {
		cluster.ImpersonateNode = f.Node
	}
	client, err := kube.NewWriter(cluster)
	if err != nil {
		return err
	}
	// The lines are dated by the cluster's clock. A node often boots with a wrong one, and history reads these times.
	log := logging.New(cmd.ErrOrStderr(), style, client.Now)
	defer func() { _ = log.Flush(cmd.Context()) }()

	staySmall()
	return newAgent(f, cfg, client, log).run(ctx)
}

// policyOfTheInstall is for somebody who tries an agent with their own rights. It reads with those, and not as the node.
func (f *runFlags) policyOfTheInstall(ctx context.Context) (config.Config, error) {
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return config.Config{}, err
	}
	return f.installedConfig(ctx, client)
}

// inPod is true if the agent runs in a pod, with that pod's own token.
func (f *runFlags) inPod() bool {
	hasKubeconfig := f.Kubeconfig != "" || os.Getenv("KUBECONFIG") != ""
	return os.Getenv("KUBERNETES_SERVICE_HOST") != "" && !hasKubeconfig
}

// inPodOnNode is true if it also sweeps the node that the kubelet named to it.
func (f *runFlags) inPodOnNode() bool { return f.inPod() && f.Node == os.Getenv("NODE_NAME") }
