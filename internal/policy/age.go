package policy

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Never is the minimum age of a cause whose pods are always kept.
const Never = time.Duration(math.MaxInt64)

// Ages say how long a pod stays after it ends, by cause.
type Ages map[Cause]time.Duration

// Override sets ages for some pods. It makes no pod a candidate. Each condition that is set must hold.
type Override struct {
	Namespaces Namespaces
	Owners     []Owner
	Phase      string
	Selector   labels.Selector
	MinAge     Ages
}

// Matches is true if each condition holds of the pod.
func (o *Override) Matches(pod *Pod) bool {
	if !o.Namespaces.Allow(pod.Namespace) {
		return false
	}
	if o.Owners != nil && !slices.Contains(o.Owners, pod.Owner) {
		return false
	}
	if o.Phase != "" && o.Phase != pod.Phase {
		return false
	}
	return o.Selector == nil || o.Selector.Matches(pod.labels)
}

// MinAgeOf is how long a pod stays after it ends, or Never.
func (p Policy) MinAgeOf(pod *Pod, cause Cause) time.Duration {
	override := p.overrideFor(pod)
	// kubectl shows a pod that was rejected under node pressure as Evicted, so whoever keeps those means it too.
	if pod.StatusReason == "Evicted" && p.ageFor(Evicted, override) == Never {
		return Never
	}
	return max(p.ageFor(cause, override), pod.MinAge)
}

// overrideFor returns the ages of the first override that matches, or nil.
func (p Policy) overrideFor(pod *Pod) Ages {
	for i := range p.Overrides {
		if p.Overrides[i].Matches(pod) {
			return p.Overrides[i].MinAge
		}
	}
	return nil
}

// ageFor lets an override replace any age but Never.
func (p Policy) ageFor(cause Cause, override Ages) time.Duration {
	age, set := p.MinAge[cause]
	if !set || age == Never {
		return Never
	}
	if overridden, set := override[cause]; set {
		return overridden
	}
	if cause == Unmarked { // As at the top level, a boot must not shorten the age of an other pod.
		return max(age, override[Other])
	}
	return age
}

// WithMinAge gives every pod the same age, except those that are never swept.
func (p Policy) WithMinAge(age time.Duration) Policy {
	return p.withAges(func(time.Duration) time.Duration { return age })
}

// WithMinAgeAtLeast only lengthens ages.
func (p Policy) WithMinAgeAtLeast(least time.Duration) Policy {
	return p.withAges(func(age time.Duration) time.Duration { return max(age, least) })
}

// withAges changes copies, since the caller's policy shares its maps and its overrides with this one.
func (p Policy) withAges(change func(time.Duration) time.Duration) Policy {
	p.MinAge = p.MinAge.changed(change)
	p.Overrides = slices.Clone(p.Overrides)
	for i := range p.Overrides {
		p.Overrides[i].MinAge = p.Overrides[i].MinAge.changed(change)
	}
	return p
}

// changed returns a copy in which every age but Never is changed.
func (a Ages) changed(change func(time.Duration) time.Duration) Ages {
	out := Ages{}
	for cause, age := range a {
		if age != Never {
			age = change(age)
		}
		out[cause] = age
	}
	return out
}

const longestDuration = 100 * 365 * 24 * time.Hour

// daysPattern splits a duration into its weeks, its days and the rest.
var daysPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:([\d.]+)w)?(?:([\d.]+)d)?(\d.*)?$`)
})

// ParseDuration is time.ParseDuration with leading weeks and days, and with no sign.
func ParseDuration(s string) (time.Duration, bool) {
	parts := daysPattern().FindStringSubmatch(s)
	if parts == nil || s == "" {
		return 0, false
	}
	// The time package knows no unit above the hour, so weeks and days are read as hours and multiplied.
	weeks, weeksOK := parsePart(parts[1], "h", 7*24)
	days, daysOK := parsePart(parts[2], "h", 24)
	rest, restOK := parsePart(parts[3], "", 1)
	if !weeksOK || !daysOK || !restOK {
		return 0, false
	}
	total := weeks + days + rest
	overflowed := total < 0
	return total, !overflowed && total <= longestDuration
}

// parsePart reads text with a unit after it, and multiplies the result. A part that was left out is zero.
func parsePart(text, unit string, factor time.Duration) (time.Duration, bool) {
	if text == "" {
		return 0, true
	}
	d, err := time.ParseDuration(text + unit)
	if err != nil || d > longestDuration/factor {
		return 0, false
	}
	return d * factor, true
}

// The annotations.
const (
	// KeepAnnotation, with any value but "false", opts a pod out or pauses a node.
	KeepAnnotation = "nodesweep/keep"
	// MinAgeAnnotation can only lengthen a pod's stay.
	MinAgeAnnotation = "nodesweep/min-age"
)

func keeps(annotations map[string]string) bool {
	keep, annotated := annotations[KeepAnnotation]
	return annotated && keep != "false"
}

// askedAge is false for a value that cannot be read, which keeps the pod.
func askedAge(annotations map[string]string) (time.Duration, bool) {
	if text, annotated := annotations[MinAgeAnnotation]; annotated {
		return ParseDuration(strings.TrimSpace(text))
	}
	return 0, true
}
