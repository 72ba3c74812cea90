package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodesweep/nodesweep/internal/journal"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

var (
	errNoRecords = errors.New("it has no line of a journal or of an agent's log, which nodesweep writes as one JSON object a line")
	errCutShort  = errors.New("the dump of its journal was cut short")
	errWrapped   = errors.New("its records are wrapped in another tool's JSON; take them out first, " +
		"with jq -r .line for Loki (or logcli -o raw), jq -j .log for Docker, or jq -r .message for stern")
)

// source is what one text held.
type source struct {
	facts  facts
	filter *Filter
	// Counts of lines. A torn one is a journal's that a power cut left unfinished.
	lines, others, torn, damaged, newer int
	dumps, wholeDumps                   int
	wrapped                             bool
	notRead                             []NotRead // of a saved history
}

// readText takes lines, each perhaps with a prefix, or else JSON values laid out in any other way.
func (h *History) readText(raw io.Reader) (*source, error) {
	s := &source{facts: facts{}, filter: &h.Filter}
	in := bufio.NewReader(transform.NewReader(raw, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	head, _ := in.Peek(256)
	var err error
	if regexp.MustCompile(`^\s*(\[\s*[{\]]|\{\s*\n|\{\s*"(pods|reboots|notRead|notReady)")`).Match(head) {
		err = s.values(json.NewDecoder(in))
	} else {
		err = record.ScanText(in, s.line)
	}
	if s.wrapped {
		err = errWrapped
	}
	return s, err
}

func (s *source) values(in *json.Decoder) error {
	for in.More() {
		var value json.RawMessage
		if err := in.Decode(&value); err != nil {
			return fmt.Errorf("it is not whole JSON: %w", err)
		}
		var saved savedHistory
		switch {
		case value[0] == '[':
			items := json.NewDecoder(bytes.NewReader(value))
			_, _ = items.Token()
			if err := s.values(items); err != nil {
				return err
			}
		case bytes.Contains(value, []byte(`"pods"`)) && json.Unmarshal(value, &saved) == nil && saved.Pods != nil:
			s.lines, s.notRead = s.lines+1, append(s.notRead, saved.NotRead...)
			saved.facts(func(l *record.Line) { s.facts.add(l, s.filter) })
		default:
			var text bytes.Buffer
			_ = json.Compact(&text, value)
			s.line(text.Bytes())
		}
	}
	return nil
}

func (s *source) line(text []byte) {
	l, err := record.Parse(text)
	object := text[max(0, bytes.IndexByte(text, '{')):]
	switch {
	case err == nil:
		s.lines++
		s.facts.add(&l, s.filter)
	case string(text) == journal.DumpBegins:
		s.dumps++
	case string(text) == journal.DumpEnds:
		s.lines, s.wholeDumps = s.lines+1, s.wholeDumps+1
	case errors.Is(err, record.ErrNewer):
		s.newer++
	case isTorn(text):
		s.torn++
	case bytes.Contains(text, []byte(`bootID\":`)) && json.Valid(object) || bytes.Contains(text, []byte(`"bootID"`)) && errors.Is(err, record.ErrNotALine) && bytes.Contains(text, []byte(`{"level"`)):
		s.wrapped = true
	case bytes.HasPrefix(object, []byte(`{"level"`)) && !json.Valid(object) || bytes.Contains(text, []byte(`"bootID"`)) && bytes.Contains(text, []byte(`"msg"`)):
		s.damaged++
	default:
		s.others++
	}
}

// isTorn is true of the start of a journal's line, up to any NULs that the file system put in place of the rest.
func isTorn(text []byte) bool {
	const start = `{"v":`
	text, _, _ = bytes.Cut(text, []byte{0})
	return bytes.HasPrefix([]byte(start), text) ||
		bytes.HasPrefix(text, []byte(start)) && errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

// problem is why some of the source's records are not among its facts.
func (s *source) problem() error {
	switch {
	case s.dumps > s.wholeDumps:
		return errCutShort
	case s.newer > 0:
		return record.ErrNewer
	case s.damaged > 0:
		return fmt.Errorf("%s did not parse; give the file as it was written", printable.Count(s.damaged, "record"))
	}
	return nil
}

func (h *History) accept(name string, s *source) {
	h.take(s.facts)
	if s.torn > 0 {
		h.note("%s: skipped %s, as a power cut can leave", name, printable.Count(s.torn, "torn line"))
	}
	for _, n := range s.notRead {
		h.Failed(n.Node, errors.New(n.Error))
	}
}
