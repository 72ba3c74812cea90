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
	least := len(typed)/3 + 2
	for _, word := range known {
		d := distance(typed, strings.ToLower(word))
		if len(typed) > 3 && strings.HasPrefix(strings.ToLower(word), typed) {
			d = min(d, 1)
		}
		if d < least {
			best, least = word, d
		}
	}
	return best, best != ""
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
