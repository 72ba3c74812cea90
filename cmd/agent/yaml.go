package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/internal/inspect/saved"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// asYAML turns what writes a JSON object into what writes the same as YAML. It holds one item of a list at a time.
func asYAML(writeJSON func(io.Writer) error) func(io.Writer) error {
	return func(out io.Writer) error {
		text, written := io.Pipe()
		defer text.Close()
		go func() { written.CloseWithError(writeJSON(written)) }()
		in := saved.NewStream(text, saved.NoLimit)
		return in.Members(func(key string) error {
			if in.Next() == jsontext.KindBeginArray {
				return listAsYAML(out, in, key)
			}
			return valueAsYAML(out, in, func(value jsontext.Value) any { return map[string]any{key: value} })
		})
	}
}

func listAsYAML(out io.Writer, in *saved.Stream, key string) error {
	isEmpty := true
	err := in.Items(func() error {
		if isEmpty {
			fmt.Fprintf(out, "%s:\n", key) // An error shows at the next write.
		}
		isEmpty = false
		return valueAsYAML(out, in, func(item jsontext.Value) any { return []any{item} })
	})
	if err == nil && isEmpty {
		_, err = fmt.Fprintf(out, "%s: []\n", key)
	}
	return err
}

// valueAsYAML takes what puts the next value in its place.
func valueAsYAML(out io.Writer, in *saved.Stream, placed func(jsontext.Value) any) error {
	value, err := in.Raw()
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(placed(value))
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(text)) {
		if _, err := fmt.Fprintln(out, printable.String(strings.TrimSuffix(line, "\n"))); err != nil {
			return err
		}
	}
	return nil
}
