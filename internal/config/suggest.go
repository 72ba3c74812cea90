package config

import (
	"fmt"
	"slices"
	"strings"
)

func suggestKey(typed string, known []string) string {
	if slices.Contains([]string{"apiVersion", "kind", "metadata", "data"}, typed) {
		return "this looks like a ConfigMap: give the text under its data.config.yaml"
	}
	if key, ok := nearest(typed, known); ok {
		return fmt.Sprintf("did you mean %s?", key)
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// nearest finds the word that was most likely meant, if any is close.
func nearest(typed string, known []string) (best string, ok bool) {
	const longest = 64
	typed = strings.ToLower(typed[:min(len(typed), longest)])
	least := len(typed)/3 + 2 // A word this far away is not close.
	for _, word := range known {
		lower := strings.ToLower(word)
		d := distance(typed, lower)
		abbreviates := len(typed) > 3 && strings.HasPrefix(lower, typed)
		if abbreviates {
			d = min(d, 1)
		}
		if d < least {
			best = word
			least = d
		}
	}
	return best, best != ""
}

// distance is Levenshtein's: the fewest insertions, deletions and replacements that turn a into b.
func distance(a, b string) int {
	// row[j] is the distance from the letters of a so far to the first j letters of b.
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replaced := diagonal
			if a[i] != b[j] {
				replaced++
			}
			inserted := row[j] + 1
			deleted := row[j+1] + 1
			diagonal = row[j+1]
			row[j+1] = min(replaced, inserted, deleted)
		}
	}
	return row[len(b)]
}
