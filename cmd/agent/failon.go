package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/inspect/history"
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
func (f *failOn) check(h *history.History, outage bool) error {
	shown := map[string]bool{failOnUnclean: h.HasUnclean(), failOnCrash: h.HasCrash(), failOnOutage: outage, failOnNotReady: h.HasNotReady()}
	for _, word := range *f {
		if shown[word] {
			return failure{fmt.Errorf("--fail-on %s: that is among what was shown", word)}
		}
	}
	return nil
}
