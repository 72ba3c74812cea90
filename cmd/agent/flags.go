package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// common holds the flags that say which cluster, which node and which policy.
type common struct {
	flags                                     *pflag.FlagSet
	kubeconfig, context, node, config, minAge string
	dryRun                                    bool
}

func (c *common) register(cmd *cobra.Command, nodeUsage string) {
	c.registerCluster(cmd, nodeUsage)
	c.flags.StringVar(&c.config, "config", "", "configuration `file`; without one the defaults apply")
	c.flags.StringVar(&c.minAge, "min-age", "", "how long every pod stays after it ends: a `duration` such as 1h; a cause set to never stays so")
}

func (c *common) registerCluster(cmd *cobra.Command, nodeUsage string) {
	c.flags = cmd.Flags()
	c.flags.StringVar(&c.node, "node", "", nodeUsage)
	c.flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig `file`; else KUBECONFIG, the home file, or the pod's own token")
	c.flags.StringVar(&c.context, "context", "", "`name` of the kubeconfig context")
}

func (c *common) registerDryRun() {
	c.flags.BoolVar(&c.dryRun, "dry-run", false, "log what would be deleted, and write nothing to the cluster")
}

// check keeps an unset shell variable from widening a command to another policy, node or cluster.
func (c *common) check() (err error) {
	c.flags.Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if slices.Contains(values, "") && f.Name != "listen" && f.Name != "log-level" {
			err = fmt.Errorf("--%s is empty; give it a value or leave it out", f.Name)
		}
	})
	if c.node != "" && len(validation.IsDNS1123Subdomain(c.node)) > 0 {
		return fmt.Errorf("%q is not a node name; kubectl get nodes lists them", c.node)
	}
	return err
}

// load checks the flags and reads the file. It also returns the step that lets flags win, for reloads.
func (c *common) load() (config.Config, func(config.Config) config.Config, error) {
	if err := c.check(); err != nil {
		return config.Config{}, nil, err
	}
	minAge, err := config.ParseAge(c.minAge)
	if c.minAge != "" && err != nil {
		return config.Config{}, nil, fmt.Errorf("--min-age: %w", err)
	}
	override := func(cfg config.Config) config.Config {
		if c.minAge != "" {
			cfg.Policy = cfg.Policy.WithMinAge(minAge)
		}
		if c.flags.Changed("dry-run") {
			cfg.DryRun = c.dryRun
		}
		return cfg
	}
	cfg := config.Default()
	if c.config != "" {
		if cfg, err = config.Load(c.config); err != nil {
			return config.Config{}, nil, err
		}
	}
	return override(cfg), override, nil
}

func (c *common) cluster() kube.Options {
	return kube.Options{Kubeconfig: c.kubeconfig, Context: c.context, UserAgent: "nodesweep/" + currentVersion()}
}

// given repeats those of the named flags that were set.
func (c *common) given(names ...string) (args []string) {
	for _, name := range names {
		if f := c.flags.Lookup(name); f.Changed {
			args = append(args, "--"+name+"="+f.Value.String())
		}
	}
	return args
}
