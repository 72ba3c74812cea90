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
	if !bytes.ContainsFunc(p, needsEscape) {
		return w.out.Write(p)
	}
	n, err := w.out.Write(escape(p))
	if err != nil {
		// How much of p was written is unknown, so the count says only whether any was.
		return min(n, 1), err
	}
	return len(p), nil
}

// needsEscape leaves out the controls below the space, which an encoder has escaped already.
func needsEscape(r rune) bool { return r > '~' && hidden(r) }

func escape(text []byte) []byte {
	var escaped []byte
	for _, r := range string(text) {
		if !needsEscape(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

func hidden(r rune) bool {
	isPlain := ' ' <= r && r <= '~'
	return !isPlain && !unicode.IsPrint(r)
}

// JSONTail returns as much of the end of valid text as takes at most some bytes in JSON, and how many it takes.
func JSONTail(text string, most int) (tail string, size int) {
	start := len(text)
	for start > 0 {
		r, width := utf8.DecodeLastRuneInString(text[:start])
		written := sizeInJSON(r, width)
		if size+written > most {
			break
		}
		start -= width
		size += written
	}
	return text[start:], size
}

// sizeInJSON is the most bytes that JSON takes for a character, which took width bytes in the text.
func sizeInJSON(r rune, width int) int {
	switch {
	case hidden(r):
		return len(`\u0000`) * utf16.RuneLen(r)
	case r == '"' || r == '\\':
		return len(`\"`)
	default:
		return width
	}
}
