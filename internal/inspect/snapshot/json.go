package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// stream reads JSON one object at a time.
type stream struct {
	snapshot *Snapshot
	decoder  *json.Decoder
	// limit keeps the decoder from buffering one object without end. It is set anew before each.
	limit *io.LimitedReader
}

// readJSON takes any sequence of lists, objects and arrays, which covers JSON lines too.
func (c *Snapshot) readJSON(in io.Reader) error {
	limit := &io.LimitedReader{R: in}
	s := &stream{snapshot: c, decoder: json.NewDecoder(limit), limit: limit}
	for {
		token, err := s.token()
		if errors.Is(err, io.EOF) && limit.N > 0 {
			return nil
		}
		if err == nil {
			err = s.value(token, 0)
		}
		if err != nil {
			return s.explain(err)
		}
	}
}

func (s *stream) token() (json.Token, error) {
	s.limit.N = MaxObject
	return s.decoder.Token()
}

func (s *stream) decode(into any) error {
	s.limit.N = MaxObject
	return s.decoder.Decode(into)
}

func (s *stream) explain(err error) error {
	_, invalid := errors.AsType[*json.SyntaxError](err)
	switch {
	case s.limit.N <= 0:
		return fmt.Errorf("one object is larger than the limit of %d MiB", MaxObject>>20)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON stops short, so the file is truncated")
	case invalid:
		return fmt.Errorf("not valid JSON after byte %d: %w", s.decoder.InputOffset(), err)
	}
	return err
}

// value reads what starts with the token. An array may hold pods, or lists or arrays of them, as from jq -s.
func (s *stream) value(start json.Token, depth int) error {
	switch {
	case start == json.Delim('{'):
		return s.document()
	case start != json.Delim('['):
		return errBareValue
	case depth > 1:
		return errors.New("found arrays three deep where a Pod or a list of pods should be")
	}
	for {
		token, err := s.token()
		if err != nil || token == json.Delim(']') {
			return err
		}
		if err := s.value(token, depth+1); err != nil {
			return err
		}
	}
}

// document goes key by key, because a list's items must be streamed, and kubectl puts its kind after them.
func (s *stream) document() error {
	var o object
	isList := false
	for s.decoder.More() {
		key, err := s.token()
		if err != nil {
			return err
		}
		if key == "items" && o.Metadata.Name == "" {
			isList = true
			err = s.items(o.Kind)
		} else {
			err = s.decode(o.field(key))
		}
		if err != nil {
			return o.named(err)
		}
	}
	if _, err := s.token(); err != nil {
		return err
	}
	if isList {
		s.snapshot.endList(o.Kind, o.Metadata.Continue)
		return nil
	}
	return s.snapshot.add(&o, "")
}

func (s *stream) items(list string) error {
	start, err := s.token()
	if err != nil || start == nil {
		return err
	}
	if start != json.Delim('[') {
		return errors.New("items should be a list")
	}
	for s.decoder.More() {
		var item object
		if err := s.decode(&item); err != nil {
			return item.named(err)
		}
		if err := s.snapshot.add(&item, list); err != nil {
			return err
		}
	}
	_, err = s.token()
	return err
}
