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
	Config, Journal     string
	namespace, selector string // of a CronJob's sweep
}

// FlagsOf reads them from a pod's arguments. Any that it does not understand might keep pods, and is an error.
func FlagsOf(spec *corev1.PodSpec) (f Flags, err error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.StringVar(&f.Config, "config", "", "")
	set.StringVar(&f.Journal, "journal", "", "")
	set.StringVarP(&f.namespace, "namespace", "n", "", "")
	set.StringVarP(&f.selector, "selector", "l", "", "")
	f.RegisterAges(set)
	f.RegisterDryRun(set)
	// These have no part in the policy.
	for _, name := range []string{"node", "kubeconfig", "context", "listen", "log-level", "log-format", "pod-logs"} {
		set.String(name, "", "")
	}
	set.Bool("impersonate-node", false, "")
	set.Bool("all-nodes", false, "")
	set.BoolP("all-namespaces", "A", false, "")

	args := arguments(Container(spec))
	if err := set.Parse(args); err != nil {
		set.ParseErrorsAllowlist.UnknownFlags = true
		_ = set.ParseAll(args, func(flag *pflag.Flag, value string) error { _ = flag.Value.Set(value); return nil }) // for Journal
		return f, err
	}
	var blank string
	set.Visit(func(flag *pflag.Flag) {
		if strings.TrimSpace(flag.Value.String()) == "" && flag.Name != "listen" && flag.Name != "log-level" {
			blank = flag.Name
		}
	})
	switch command := strings.Join(set.Args(), " "); {
	case blank != "":
		return f, fmt.Errorf("its --%s is empty", blank)
	case command != "run" && command != "sweep":
		return f, fmt.Errorf("its command is %q, and not run or sweep", command)
	case command == "sweep" && set.Changed("node"):
		return f, errors.New("it sweeps only one node")
	case strings.Contains(f.Config+f.namespace+f.selector, "$("):
		return f, fmt.Errorf("%s has a variable with no value in the pod's spec", f.Config+f.namespace+f.selector)
	case f.namespace != "" && len(validation.IsDNS1123Label(f.namespace)) > 0:
		return f, fmt.Errorf("its --namespace %q is no namespace's name", f.namespace)
	}
	return f, nil
}

// arguments expands $(NAME) as the kubelet does. A variable whose value is not in the spec stays as it is.
func arguments(c *corev1.Container) (args []string) {
	values, reference := map[string]string{}, regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	expand := func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(found string) string {
			if value, known := values[found]; known {
				return value
			}
			return strings.Replace(found, "$$", "$", 1)
		})
	}
	for _, env := range c.Env {
		name, value := "$("+env.Name+")", expand(env.Value)
		if values[name] = value; env.ValueFrom != nil {
			delete(values, name)
		}
	}
	for _, arg := range slices.Concat(c.Command[min(1, len(c.Command)):], c.Args) {
		args = append(args, expand(arg))
	}
	return args
}

// apply returns the configuration as the command sees it.
func (f *Flags) apply(c config.Config) (config.Config, error) {
	selector, err := config.ParseSelector(f.selector)
	if err == nil && f.selector+f.namespace != "" {
		c.Policy = c.Policy.Within(f.namespace, selector)
	}
	return f.Apply(c), err
}
