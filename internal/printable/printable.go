// Package printable keeps text that came from a cluster or a file from acting on a terminal.
package printable

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// String spells out control and invisible characters as Go escapes.
func String(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, hidden) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if hidden(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// JSON escapes what JSON encoders let through: DEL, the C1 controls and the direction overrides.
// Each Write must hold whole characters.
func JSON(w io.Writer) io.Writer { return jsonWriter{w} }

type jsonWriter struct{ out io.Writer }

func (w jsonWriter) Write(p []byte) (int, error) {
	unescaped := func(r rune) bool { return r > '~' && hidden(r) }
	if !bytes.ContainsFunc(p, unescaped) {
		return w.out.Write(p)
	}
	var escaped []byte
	for _, r := range string(p) {
		if !unescaped(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	if n, err := w.out.Write(escaped); err != nil {
		return min(n, len(p), 1), err // How much of p that was is unknown.
	}
	return len(p), nil
}

func hidden(r rune) bool { return !unicode.IsPrint(r) }

// JSONTail returns as much of the end of valid text as takes at most some bytes in JSON, and how many it takes.
func JSONTail(text string, most int) (tail string, size int) {
	start := len(text)
	for start > 0 {
		r, width := utf8.DecodeLastRuneInString(text[:start])
		written := width
		if hidden(r) {
			written = len(`\u0000`) * utf16.RuneLen(r)
		} else if r == '"' || r == '\\' {
			written++
		}
		if size+written > most {
			break
		}
		start, size = start-width, size+written
	}
	return text[start:], size
}
