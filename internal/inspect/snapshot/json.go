package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

var errTooLarge = fmt.Errorf("one object is larger than the limit of %d MiB", MaxObject>>20)

// stream reads JSON one object at a time.
type stream struct {
	*Snapshot
	in      *meter
	decoder *json.Decoder
}

// readJSON takes any sequence of lists, objects and arrays, which covers JSON lines too.
func readJSON(c *Snapshot, in io.Reader, firstLine int) error {
	m := &meter{in: in, lines: lineCount(firstLine)}
	s := &stream{c, m, json.NewDecoder(m)}
	for {
		token, err := s.token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.value(token, 0)
		}
		if err != nil {
			return s.place(err)
		}
	}
}

// value reads what starts with the token. An array may hold pods, or lists or arrays of them, as from jq -s.
func (s *stream) value(token json.Token, depth int) (err error) {
	if token == json.Delim('{') {
		return s.document()
	}
	if token != json.Delim('[') {
		return errors.New("found a bare value where a Pod or a list of pods should be")
	}
	if depth > 1 {
		return errors.New("found arrays three deep where a Pod or a list of pods should be")
	}
	for err == nil {
		if token, err = s.token(); token == json.Delim(']') {
			break
		} else if err == nil {
			err = s.value(token, depth+1)
		}
	}
	return err
}

// document goes key by key, because a list's items must be streamed and kubectl puts its kind after them.
func (s *stream) document() error {
	var o object
	line, isList := s.line(), false
	fields := map[any]any{
		"apiVersion": &o.APIVersion, "kind": &o.Kind, "metadata": &o.Metadata, "spec": &o.Spec, "status": &o.Status,
		"type": &o.Type, "object": &o.Object,
	}
	for s.decoder.More() {
		key, err := s.token()
		if err != nil {
			return err
		}
		if key == "items" && o.Metadata.Name == "" {
			isList, err = true, s.itemsValue(o.Kind)
		} else if field, known := fields[key]; known {
			err = o.keepTypeError(fmt.Sprint(key), s.decoder.Decode(field))
		} else {
			err = s.decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	if _, err := s.token(); err != nil || isList {
		s.endList(o.Kind, o.Metadata.Continue)
		return err
	}
	if o.Kind == "List" || o.Kind == "PodList" {
		return &lineError{line, fmt.Errorf("this %s has no items", o.Kind)}
	}
	if err := s.add(&o, ""); err != nil {
		return &lineError{line, err}
	}
	return nil
}

func (s *stream) itemsValue(list string) error {
	switch token, err := s.token(); {
	case err != nil || token == nil:
		return err
	case token != json.Delim('['):
		return errors.New("items should be a list")
	}
	return s.items(list)
}

// items reads an array whose opening bracket has been read.
func (s *stream) items(list string) error {
	for s.decoder.More() {
		s.in.sinceMark = 0
		line := s.nextLine()
		var o object
		if err := o.keepTypeError("", s.decoder.Decode(&o)); err != nil {
			return err
		}
		if err := s.add(&o, list); err != nil {
			return &lineError{line, err}
		}
	}
	_, err := s.token()
	return err
}

func (s *stream) token() (json.Token, error) {
	s.in.sinceMark = 0
	return s.decoder.Token()
}

// line is where the decoder stands: the lines read, less those that it has buffered and not used.
func (s *stream) line() int {
	var unused lineCount
	_, _ = io.Copy(&unused, s.decoder.Buffered())
	return int(s.in.lines - unused)
}

// nextLine is where the next value starts.
func (s *stream) nextLine() int {
	var ahead [64]byte
	n, _ := s.decoder.Buffered().Read(ahead[:])
	return s.line() + bytes.Count(ahead[:n-len(bytes.TrimLeft(ahead[:n], ", \t\r\n"))], []byte("\n"))
}

// place gives an error its line.
func (s *stream) place(err error) error {
	if _, placed := errors.AsType[*lineError](err); placed {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &lineError{int(s.in.lines), errors.New("the JSON stops short, so the file is truncated")}
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return &lineError{s.line(), err}
	}
	// A stream's offsets leave out its tokens, so find the same fault again in the value that failed.
	line := s.nextLine()
	rest, _ := io.ReadAll(s.decoder.Buffered())
	rest = bytes.TrimSpace(rest)
	if again, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(rest, new(json.RawMessage))); ok && again.Error() == syntax.Error() {
		line += bytes.Count(rest[:max(0, again.Offset-1)], []byte("\n"))
	}
	if strings.HasSuffix(syntax.Error(), "exceeded max depth") {
		return &lineError{line, errors.New("the JSON is nested deeper than the limit of 10,000")}
	}
	return &lineError{line, fmt.Errorf("not valid JSON: %w", err)}
}

// meter counts lines, and stops the decoder from buffering an object without end.
type meter struct {
	in        io.Reader
	lines     lineCount
	sinceMark int
}

func (m *meter) Read(p []byte) (int, error) {
	if m.sinceMark > MaxObject {
		return 0, errTooLarge
	}
	// Small reads keep the decoder's unused buffer small, and that is scanned for each object's line.
	n, err := m.in.Read(p[:min(len(p), 16<<10)])
	m.sinceMark += n
	_, _ = m.lines.Write(p[:n])
	return n, err
}

type lineCount int

func (c *lineCount) Write(p []byte) (int, error) {
	*c += lineCount(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
