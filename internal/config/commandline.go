package config

import (
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// CommandLine has the flags of run and sweep, some of which the other commands share. It is their one definition:
// the commands parse their own arguments with it, and package install parses those of an install's pods.
type CommandLine struct {
	Settings                              Flags
	Kubeconfig, Context, Node, ConfigFile string

	Namespace, SelectorText            string
	AllNamespaces, AllNodes, Installed bool
	// Selector is set by Check.
	Selector labels.Selector

	Impersonate                                   bool
	Listen, LogLevel, LogFormat, Journal, PodLogs string
}

// RegisterRun adds every flag of run.
func (c *CommandLine) RegisterRun(set *pflag.FlagSet) {
	c.RegisterCluster(set, "`name` of the node to sweep; else NODE_NAME")
	c.RegisterPolicy(set)
	c.Settings.RegisterDryRun(set)
	set.BoolVar(&c.Impersonate, "impersonate-node", false, "act as the node, through constrained impersonation (Kubernetes 1.36+)")
	set.StringVar(&c.Listen, "listen", ":9808", "`address` for /healthz, /readyz and /metrics; empty for none")
	set.StringVar(&c.LogLevel, "log-level", "info", "debug, info, warn or error; the records of pods and reboots are written at every level")
	set.StringVar(&c.LogFormat, "log-format", "json", "json or console")
	set.StringVar(&c.Journal, "journal", "", "`directory` in which to keep each pod's record across reboots")
	set.StringVar(&c.PodLogs, "pod-logs", "", "the kubelet's log `directory`, from which the journal takes an unclean pod's last lines")
}

// RegisterSweep adds every flag of sweep.
func (c *CommandLine) RegisterSweep(set *pflag.FlagSet) {
	c.RegisterCluster(set, "`name` of the node to sweep")
	c.RegisterPolicy(set)
	c.RegisterScope(set)
	c.Settings.RegisterDryRun(set)
	set.StringVar(&c.LogFormat, "log-format", "", "json or console; else a short line a pod on a terminal, and json elsewhere")
	set.BoolVar(&c.AllNodes, "all-nodes", false, "sweep every node")
}

// RegisterKubeconfig adds the flags that say which cluster.
func (c *CommandLine) RegisterKubeconfig(set *pflag.FlagSet) {
	set.StringVar(&c.Kubeconfig, "kubeconfig", "", "kubeconfig `file`; else KUBECONFIG, the home file, or the pod's own token")
	set.StringVar(&c.Context, "context", "", "`name` of the kubeconfig context")
}

// RegisterCluster adds those, and --node.
func (c *CommandLine) RegisterCluster(set *pflag.FlagSet, nodeUsage string) {
	c.RegisterKubeconfig(set)
	set.StringVar(&c.Node, "node", "", nodeUsage)
}

// RegisterPolicy adds --config and the ages.
func (c *CommandLine) RegisterPolicy(set *pflag.FlagSet) {
	set.StringVar(&c.ConfigFile, "config", "", "configuration `file`")
	c.Settings.RegisterAges(set)
}

// RegisterNamespace adds -n and -A.
func (c *CommandLine) RegisterNamespace(set *pflag.FlagSet) {
	set.StringVarP(&c.Namespace, "namespace", "n", "", "only the pods of the namespace with this `name`")
	set.BoolVarP(&c.AllNamespaces, "all-namespaces", "A", false, "the pods of every namespace, as without -n")
}

// RegisterScope is for plan and sweep, which must mean the same by each of these.
func (c *CommandLine) RegisterScope(set *pflag.FlagSet) {
	c.RegisterNamespace(set)
	set.StringVarP(&c.SelectorText, "selector", "l", "", "only the pods that this label `selector` matches")
	set.BoolVar(&c.Installed, "installed", false, "fail if there is no install, whose config applies unless --config is given")
}

// Check keeps an unset shell variable from widening a command to another policy or cluster, and refuses flags that contradict each other.
func (c *CommandLine) Check(set *pflag.FlagSet) (err error) {
	if name := blankFlag(set); name != "" {
		return fmt.Errorf("--%s is empty; give it a value or leave it out", name)
	}
	for _, pair := range [][2]string{{"node", "all-nodes"}, {"namespace", "all-namespaces"}, {"installed", "config"}} {
		if set.Changed(pair[0]) && set.Changed(pair[1]) {
			return fmt.Errorf("give only one of --%s and --%s", pair[0], pair[1])
		}
	}
	if c.Namespace != "" && len(validation.IsDNS1123Label(c.Namespace)) > 0 {
		return fmt.Errorf("%q is not a namespace's name; kubectl get namespaces lists them", c.Namespace)
	}
	c.Selector, err = ParseSelector(c.SelectorText)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	return nil
}
