package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlFile turns each object into JSON, so that both formats are read by the same rules.
type yamlFile struct {
	*Snapshot
	// budget is the bytes of JSON that may still be made. Aliases can multiply a small file without end.
	budget   int
	lastLine int
}

func readYAML(c *Snapshot, in io.Reader, firstLine int) error {
	// Blank lines stand in for the preamble, so that line numbers are the file's own.
	content, err := io.ReadAll(io.MultiReader(strings.NewReader(strings.Repeat("\n", firstLine-1)), io.LimitReader(in, MaxYAML+1)))
	if err != nil {
		return err
	}
	if len(content) > MaxYAML {
		return fmt.Errorf("YAML is limited to %d MiB, and JSON is not", MaxYAML>>20)
	}
	f := &yamlFile{Snapshot: c, budget: 4*len(content) + 1<<20}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return placeYAML(err)
		}
		if err := f.document(doc.Content[0]); err != nil {
			return err
		}
	}
	// YAML that is cut short is often still valid. kubectl prints a pod's phase near its end.
	switch {
	case f.lastLine == 0:
		return errors.New("there is no data")
	case c.statusless:
		return &lineError{f.lastLine, errors.New("the last pod has no status.phase, so the file is truncated or is a manifest")}
	}
	return nil
}

func placeYAML(err error) error {
	parts := regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	err = fmt.Errorf("neither JSON nor valid YAML: %.200s", parts[2])
	if line, notNumber := strconv.Atoi(parts[1]); notNumber == nil {
		return &lineError{line, err}
	}
	return err
}

func (f *yamlFile) document(root *yaml.Node) error {
	if root.ShortTag() == "!!null" {
		return nil
	}
	f.lastLine = root.Line
	if root.Kind == yaml.SequenceNode {
		return f.objects(root.Content, "")
	}
	if root.Kind != yaml.MappingNode {
		return &lineError{root.Line, errors.New("found plain text where a Pod or a list of pods should be")}
	}
	keys := map[string]*yaml.Node{"kind": {}}
	for pair := range slices.Chunk(root.Content, 2) {
		// Files joined without "---" repeat their keys, and all but the last would be lost.
		if name := pair[0].Value; keys[name] != nil && keys[name].Line > 0 {
			return &lineError{pair[0].Line, fmt.Errorf("%.60q is repeated; put --- between documents", name)}
		}
		keys[pair[0].Value] = pair[1]
	}
	switch items, kind := keys["items"], keys["kind"].Value; {
	case items == nil && (kind == "List" || kind == "PodList"):
		return &lineError{root.Line, fmt.Errorf("this %s has no items, so the file is truncated", kind)}
	case items == nil:
		return f.objects([]*yaml.Node{root}, "")
	case keys["apiVersion"] != nil && !strings.HasSuffix(kind, "List"): // kubectl prints the kind after the items.
		return &lineError{items.Line, errors.New("no kind: List follows these items, so the file is truncated")}
	case items.Kind != yaml.SequenceNode && items.ShortTag() != "!!null":
		return &lineError{items.Line, errors.New("items should be a list")}
	default:
		var list struct{ Continue string }
		if keys["metadata"] != nil {
			_ = keys["metadata"].Decode(&list) // Nothing else is read of it.
		}
		f.endList(kind, list.Continue)
		return f.objects(items.Content, kind)
	}
}

func (f *yamlFile) objects(nodes []*yaml.Node, list string) error {
	for _, node := range nodes {
		var text bytes.Buffer
		var o object
		err := f.toJSON(&text, node, 0)
		if err == nil {
			err = o.keepTypeError("", json.Unmarshal(text.Bytes(), &o))
		}
		if err == nil {
			err = f.add(&o, list)
		}
		if f.lastLine = node.Line; err != nil {
			return &lineError{node.Line, err}
		}
	}
	return nil
}

// toJSON takes linear time, where decoding into a map checks every key against every other.
func (f *yamlFile) toJSON(out *bytes.Buffer, node *yaml.Node, depth int) error {
	switch f.budget -= len(node.Value) + 1; {
	case depth > MaxDepth:
		return fmt.Errorf("the YAML is nested deeper than the limit of %d", MaxDepth)
	case f.budget < 0:
		return errors.New("aliases expand the YAML to more than four times its size")
	case out.Len() > MaxObject:
		return errTooLarge
	case node.ShortTag() == "!!merge":
		return errors.New("YAML merge keys (<<) are not read")
	case node.Kind == yaml.AliasNode:
		return f.toJSON(out, node.Alias, depth+1)
	case node.Kind == yaml.ScalarNode:
		return writeScalar(out, node)
	}

	isMap, brackets := node.Kind == yaml.MappingNode, "[]"
	if isMap {
		brackets = "{}"
	}
	out.WriteByte(brackets[0])
	for i, child := range node.Content {
		if isMap && i%2 == 1 {
			out.WriteByte(':')
		} else if i > 0 {
			out.WriteByte(',')
		}
		if isMap && i%2 == 0 && child.Kind == yaml.ScalarNode && child.ShortTag() != "!!merge" {
			child.Tag = "!!str"
		}
		if err := f.toJSON(out, child, depth+1); err != nil {
			return err
		}
	}
	return out.WriteByte(brackets[1])
}

func writeScalar(out *bytes.Buffer, node *yaml.Node) error {
	var value any = node.Value
	switch node.ShortTag() {
	case "!!null":
		value = nil
	case "!!bool":
		value = strings.EqualFold(node.Value, "true")
	case "!!int", "!!float":
		value, _ = strconv.ParseInt(node.Value, 0, 64) // Only exit codes are read; any other must just not pass for a string.
	}
	return json.NewEncoder(out).Encode(value)
}
