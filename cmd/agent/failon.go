package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/history/report"
)

const (
	failOnUnclean  = "unclean"
	failOnCrash    = "crash"
	failOnOutage   = "outage"
	failOnNotReady = "not-ready"
)

// failOn is the value of --fail-on.
type failOn []string

func failures() []string { return []string{failOnUnclean, failOnCrash, failOnOutage, failOnNotReady} }

func (f *failOn) register(cmd *cobra.Command) {
	cmd.Flags().Var(f, "fail-on", "exit 1 if any of these is shown: "+strings.Join(failures(), ","))
	_ = cmd.RegisterFlagCompletionFunc("fail-on", cobra.FixedCompletions(failures(), cobra.ShellCompDirectiveNoFileComp))
}

func (f *failOn) String() string { return strings.Join(*f, ",") }
func (*failOn) Type() string     { return "list" }

func (f *failOn) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		word = strings.TrimSpace(word)
		if !slices.Contains(failures(), word) {
			return fmt.Errorf("%q is none of %s", word, strings.Join(failures(), ", "))
		}
		*f = append(*f, word)
	}
	return nil
}

func (f *failOn) has(word string) bool { return slices.Contains(*f, word) }

// check takes whether an outage is shown, since follow measures its own.
func (f *failOn) check(h *report.History, outage bool) error {
	findings := map[string]struct {
		shown bool
		text  string
	}{
		failOnUnclean:  {h.HasUnclean(), "a pod did not stop cleanly"},
		failOnCrash:    {h.HasCrash(), "a node crashed"},
		failOnOutage:   {outage, "a workload was down"},
		failOnNotReady: {h.HasNotReady(), "a workload is short of Ready pods now"},
	}
	for _, word := range *f {
		if findings[word].shown {
			return failure{fmt.Errorf("--fail-on %s: %s", word, findings[word].text)}
		}
	}
	return nil
}
