package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/inspect/report"
)

// failOn is the flag --fail-on.
type failOn struct{ report.FailOn }

func (f *failOn) register(cmd *cobra.Command) {
	cmd.Flags().Var(f, "fail-on", "exit 1 if any of these is shown: "+strings.Join(report.Failures(), ",")+"; with outage=60s, only an outage that may have been over 60s counts")
	_ = cmd.RegisterFlagCompletionFunc("fail-on", cobra.FixedCompletions(report.Failures(), cobra.ShellCompDirectiveNoFileComp))
}

func (f *failOn) check(h *report.History, o report.Outages) error {
	if err := f.Check(h, o); err != nil {
		return failure{err}
	}
	return nil
}
