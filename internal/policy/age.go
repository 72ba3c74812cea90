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
	return o.Namespaces.allow(pod.Namespace) && (o.Owners == nil || slices.Contains(o.Owners, pod.Owner)) &&
		(o.Phase == "" || o.Phase == pod.Phase) && (o.Selector == nil || o.Selector.Matches(pod.labels))
}

// MinAgeOf is how long a pod stays after it ends, or Never.
func (p Policy) MinAgeOf(pod *Pod, cause Cause) time.Duration {
	var override Ages
	for i := range p.Overrides {
		if p.Overrides[i].Matches(pod) {
			override = p.Overrides[i].MinAge
			break
		}
	}
	ageFor := func(cause Cause) time.Duration {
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
	// kubectl shows a pod that was rejected under node pressure as Evicted, so whoever keeps those means it too.
	if pod.StatusReason == "Evicted" && ageFor(Evicted) == Never {
		return Never
	}
	return max(ageFor(cause), pod.MinAge)
}

// WithMinAge gives every pod the same age, except those that are never swept.
func (p Policy) WithMinAge(age time.Duration) Policy {
	return p.withAges(func(time.Duration) time.Duration { return age })
}

// WithMinAgeAtLeast only lengthens ages.
func (p Policy) WithMinAgeAtLeast(least time.Duration) Policy {
	return p.withAges(func(age time.Duration) time.Duration { return max(age, least) })
}

func (p Policy) withAges(change func(time.Duration) time.Duration) Policy {
	changed := func(ages Ages) Ages {
		out := Ages{}
		for cause, age := range ages {
			if out[cause] = age; age != Never {
				out[cause] = change(age)
			}
		}
		return out
	}
	p.MinAge, p.Overrides = changed(p.MinAge), slices.Clone(p.Overrides)
	for i := range p.Overrides {
		p.Overrides[i].MinAge = changed(p.Overrides[i].MinAge)
	}
	return p
}

var daysPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:([\d.]+)w)?(?:([\d.]+)d)?(\d.*)?$`) })

// ParseDuration is time.ParseDuration with leading weeks and days, and with no sign.
func ParseDuration(s string) (time.Duration, bool) {
	const longest = 100 * 365 * 24 * time.Hour
	parts := daysPattern().FindStringSubmatch(s)
	if parts == nil || s == "" {
		return 0, false
	}
	var total time.Duration
	for i, scale := range []time.Duration{7 * 24, 24, 1} {
		text := parts[i+1]
		if text == "" {
			continue
		}
		if scale > 1 {
			text += "h"
		}
		d, err := time.ParseDuration(text)
		if err != nil || d > longest/scale {
			return 0, false
		}
		total += d * scale
	}
	return total, total <= longest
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
