package printable

import (
	"encoding/json"
	"fmt"
	"io"
)

// Document writes a value as indented JSON.
func Document(out io.Writer, value any) error {
	encoder := json.NewEncoder(JSON(out))
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// JSONList writes an object whose first field is a list, one item a line, and never holds the whole document.
type JSONList struct {
	out    io.Writer
	before string
	err    error
}

// NewJSONList starts the object.
func NewJSONList(out io.Writer, key string) *JSONList {
	l := &JSONList{out: JSON(out), before: "\n  "}
	_, l.err = fmt.Fprintf(l.out, "{%q: [", key)
	return l
}

// Add writes an item. Any error is End's to return.
func (l *JSONList) Add(item any) {
	l.write(l.before, item, "")
	l.before = ",\n  "
}

// Next ends the list, and starts another.
func (l *JSONList) Next(key string) {
	l.before = "\n  "
	if l.err == nil {
		_, l.err = fmt.Fprintf(l.out, "\n], %q: [", key)
	}
}

// End writes the object's last field.
func (l *JSONList) End(key string, value any) error {
	l.write(fmt.Sprintf("\n], %q: ", key), value, "}\n")
	return l.err
}

func (l *JSONList) write(before string, value any, after string) {
	if l.err != nil {
		return
	}
	text, err := json.Marshal(value)
	if err != nil {
		l.err = err
		return
	}
	_, l.err = fmt.Fprintf(l.out, "%s%s%s", before, text, after)
}
