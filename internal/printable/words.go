package printable

import (
	"strconv"
	"strings"
)

// Count is "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// mostNamed are what a sentence has room for.
const mostNamed = 10

// Few names the first of many.
func Few(names []string) string {
	if len(names) > mostNamed {
		return strings.Join(names[:mostNamed], ", ") + " and " + strconv.Itoa(len(names)-mostNamed) + " more"
	}
	return strings.Join(names, ", ")
}

// FewAnd is Few with "and" before the last name.
func FewAnd(names []string) string {
	last := len(names) - 1
	if last < 1 || last >= mostNamed {
		return Few(names)
	}
	return Few(names[:last]) + " and " + names[last]
}

// Capital makes the start of a sentence of our own words, which are ASCII.
func Capital(words string) string { return strings.ToUpper(words[:1]) + words[1:] }
