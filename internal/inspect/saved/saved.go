// Package saved reads a file of JSON as people save one: a value a line, a stream of values, arrays of them, or an object that wraps lists.
package saved

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodesweep/nodesweep/internal/decode"
)

const (
	// BufferSize is the most of a file that is looked at in one piece.
	BufferSize = 64 << 10
	// NoLimit is for values of any size.
	NoLimit = math.MaxInt64
	// maxArrays allows for jq -s over files that were arrays already.
	maxArrays = 2
)

// What can be wrong with a stream, beside its syntax.
var (
	ErrNested    = errors.New("its arrays are nested three deep; flatten them first, with jq -c 'flatten[]'")
	ErrTruncated = errors.New("the JSON stops short, so the file is truncated")
)

// Text is UTF-8, whatever byte order mark the file has.
func Text(raw io.Reader) *bufio.Reader {
	raw = bufio.NewReaderSize(raw, BufferSize) // The transformer would ask the file for 4 KiB at a time.
	return bufio.NewReaderSize(transform.NewReader(raw, unicode.BOMOverride(encoding.Nop.NewDecoder())), BufferSize)
}

// Layout is how a text begins.
type Layout int

// The layouts.
const (
	// NotJSON may still have JSON after a prefix on each line.
	NotJSON Layout = iota
	// Lines begin with an object that is not indented. It may be one of many, with other lines between.
	Lines
	// Values are laid out in any other way.
	Values
)

var (
	startsValues = regexp.MustCompile(`^\s*(\[\s*[\[{\]]|\{\s*\n)`) // kubectl's prefix is in brackets too
	startsObject = regexp.MustCompile(`^\s*\{\s*(?:"(\w+)")?`)
)

// LayoutOf consumes nothing. An object that begins with one of the keys is a wrapper, which can span lines and be of any length.
func LayoutOf(text *bufio.Reader, wrapperKeys ...string) Layout {
	head, _ := text.Peek(4096)
	object := startsObject.FindSubmatch(head)
	switch {
	case startsValues.Match(head):
		return Values
	case object == nil:
		return NotJSON
	case slices.Contains(wrapperKeys, string(object[1])):
		return Values
	}
	return Lines
}

// Stream holds one value at a time.
type Stream struct {
	decoder *jsontext.Decoder
	// left keeps the decoder from buffering one value without end. It is set anew before each.
	left *io.LimitedReader
	most int64
}

// NewStream takes the most bytes that one value may have, not counting an array's items.
func NewStream(text io.Reader, most int64) *Stream {
	left := &io.LimitedReader{R: text, N: most}
	return &Stream{decoder: jsontext.NewDecoder(left, decode.Options), left: left, most: most}
}

// Each calls read at the start of every value that is not an array, and read must consume it.
func Each(text io.Reader, most int64, read func(*Stream) error) error {
	s := NewStream(text, most)
	for {
		s.left.N = most
		if s.Next() == jsontext.KindInvalid {
			return s.end()
		}
		if err := s.value(read, 0); err != nil {
			return s.explain(err)
		}
	}
}

func (s *Stream) end() error {
	_, err := s.decoder.ReadToken()
	if errors.Is(err, io.EOF) && s.left.N > 0 {
		return nil
	}
	return s.explain(err)
}

func (s *Stream) value(read func(*Stream) error, arrays int) error {
	switch {
	case s.Next() != jsontext.KindBeginArray:
		return read(s)
	case arrays == maxArrays:
		return ErrNested
	}
	return s.Items(func() error { return s.value(read, arrays+1) })
}

func (s *Stream) explain(err error) error {
	syntax, isInvalid := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case s.left.N <= 0:
		return fmt.Errorf("one object is larger than the limit of %d MiB", s.most>>20)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return ErrTruncated
	case isInvalid:
		return fmt.Errorf("not valid JSON after byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return err
}

// Next is the kind of the next value. It is invalid if there is an error, which the next read returns.
func (s *Stream) Next() jsontext.Kind { return s.decoder.PeekKind() }

// Items calls read at the start of each item of the array that comes next.
func (s *Stream) Items(read func() error) error {
	return s.until(jsontext.KindEndArray, func() error {
		s.left.N = s.most
		return read()
	})
}

// Members calls read at the start of each value of the object that comes next.
func (s *Stream) Members(read func(key string) error) error {
	return s.until(jsontext.KindEndObject, func() error {
		key, err := s.decoder.ReadToken()
		if err != nil {
			return err
		}
		return read(key.String())
	})
}

func (s *Stream) until(end jsontext.Kind, read func() error) error {
	_, err := s.decoder.ReadToken()
	for err == nil && s.Next() != end {
		err = read()
	}
	if err == nil {
		_, err = s.decoder.ReadToken()
	}
	return err
}

// Decode reads the next value.
func (s *Stream) Decode(into any, more ...json.Options) error {
	return json.UnmarshalDecode(s.decoder, into, more...)
}

// Raw is the next value's text, which holds only until the next read.
func (s *Stream) Raw() (jsontext.Value, error) { return s.decoder.ReadValue() }

// Skip passes over the next value.
func (s *Stream) Skip() error {
	_, err := s.Raw()
	return err
}
