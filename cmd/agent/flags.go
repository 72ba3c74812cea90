package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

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
	c.flags = cmd.Flags()
	c.flags.StringVar(&c.node, "node", "", nodeUsage)
	c.flags.StringVar(&c.config, "config", "", "configuration `file`; without one the defaults apply")
	c.flags.StringVar(&c.minAge, "min-age", "", "how long every pod stays after it ends: a `duration` such as 1h; a cause set to never stays so")
	c.flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig `file`; else KUBECONFIG, the home file, or the pod's own token")
	c.flags.StringVar(&c.context, "context", "", "`name` of the kubeconfig context")
}

func (c *common) registerDryRun() {
	c.flags.BoolVar(&c.dryRun, "dry-run", false, "log what would be deleted, and write nothing")
}

// load checks the flags and reads the file. It also returns the step that lets flags win, for reloads.
func (c *common) load() (config.Config, func(config.Config) config.Config, error) {
	// An unset shell variable must not widen a command to another policy, node or cluster.
	for _, name := range []string{"node", "config", "min-age", "kubeconfig", "context", "from-file", "now"} {
		if f := c.flags.Lookup(name); f != nil && f.Changed && f.Value.String() == "" {
			return config.Config{}, nil, fmt.Errorf("--%s is empty; give it a value or leave it out", name)
		}
	}
	if c.node != "" && len(validation.IsDNS1123Subdomain(c.node)) > 0 {
		return config.Config{}, nil, fmt.Errorf("%q is not a node name; kubectl get nodes lists them", c.node)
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

// format is the value of -o.
type format string

func (f *format) register(cmd *cobra.Command) {
	*f = "table"
	cmd.Flags().VarP(f, "output", "o", "table or json")
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(s string) error {
	if s != "table" && s != "json" {
		return errors.New("it is neither table nor json")
	}
	*f = format(s)
	return nil
}

type document interface {
	WriteTable(io.Writer) error
	WriteJSON(io.Writer) error
}

func (f *format) write(out io.Writer, d document) error {
	write, buffered := d.WriteTable, bufio.NewWriter(out)
	if *f == "json" {
		write = d.WriteJSON
	}
	if err := cmp.Or(write(buffered), buffered.Flush()); err != nil {
		return failed(fmt.Errorf("writing the output: %w", err))
	}
	return nil
}
