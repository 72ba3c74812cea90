package report

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// lastWords is the line that carries the error, in the termination message or else in the log. That is
// Go's panic, which comes before its stacks, or else the last that is no trailer.
func lastWords(c record.Container) string {
	lines := c.LastLines
	if strings.TrimSpace(c.Message) != "" {
		lines = strings.Split(c.Message, "\n")
	}
	line := cmp.Or(last(lines, isPanic), last(lines, isNoTrailer), last(lines, isNotBlank))
	return strings.Join(strings.Fields(message(line)), " ")
}

func last(lines []string, fits func(string) bool) string {
	for _, line := range slices.Backward(lines) {
		if fits(strings.TrimSuffix(line, "\r")) {
			return line
		}
	}
	return ""
}

func isPanic(line string) bool {
	return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
}

// isNoTrailer is false of what runtimes print after an error: indented frames, the end of its fields, and their own name.
func isNoTrailer(line string) bool {
	if line == "" || line == "}" || unicode.IsSpace(rune(line[0])) {
		return false
	}
	return !strings.HasPrefix(line, "Node.js v") && !strings.HasPrefix(line, "exit status ")
}

func isNotBlank(line string) bool { return strings.TrimSpace(line) != "" }

// message is a JSON line's, with its error, or else the line.
func message(line string) string {
	var fields struct{ Msg, Message, Error, Err any }
	if json.Unmarshal([]byte(line), &fields) != nil {
		return line
	}
	var parts []string
	for _, field := range []any{fields.Msg, fields.Message, fields.Error, fields.Err} {
		text, _ := field.(string)
		parts = append(parts, text)
	}
	return cmp.Or(joined(": ", parts...), line)
}
