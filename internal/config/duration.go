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
	if d, ok := policy.ParseDuration(s); ok {
		return d, nil
	}
	if strings.HasPrefix(s, "-") {
		return 0, fmt.Errorf("%q is negative; write 0s for no wait", s)
	}
	return 0, fmt.Errorf("%q is not a duration; write %s", s, respell(s))
}

// respell guesses at what was meant. The guess is shown and never used: 1M may be a month.
func respell(s string) string {
	if regexp.MustCompile(`^\d{1,6}$`).MatchString(s) {
		return fmt.Sprintf("it with a unit: %[1]ss, %[1]sm or %[1]sh", s)
	}
	guess := strings.NewReplacer(" ", "", "and", "").Replace(strings.ToLower(s))
	// This drops the P or PT of ISO 8601, and cuts each unit's name down to its first letter.
	longUnits := regexp.MustCompile(`^pt?|(w)(?:ee)?ks?|(d)(?:ays?|t)|(h)(?:ou)?rs?|(m)in(?:ute)?s?|(s)ec(?:ond)?s?`)
	guess = longUnits.ReplaceAllString(guess, "$1$2$3$4$5")
	decimalComma := regexp.MustCompile(`(\d),(\d\D)`)
	guess = decimalComma.ReplaceAllString(guess, "$1.$2")
	if _, ok := policy.ParseDuration(guess); ok {
		return guess
	}
	return "one such as 0s, 90s, 15m, 1h30m or 7d"
}
