package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/internal/decode"
	"github.com/nodesweep/nodesweep/internal/inspect/saved"
)

// readYAML turns each document into JSON, so that both formats are read by the same rules.
func (c *Snapshot) readYAML(in io.Reader) error {
	content, err := io.ReadAll(io.LimitReader(in, MaxYAML+1))
	if err != nil {
		return err
	}
	if len(content) > MaxYAML {
		return fmt.Errorf("YAML is limited to %d MiB, and JSON is not", MaxYAML>>20)
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
	anyData := false
	for {
		document, err := nextAsJSON(documents)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("neither JSON nor valid YAML: %.200s", err.Error())
		}
		if string(document) == "null" {
			continue
		}
		anyData = true
		if err := c.addDocument(document); err != nil {
			return err
		}
	}
	if !anyData {
		return errNoData
	}
	// YAML that is cut short is often still valid. kubectl prints a pod's phase near its end.
	if c.statusless {
		return errors.New("the last pod has no status.phase, so the file is truncated or is a manifest")
	}
	return nil
}

// nextAsJSON refuses a repeated key. Files that were joined without --- have those, and all but the last would be lost.
func nextAsJSON(documents *utilyaml.YAMLReader) ([]byte, error) {
	document, err := documents.Read()
	if err != nil {
		return nil, err
	}
	if text, isAList := listAsJSON(document); isAList {
		return text, nil
	}
	return yaml.YAMLToJSONStrict(document)
}

// listAsJSON converts a list as kubectl writes one an item at a time, in a fifth of the memory. A document whose parts are not valid alone is no such list.
func listAsJSON(document []byte) (_ []byte, isAList bool) {
	head, rest, isAList := bytes.Cut(document, []byte("\nitems:\n"))
	if !isAList {
		return nil, false
	}
	items, tail := splitItems(rest)
	list, err := yaml.YAMLToJSONStrict(slices.Concat(head, []byte("\nitems: []\n"), tail))
	before, after, isAList := bytes.Cut(list, []byte(`"items":[]`))
	isTopLevel := bytes.Count(before, []byte("{")) == 1
	hasItsOwnItems := isAList && isTopLevel && len(items) > 0
	if err != nil || !hasItsOwnItems {
		return nil, false
	}
	text := append(slices.Clone(before), `"items":[`...)
	for _, item := range items {
		array, err := yaml.YAMLToJSONStrict(item)
		if err != nil {
			return nil, false
		}
		text = append(text, array[1:len(array)-1]...)
		text = append(text, ',')
	}
	text[len(text)-1] = ']'
	return append(text, after...), true
}

// splitItems cuts before each line that is not indented, for as long as those begin an item.
func splitItems(text []byte) (items [][]byte, rest []byte) {
	for bytes.HasPrefix(text, []byte("- ")) {
		size := 0
		for line := range bytes.Lines(text) {
			if isIndented := line[0] == ' ' || line[0] == '\n'; size > 0 && !isIndented {
				break
			}
			size += len(line)
		}
		items = append(items, text[:size])
		text = text[size:]
	}
	return items, text
}

// addDocument reads a list twice, so that it knows the list's kind before its items, and whether it has a kind at all.
func (c *Snapshot) addDocument(document []byte) error {
	var list struct {
		APIVersion, Kind string
		Metadata         metav1.ListMeta
		Items            jsontext.Value
	}
	if decode.JSON(document, &list) != nil || list.Items == nil {
		return c.readJSON(bytes.NewReader(document))
	}
	if list.APIVersion != "" && !strings.HasSuffix(list.Kind, "List") {
		return errors.New("no kind: List follows its items, so the file is truncated")
	}
	items := saved.NewStream(bytes.NewReader(list.Items), saved.NoLimit)
	if err := c.items(items, list.Kind); err != nil {
		return err
	}
	c.endList(list.Kind, list.Metadata.Continue)
	return nil
}
