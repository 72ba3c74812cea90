package config

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// ParseAge reads a duration, or "never".
func ParseAge(s string) (time.Duration, error) {
	if strings.EqualFold(s, "never") {
		return policy.Never, nil
	}
	return ParseDuration(s)
}

// FormatAge is the reverse of ParseAge.
func FormatAge(d time.Duration) string {
	if d == policy.Never {
		return "never"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// ParseDuration reads one such as 90s or 7d.
func ParseDuration(s string) (time.Duration, error) {
	if d, ok := withDays(s); ok {
		return d, nil
	}
	if strings.HasPrefix(s, "-") {
		return 0, fmt.Errorf("%q is negative; write 0s for no wait", s)
	}
	return 0, fmt.Errorf("%q is not a duration; write %s", s, respell(s))
}

var daysPattern = pattern(`^(?:([\d.]+)w)?(?:([\d.]+)d)?(\d.*)?$`)

// withDays is time.ParseDuration with leading weeks and days.
func withDays(s string) (time.Duration, bool) {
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

// respell guesses at what was meant. The guess is shown and never used: 1M may be a month.
func respell(s string) string {
	if regexp.MustCompile(`^\d{1,6}$`).MatchString(s) {
		return fmt.Sprintf("it with a unit: %[1]ss, %[1]sm or %[1]sh", s)
	}
	guess := strings.NewReplacer(" ", "", "and", "").Replace(strings.ToLower(s))
	guess = regexp.MustCompile(`^pt?|(w)(?:ee)?ks?|(d)(?:ays?|t)|(h)(?:ou)?rs?|(m)in(?:ute)?s?|(s)ec(?:ond)?s?`).
		ReplaceAllString(guess, "$1$2$3$4$5")
	guess = regexp.MustCompile(`(\d),(\d\D)`).ReplaceAllString(guess, "$1.$2")
	if _, ok := withDays(guess); ok {
		return guess
	}
	return "one such as 0s, 90s, 15m, 1h30m or 7d"
}
