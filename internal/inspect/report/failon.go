package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// The words of --fail-on.
const (
	OnUnclean  = "unclean"
	OnCrash    = "crash"
	OnOutage   = "outage"
	OnNotReady = "not-ready"
)

// Failures lists them.
func Failures() []string { return []string{OnUnclean, OnCrash, OnOutage, OnNotReady} }

// FailOn is the value of --fail-on.
type FailOn struct {
	Words []string
	// tolerated is the longest outage that does not fail.
	tolerated time.Duration
}

func (f *FailOn) String() string { return strings.Join(f.Words, ",") }

// Type is for the flag's help.
func (*FailOn) Type() string { return "list" }

// Set adds to the list.
func (f *FailOn) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		if err := f.add(strings.TrimSpace(item)); err != nil {
			return err
		}
	}
	return nil
}

// add keeps the stricter of two limits.
func (f *FailOn) add(item string) (err error) {
	word, limit, hasLimit := strings.Cut(item, "=")
	var tolerated time.Duration
	switch {
	case !slices.Contains(Failures(), word):
		return fmt.Errorf("%q is none of %s", word, strings.Join(Failures(), ", "))
	case hasLimit && word != OnOutage:
		return fmt.Errorf("only %s takes a duration, and not %s", OnOutage, word)
	case hasLimit:
		tolerated, err = config.ParseDuration(limit)
	}
	if word == OnOutage && (!f.Has(OnOutage) || tolerated < f.tolerated) {
		f.tolerated = tolerated
	}
	if !f.Has(word) {
		f.Words = append(f.Words, word)
	}
	return err
}

// Has is true if the word was given.
func (f *FailOn) Has(word string) bool { return slices.Contains(f.Words, word) }

// Outages are history's, or follow's own.
type Outages interface {
	// LongestOutage has the longest of each bound.
	LongestOutage() downtime.Bounds
	// WhyOutagesAreNotKnown is nil if an outage would have shown.
	WhyOutagesAreNotKnown() error
}

// Check gives every reason why the command fails, or is nil. It fails too where the history cannot tell, since silence is no success.
func (f *FailOn) Check(h *History, o Outages) error {
	findings := map[string]struct {
		text     string // empty if it is not shown
		notKnown error
	}{
		OnUnclean:  {ifTrue(h.hasUnclean(), "a pod did not stop cleanly"), h.whyUncleanPodsAreNotKnown()},
		OnCrash:    {ifTrue(h.hasCrash(), "a node crashed"), nil},
		OnOutage:   {f.tooLong(o.LongestOutage()), o.WhyOutagesAreNotKnown()},
		OnNotReady: {ifTrue(len(h.notReady) > 0, "a workload is short of Ready pods now"), nil},
	}
	if unknown := h.whyNothingIsKnown(); unknown != nil && len(f.Words) > 0 {
		return fmt.Errorf("--fail-on %s cannot be judged: %w", f, unknown)
	}
	var reasons []string
	for _, word := range f.Words {
		switch found := findings[word]; {
		case found.text != "":
			reasons = append(reasons, fmt.Sprintf("--fail-on %s: %s", word, found.text))
		case found.notKnown != nil:
			reasons = append(reasons, fmt.Sprintf("--fail-on %s cannot be judged: %v", word, found.notKnown))
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, "; "))
}

func ifTrue(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

// tooLong is empty if the most is tolerated.
func (f *FailOn) tooLong(longest downtime.Bounds) string {
	beyond := ifTrue(f.tolerated > 0, ", which is longer than "+duration(f.tolerated))
	switch {
	case longest.Least > f.tolerated && !longest.AreApart():
		return "a workload was down for " + duration(longest.Most) + beyond
	case longest.Least > f.tolerated:
		return "a workload was down for at least " + duration(longest.Least) + beyond
	case longest.Most > f.tolerated:
		return "a workload may have been down for up to " + duration(longest.Most) + beyond
	}
	return ""
}

func (h *History) hasUnclean() bool {
	return slices.ContainsFunc(h.Periods, func(p *group.Period) bool { return slices.ContainsFunc(p.Pods, isUnclean) })
}

func (h *History) hasCrash() bool {
	return slices.ContainsFunc(h.Periods, func(p *group.Period) bool { return p.Kind == record.Crash })
}

// LongestOutage is of the workloads that are shown.
func (h *History) LongestOutage() downtime.Bounds { return downtime.Longest(slices.Collect(h.outages)) }

// WhyOutagesAreNotKnown is nil if an outage would have shown.
func (h *History) WhyOutagesAreNotKnown() error {
	switch {
	case len(h.lacks.noJournal) > 0:
		return fmt.Errorf("downtime needs the journal, and there is none on %s", printable.Few(h.lacks.noJournal))
	case h.lacks.notMeasured > 0:
		return fmt.Errorf("no journal covers %s, so the outages there are not known; choose a later time with --since", printable.Count(h.lacks.notMeasured, "reboot"))
	}
	return nil
}

func (h *History) whyUncleanPodsAreNotKnown() error {
	if h.lacks.dropped > 0 {
		return fmt.Errorf("the journal has lost records of %s", printable.Count(h.lacks.dropped, "reboot"))
	}
	return nil
}

func (h *History) whyNothingIsKnown() error {
	switch {
	case h.lacks.unknownNamespace:
		return fmt.Errorf("no pod is known in the namespace %q; check its spelling", h.Filter.Namespace)
	case h.lacks.unknownNode:
		return fmt.Errorf("nothing is on record of the node %q; check its spelling", h.Filter.Node)
	}
	return nil
}
