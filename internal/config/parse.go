package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// MaxConcurrency stays under the 100 streams that a server allows one connection, two of which are watches.
const MaxConcurrency = 64

// maxEntries bounds the parser's memory, which is some 200 bytes for an entry of two.
const maxEntries = 100_000

var errEmpty = errors.New("the file is empty; write {} to return to the defaults")

func parse(name string, content []byte) (Config, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), content)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", name, err)
	}
	if bytes.Count(content, []byte(","))+bytes.Count(content, []byte("\n")) > maxEntries {
		return Config{}, fmt.Errorf("%s: it has more than the limit of 100,000 lines and commas; use globs for long lists", name)
	}
	root, err := document(name, content)
	if err == nil {
		err = markTags(name, content, root)
	}
	if err != nil {
		return Config{}, err
	}
	if err := checkAliases(name, content); err != nil {
		return Config{}, err
	}
	c := Default()
	p := &c.Policy
	err = value{file: name, node: root}.fields(map[string]func(value) error{
		"owners": func(v value) (err error) {
			if v.null() {
				return v.errorf("has no value; list the owners, or write [] for none")
			}
			p.Owners, err = list(v, parseOwner)
			return err
		},
		"minAge": func(v value) error {
			set, err := ages(v)
			// An other pod becomes unmarked at its node's next boot, which must not shorten the age that was set for it.
			if age, named := set[policy.Other]; named {
				p.MinAge[policy.Unmarked] = age
			}
			maps.Copy(p.MinAge, set)
			return err
		},
		"overrides":  func(v value) (err error) { p.Overrides, err = overrides(v); return err },
		"cleanExits": func(v value) (err error) { c.CleanExits, err = cleanExits(v); return err },
		"settleTime": into(&p.SettleTime, ParseDuration),
		"namespaces": func(v value) error {
			if v.null() {
				return nil
			}
			return v.fields(map[string]func(value) error{
				"include": func(v value) (err error) { p.Namespaces.Include, err = list(v, parseGlob); return err },
				"exclude": func(v value) (err error) { p.Namespaces.Exclude, err = list(v, parseGlob); return err },
			})
		},
		"selector": func(v value) error {
			if v.null() {
				return nil
			}
			return into(&p.Selector, ParseSelector)(v)
		},
		"dryRun":              into(&c.DryRun, parseBool),
		"concurrency":         into(&c.Concurrency, parseConcurrency),
		"terminationMessages": into(&c.TerminationMessages, parseBool),
	})
	if err != nil {
		return Config{}, err
	}
	return c, nil
}

// document returns the file's one YAML document.
func document(name string, content []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("%s: %w", name, errEmpty)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			place := regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`).ReplaceAllString(err.Error(), "$1: not valid YAML: $2")
			return nil, fmt.Errorf("%s:%s; indent with spaces, and put a value that starts with * or ! in quotes", name, strings.TrimPrefix(place, ":"))
		case doc.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document; put every key in one", name, doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

// markTags finds the bare tag "!", which the parser forgets. It parses the file again with a name
// after each "!". Nothing else differs that matters: elsewhere a "!" is only text.
func markTags(name string, content []byte, root *yaml.Node) error {
	if !bytes.Contains(content, []byte("!")) {
		return nil
	}
	named, err := document(name, regexp.MustCompile(`!+`).ReplaceAll(content, []byte("!x")))
	if err != nil {
		return fmt.Errorf("%s: a value starts with !, so it needs quotes", name)
	}
	var mark func(node, twin *yaml.Node)
	mark = func(node, twin *yaml.Node) {
		node.Style |= twin.Style & yaml.TaggedStyle
		for i := range min(len(node.Content), len(twin.Content)) {
			mark(node.Content[i], twin.Content[i])
		}
	}
	mark(root, named)
	return nil
}

// checkAliases refuses an anchor that contains itself, and aliases that multiply the file many
// times over. The YAML library checks both, but only while it decodes nodes into values.
func checkAliases(name string, content []byte) error {
	if !bytes.Contains(content, []byte("&")) {
		return nil // There is no anchor.
	}
	scratch, err := document(name, content)
	if err != nil {
		return err
	}
	dropKeysAndTags(scratch)
	var expanded any
	if err := scratch.Decode(&expanded); err != nil {
		problem := strings.TrimPrefix(err.Error(), "yaml: ")
		return fmt.Errorf("%s: %s; write out the values that the aliases stand for", name, problem)
	}
	return nil
}

// dropKeysAndTags turns maps into lists, so that the library can object to nothing but aliases.
// Our own errors for keys and tags say more. The library would also compare every pair of keys,
// and stop short of the aliases in a map that has a duplicate.
func dropKeysAndTags(node *yaml.Node) {
	node.Tag = ""
	if node.Kind == yaml.MappingNode {
		node.Kind = yaml.SequenceNode
	}
	for _, child := range node.Content {
		dropKeysAndTags(child)
	}
}

// ParseSelector reads a label selector.
func ParseSelector(s string) (labels.Selector, error) {
	selector, err := labels.Parse(s)
	if err != nil {
		return nil, fmt.Errorf("%q is not a label selector such as app=web,tier!=db: %w", s, err)
	}
	return selector, nil
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

func parseConcurrency(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 || n > MaxConcurrency {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", s, MaxConcurrency)
	}
	return n, nil
}
