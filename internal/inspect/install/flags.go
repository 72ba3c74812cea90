package install

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodesweep/nodesweep/internal/config"
)

// Flags are those of nodesweep's container that another command needs to know.
type Flags struct {
	config.Flags
	Config              string
	namespace, selector string // of a CronJob's sweep
}

// FlagsOf reads them from a pod's arguments. Any that it does not understand might keep pods, and is an error.
func FlagsOf(spec *corev1.PodSpec) (Flags, error) {
	var f Flags
	set := f.flagSet()
	if err := set.Parse(arguments(Container(spec))); err != nil {
		return Flags{}, err
	}
	command := strings.Join(set.Args(), " ")
	values := f.Config + f.namespace + f.selector
	blank := config.BlankFlag(set)
	switch {
	case blank != "":
		return Flags{}, fmt.Errorf("its --%s is empty", blank)
	case command != "run" && command != "sweep":
		return Flags{}, fmt.Errorf("its command is %q, and not run or sweep", command)
	case command == "sweep" && set.Changed("node"):
		return Flags{}, errors.New("it sweeps only one node")
	case strings.Contains(values, "$("):
		return Flags{}, fmt.Errorf("%s has a variable with no value in the pod's spec", values)
	case f.namespace != "" && len(validation.IsDNS1123Label(f.namespace)) > 0:
		return Flags{}, fmt.Errorf("its --namespace %q is no namespace's name", f.namespace)
	}
	return f, nil
}

// JournalOf is the directory of an agent's journal, or empty. No other flag matters for that.
func JournalOf(spec *corev1.PodSpec) string {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	dir := set.String("journal", "", "")
	_ = set.Parse(arguments(Container(spec)))
	return *dir
}

func (f *Flags) flagSet() *pflag.FlagSet {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.StringVar(&f.Config, "config", "", "")
	set.StringVarP(&f.namespace, "namespace", "n", "", "")
	set.StringVarP(&f.selector, "selector", "l", "", "")
	f.RegisterAges(set)
	f.RegisterDryRun(set)
	// These have no part in the policy.
	for _, name := range []string{"node", "kubeconfig", "context", "listen", "log-level", "log-format", "journal", "pod-logs"} {
		set.String(name, "", "")
	}
	set.Bool("impersonate-node", false, "")
	set.Bool("all-nodes", false, "")
	set.BoolP("all-namespaces", "A", false, "")
	return set
}

// arguments expands $(NAME) as the kubelet does. A variable whose value is not in the spec stays as it is.
func arguments(c *corev1.Container) (args []string) {
	known := variables{}
	for _, env := range c.Env {
		reference := "$(" + env.Name + ")"
		if env.ValueFrom == nil {
			known[reference] = known.expand(env.Value)
		} else {
			delete(known, reference)
		}
	}
	words := c.Args
	if len(c.Command) > 0 {
		words = slices.Concat(c.Command[1:], c.Args)
	}
	for _, word := range words {
		args = append(args, known.expand(word))
	}
	return args
}

// variables maps $(NAME) to its value.
type variables map[string]string

func (v variables) expand(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	return regexp.MustCompile(`\$\$|\$\([^)]*\)`).ReplaceAllStringFunc(text, func(found string) string {
		if value, known := v[found]; known {
			return value
		}
		return strings.Replace(found, "$$", "$", 1)
	})
}

// apply returns the configuration as the command sees it.
func (f *Flags) apply(c config.Config) (config.Config, error) {
	selector, err := config.ParseSelector(f.selector)
	if err != nil {
		return config.Config{}, err
	}
	if f.selector != "" || f.namespace != "" {
		c.Policy = c.Policy.Within(f.namespace, selector)
	}
	return f.Apply(c), nil
}
