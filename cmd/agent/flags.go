package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// common holds the flags that say which cluster, which pods and which policy.
type common struct {
	config.CommandLine
	flags *pflag.FlagSet
}

// attach is for a command whose flags have been registered.
func (c *common) attach(cmd *cobra.Command) {
	c.flags = cmd.Flags()
	for flag, resource := range map[string]string{"node": "nodes", "namespace": "namespaces"} {
		_ = cmd.RegisterFlagCompletionFunc(flag, c.names(resource)) // Not every command has both.
	}
}

func (c *common) check() error {
	if err := c.Check(c.flags); err != nil {
		return err
	}
	if c.Node != "" && len(validation.IsDNS1123Subdomain(c.Node)) > 0 {
		return fmt.Errorf("%q is not a node name; kubectl get nodes lists them", c.Node)
	}
	return nil
}

// load checks the flags and reads the file.
func (c *common) load() (config.Config, error) {
	if err := c.check(); err != nil {
		return config.Config{}, err
	}
	if c.ConfigFile == "" {
		return c.Settings.Apply(config.Default()), nil
	}
	cfg, err := config.Load(c.ConfigFile)
	return c.Settings.Apply(cfg), err
}

// explicit is the config if --config gave it, and otherwise nil.
func (c *common) explicit(cfg config.Config) *config.Config {
	if c.ConfigFile == "" {
		return nil
	}
	return &cfg
}

func (c *common) cluster() kube.Options {
	return kube.Options{Kubeconfig: c.Kubeconfig, Context: c.Context, UserAgent: "nodesweep/" + currentVersion()}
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
