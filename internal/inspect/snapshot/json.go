package snapshot

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodesweep/nodesweep/internal/inspect/saved"
)

// readJSON takes any sequence of lists, objects and arrays, which covers JSON lines too.
func (c *Snapshot) readJSON(in io.Reader) error { return saved.Each(in, MaxObject, c.document) }

// document streams a list's items, though kubectl puts the list's kind after them.
func (c *Snapshot) document(s *saved.Stream) error {
	var o object
	isList := false
	err := members(s, func(key string) error {
		if key != "items" || o.Metadata.Name != "" {
			return o.read(s, key)
		}
		isList = true
		return c.items(s, o.Kind)
	})
	switch {
	case err != nil:
		return o.named(err)
	case isList:
		c.endList(o.Kind, o.Metadata.Continue)
		return nil
	}
	return c.add(&o, "")
}

func (c *Snapshot) items(s *saved.Stream, list string) error {
	switch s.Next() {
	case jsontext.KindBeginArray:
		return s.Items(func() error { return c.item(s, list) })
	case jsontext.KindNull:
		return s.Skip()
	}
	return cmp.Or(s.Skip(), errors.New("items should be a list"))
}

func (c *Snapshot) item(s *saved.Stream, list string) error {
	var o object
	if err := members(s, func(key string) error { return o.read(s, key) }); err != nil {
		return o.named(err)
	}
	return c.add(&o, list)
}

// members takes keys in any letter case, as the decoder does.
func members(s *saved.Stream, read func(lowerKey string) error) error {
	if s.Next() != jsontext.KindBeginObject {
		return cmp.Or(s.Skip(), errBareValue)
	}
	return s.Members(func(key string) error { return read(strings.ToLower(key)) })
}
