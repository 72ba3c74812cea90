package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// common holds the flags that say which cluster, which pods and which policy.
type common struct {
	flags                             *pflag.FlagSet
	kubeconfig, context, node, config string
	settings                          config.Flags
	installed                         bool

	namespace, selectorText string
	allNamespaces           bool
	selector                labels.Selector // set by check
}

func (c *common) register(cmd *cobra.Command, nodeUsage string) {
	c.registerCluster(cmd, nodeUsage)
	c.flags.StringVar(&c.config, "config", "", "configuration `file`")
	c.settings.RegisterAges(c.flags)
}

func (c *common) registerCluster(cmd *cobra.Command, nodeUsage string) {
	c.registerKubeconfig(cmd)
	c.flags.StringVar(&c.node, "node", "", nodeUsage)
	c.complete(cmd, "node", "nodes")
}

func (c *common) registerKubeconfig(cmd *cobra.Command) {
	c.flags = cmd.Flags()
	c.flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig `file`; else KUBECONFIG, the home file, or the pod's own token")
	c.flags.StringVar(&c.context, "context", "", "`name` of the kubeconfig context")
}

func (c *common) registerNamespace(cmd *cobra.Command) {
	c.flags.StringVarP(&c.namespace, "namespace", "n", "", "only the pods of the namespace with this `name`")
	c.flags.BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "the pods of every namespace, as without -n")
	c.complete(cmd, "namespace", "namespaces")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
}

// registerScope is for plan and sweep, which must mean the same by each of these.
func (c *common) registerScope(cmd *cobra.Command) {
	c.registerNamespace(cmd)
	c.flags.StringVarP(&c.selectorText, "selector", "l", "", "only the pods that this label `selector` matches")
	c.flags.BoolVar(&c.installed, "installed", false, "fail if there is no install, whose config applies unless --config is given")
	cmd.MarkFlagsMutuallyExclusive("installed", "config")
}

// check keeps an unset shell variable from widening a command to another policy, node or cluster.
func (c *common) check() (err error) {
	if name := config.BlankFlag(c.flags); name != "" {
		return fmt.Errorf("--%s is empty; give it a value or leave it out", name)
	}
	if c.node != "" && len(validation.IsDNS1123Subdomain(c.node)) > 0 {
		return fmt.Errorf("%q is not a node name; kubectl get nodes lists them", c.node)
	}
	if c.namespace != "" && len(validation.IsDNS1123Label(c.namespace)) > 0 {
		return fmt.Errorf("%q is not a namespace's name; kubectl get namespaces lists them", c.namespace)
	}
	c.selector, err = config.ParseSelector(c.selectorText)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	return nil
}

// load checks the flags and reads the file.
func (c *common) load() (config.Config, error) {
	if err := c.check(); err != nil {
		return config.Config{}, err
	}
	if c.config == "" {
		return c.settings.Apply(config.Default()), nil
	}
	cfg, err := config.Load(c.config)
	return c.settings.Apply(cfg), err
}

// explicit is the config if --config gave it, and otherwise nil.
func (c *common) explicit(cfg config.Config) *config.Config {
	if c.config == "" {
		return nil
	}
	return &cfg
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
