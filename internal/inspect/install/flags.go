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

	"github.com/nodesweep/nodesweep/internal/config"
)

// Flags are those of nodesweep's container that have a part in its policy.
type Flags struct {
	config.Flags
	Config              string
	namespace, selector string // of a CronJob's sweep
}

// FlagsOf reads them from a pod's arguments, as the command itself would. Any that it does not understand might keep pods, and is an error.
func FlagsOf(spec *corev1.PodSpec) (Flags, error) {
	args := arguments(Container(spec))
	command := "run"
	if at := slices.IndexFunc(args, func(word string) bool { return word == "run" || word == "sweep" }); at >= 0 {
		command = args[at]
	}
	line, set := flagsOfCommand(command)
	if err := set.Parse(args); err != nil {
		return Flags{}, err
	}
	values := line.ConfigFile + line.Namespace + line.SelectorText
	switch words := strings.Join(set.Args(), " "); {
	case words != command:
		return Flags{}, fmt.Errorf("its command is %q, and not run or sweep", words)
	case command == "sweep" && !line.AllNodes:
		return Flags{}, errors.New("it does not sweep every node")
	case strings.Contains(values, "$("):
		return Flags{}, fmt.Errorf("%s has a variable with no value in the pod's spec", values)
	}
	if err := line.Check(set); err != nil {
		return Flags{}, fmt.Errorf("its command would refuse its flags: %w", err)
	}
	return Flags{Flags: line.Settings, Config: line.ConfigFile, namespace: line.Namespace, selector: line.SelectorText}, nil
}

// JournalOf is the directory of an agent's journal, or empty. No other flag matters for that.
func JournalOf(spec *corev1.PodSpec) string {
	line, set := flagsOfCommand("run")
	set.ParseErrorsAllowlist.UnknownFlags = true
	_ = set.Parse(arguments(Container(spec)))
	return line.Journal
}

func flagsOfCommand(command string) (*config.CommandLine, *pflag.FlagSet) {
	line := &config.CommandLine{}
	set := pflag.NewFlagSet(command, pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	if command == "sweep" {
		line.RegisterSweep(set)
	} else {
		line.RegisterRun(set)
	}
	return line, set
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
