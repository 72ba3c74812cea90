package printable

import (
	"unicode"

	"golang.org/x/text/width"
)

// columns is how many a terminal gives a character.
func columns(r rune) int {
	switch {
	case r <= unicode.MaxASCII:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	}
	kind := width.LookupRune(r).Kind()
	if kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// Width is the columns that printable text takes.
func Width(text string) (n int) {
	for _, r := range text {
		n += columns(r)
	}
	return n
}

// head is as much of the text as fits in some columns.
func head(text string, most int) string {
	used := 0
	for i, r := range text {
		used += columns(r)
		if used > most {
			return text[:i]
		}
	}
	return text
}

// Cut ends text that takes more than some columns with an ellipsis.
func Cut(text string, most int) string {
	if Width(text) > most {
		return head(text, most-1) + "…"
	}
	return text
}
