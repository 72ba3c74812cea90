package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxEntries bounds the parser's memory, which is some 200 bytes for an entry of two.
const maxEntries = 100_000

// An empty file is more often a slip in a template than a choice, and the defaults may sweep pods that the real config keeps.
var errEmpty = errors.New("the file is empty; write {} for the defaults")

// parseYAML turns the file into nodes. It knows nothing of our keys.
func parseYAML(name string, content []byte) (*yaml.Node, error) {
	toUTF8 := unicode.BOMOverride(encoding.Nop.NewDecoder())
	content, _, err := transform.Bytes(toUTF8, content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	separators := bytes.Count(content, []byte(",")) + bytes.Count(content, []byte("\n"))
	if separators > maxEntries {
		return nil, fmt.Errorf("%s: it has more than the limit of 100,000 lines and commas; use globs for long lists", name)
	}
	root, err := document(name, content)
	if err != nil {
		return nil, err
	}
	if err := markTags(name, content, root); err != nil {
		return nil, err
	}
	if err := checkAliases(name, content, root); err != nil {
		return nil, err
	}
	return root, nil
}

// document returns the file's one YAML document.
func document(name string, content []byte) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, syntaxError(name, err)
		}
		if doc.Content[0].ShortTag() == "!!null" {
			continue // A stray --- makes an empty document.
		}
		if root != nil {
			return nil, fmt.Errorf("%s:%d: a second YAML document; put every key in one", name, doc.Line)
		}
		root = doc.Content[0]
	}
	if root == nil {
		return nil, fmt.Errorf("%s: %w", name, errEmpty)
	}
	return root, nil
}

// syntaxError rewords the library's "yaml: line 2: problem", which does not always name a line.
func syntaxError(name string, err error) error {
	place := name
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if numbered, ok := strings.CutPrefix(problem, "line "); ok {
		line, rest, _ := strings.Cut(numbered, ": ")
		place += ":" + line
		problem = rest
	}
	return fmt.Errorf("%s: not valid YAML: %s; indent with spaces, and put a value that starts with * or ! in quotes", place, problem)
}

// markTags finds the bare tag "!", which the parser forgets. It parses the file again with a name
// after each "!". Nothing else differs that matters: elsewhere a "!" is only text.
func markTags(name string, content []byte, root *yaml.Node) error {
	if !bytes.Contains(content, []byte("!")) {
		return nil
	}
	withNames := regexp.MustCompile(`!+`).ReplaceAll(content, []byte("!x"))
	twin, err := document(name, withNames)
	if err != nil {
		return fmt.Errorf("%s: a value starts with !, so it needs quotes", name)
	}
	copyTagMarks(root, twin)
	return nil
}

// copyTagMarks marks each node as tagged whose twin is.
func copyTagMarks(node, twin *yaml.Node) {
	if twin.Style&yaml.TaggedStyle != 0 {
		node.Style |= yaml.TaggedStyle
	}
	for i := range min(len(node.Content), len(twin.Content)) {
		copyTagMarks(node.Content[i], twin.Content[i])
	}
}

// checkAliases refuses an anchor that contains itself, and aliases that multiply the file many
// times over. The YAML library checks both, but only while it decodes nodes into values.
func checkAliases(name string, content []byte, root *yaml.Node) error {
	if !bytes.Contains(content, []byte("&")) {
		return nil // There is no anchor, and our own errors for anything else say more.
	}
	var expanded any
	if err := root.Decode(&expanded); err != nil {
		return fmt.Errorf("%s: %s", name, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return nil
}
