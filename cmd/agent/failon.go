package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/history/report"
)

const (
	failOnUnclean  = "unclean"
	failOnCrash    = "crash"
	failOnOutage   = "outage"
	failOnNotReady = "not-ready"
)

// failOn is the value of --fail-on.
type failOn struct {
	words []string
	// tolerated is the longest outage that does not fail.
	tolerated time.Duration
}

func failures() []string { return []string{failOnUnclean, failOnCrash, failOnOutage, failOnNotReady} }

func (f *failOn) register(cmd *cobra.Command) {
	cmd.Flags().Var(f, "fail-on", "exit 1 if any of these is shown: "+strings.Join(failures(), ",")+"; outage=60s is only a longer one")
	_ = cmd.RegisterFlagCompletionFunc("fail-on", cobra.FixedCompletions(failures(), cobra.ShellCompDirectiveNoFileComp))
}

func (f *failOn) String() string { return strings.Join(f.words, ",") }
func (*failOn) Type() string     { return "list" }

func (f *failOn) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		word, limit, hasLimit := strings.Cut(strings.TrimSpace(word), "=")
		if !slices.Contains(failures(), word) {
			return fmt.Errorf("%q is none of %s", word, strings.Join(failures(), ", "))
		}
		f.words = append(f.words, word)
		if !hasLimit {
			continue
		}
		if word != failOnOutage {
			return fmt.Errorf("only %s takes a duration, and not %s", failOnOutage, word)
		}
		var err error
		if f.tolerated, err = config.ParseDuration(limit); err != nil {
			return err
		}
	}
	return nil
}

func (f *failOn) has(word string) bool { return slices.Contains(f.words, word) }

// outages are history's, or follow's own.
type outages interface {
	LongestOutage() time.Duration
	WhyOutagesAreNotKnown() error
}

// check fails too where the history cannot tell, since silence is no success.
func (f *failOn) check(h *report.History, o outages) error {
	down := "a workload was down"
	if f.tolerated > 0 {
		down += fmt.Sprintf(" for %s, which is longer than %s", o.LongestOutage().Round(time.Second), f.tolerated)
	}
	findings := map[string]struct {
		shown    bool
		text     string
		notKnown error
	}{
		failOnUnclean:  {h.HasUnclean(), "a pod did not stop cleanly", h.WhyUncleanPodsAreNotKnown()},
		failOnCrash:    {h.HasCrash(), "a node crashed", nil},
		failOnOutage:   {o.LongestOutage() > f.tolerated, down, o.WhyOutagesAreNotKnown()},
		failOnNotReady: {h.HasNotReady(), "a workload is short of Ready pods now", nil},
	}
	for _, word := range f.words {
		switch found := findings[word]; {
		case found.shown:
			return failure{fmt.Errorf("--fail-on %s: %s", word, found.text)}
		case found.notKnown != nil:
			return failure{fmt.Errorf("--fail-on %s cannot be judged: %w", word, found.notKnown)}
		}
	}
	return nil
}
