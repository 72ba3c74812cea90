package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/nodesweep/nodesweep/internal/decode"
	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/saved"
	"github.com/nodesweep/nodesweep/internal/printable"
)

var (
	errNoRecords = errors.New("it has no line of a journal or of an agent's log, which nodesweep writes as one JSON object a line")
	errCutShort  = errors.New("the dump of its journal was cut short")
	errWrapped   = errors.New("its records are wrapped in another tool's JSON; take them out first, " +
		"with jq -r .line for Loki (or logcli -o raw), jq -j .log for Docker, or jq -r .message for stern")
)

// parser reads one text into the sources, and counts what it held.
type parser struct {
	into *Sources
	// Counts of lines. A torn line is a journal's line that a power cut left unfinished.
	lines, others, torn, damaged, newer int
	dumps, wholeDumps                   int
	wrapped                             bool
}

// parse takes lines, each perhaps with a prefix, or else JSON values laid out in any other way.
func (s *Sources) parse(raw io.Reader) (*parser, error) {
	p := &parser{into: s}
	in := saved.Text(raw)
	var err error
	if saved.LayoutOf(in, "pods", "reboots", "notRead", "notReady", "downNodes", "onlyFromJournalsOf") == saved.Values {
		err = saved.Each(in, saved.NoLimit, p.value)
	} else {
		err = record.ScanText(in, p.line)
	}
	if p.wrapped {
		return p, errWrapped
	}
	return p, err
}

func (p *parser) value(in *saved.Stream) error {
	value, err := in.Raw()
	if err != nil {
		return err
	}
	if history := asSavedHistory(value); history != nil {
		p.lines++
		return p.into.addSaved(history)
	}
	line := value.Clone()
	_ = line.Compact(decode.Options) // It has been read once.
	p.line(line)
	return nil
}

func (p *parser) line(text []byte) {
	l, err := record.Parse(text)
	switch {
	case err == nil:
		p.lines++
		p.into.add(l)
	case string(text) == journal.DumpBegins:
		p.dumps++
	case string(text) == journal.DumpEnds:
		p.lines++
		p.wholeDumps++
	case bytes.HasPrefix(text, []byte(journal.NoteBegins)):
		return // Only the agent reads its notes.
	case errors.Is(err, record.ErrNewer):
		p.newer++
	case isTorn(text):
		p.torn++
	case quotesARecord(text) || (errors.Is(err, record.ErrNotALine) && embedsARecord(text)):
		p.wrapped = true
	case isBrokenLogLine(text) || hasAll(text, `"bootID"`, `"msg"`):
		p.damaged++
	default:
		p.others++
	}
}

func hasAll(text []byte, first, second string) bool {
	return bytes.Contains(text, []byte(first)) && bytes.Contains(text, []byte(second))
}

// objectIn leaves off a line's prefix.
func objectIn(text []byte) []byte { return text[max(0, bytes.IndexByte(text, '{')):] }

// quotesARecord is true of another tool's JSON that has one of our lines as a string.
func quotesARecord(text []byte) bool {
	return bytes.Contains(text, []byte(`bootID\":`)) && json.Valid(objectIn(text))
}

// embedsARecord is true of another tool's JSON that has one of our lines as an object.
func embedsARecord(text []byte) bool { return hasAll(text, `"bootID"`, `{"level"`) }

func isBrokenLogLine(text []byte) bool {
	object := objectIn(text)
	return bytes.HasPrefix(object, []byte(`{"level"`)) && !json.Valid(object)
}

// isTorn is true of the start of a journal's line, up to any NULs that the file system put in place of the rest.
func isTorn(text []byte) bool {
	start := []byte(`{"v":`)
	text, _, _ = bytes.Cut(text, []byte{0})
	if len(text) <= len(start) {
		return bytes.HasPrefix(start, text)
	}
	err := json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage))
	return bytes.HasPrefix(text, start) && errors.Is(err, io.ErrUnexpectedEOF)
}

// problem is why some of the text's records are not among those that were read.
func (p *parser) problem() error {
	switch {
	case p.dumps > p.wholeDumps:
		return errCutShort
	case p.newer > 0:
		return record.ErrNewer
	case p.damaged > 0:
		return fmt.Errorf("%s did not parse; give the file as it was written", printable.Count(p.damaged, "record"))
	}
	return nil
}

func (s *Sources) noteTorn(name string, read *parser) {
	if read.torn > 0 {
		s.note("%s: skipped %s, as a power cut can leave", name, printable.Count(read.torn, "torn line"))
	}
}
