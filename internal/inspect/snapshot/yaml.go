package snapshot

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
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
	return yaml.YAMLToJSONStrict(document)
}

// addDocument reads a list as a whole, so that it knows the list's kind before its items, and whether it has one.
func (c *Snapshot) addDocument(document []byte) error {
	if !hasKey(document, "items") {
		return c.readJSON(bytes.NewReader(document))
	}
	var list struct {
		APIVersion, Kind string
		Metadata         metav1.ListMeta
		Items            []json.RawMessage
	}
	if err := json.Unmarshal(document, &list); err != nil {
		return fmt.Errorf("this is not a list of objects: %w", err)
	}
	if list.APIVersion != "" && !strings.HasSuffix(list.Kind, "List") {
		return errors.New("no kind: List follows its items, so the file is truncated")
	}
	for _, text := range list.Items {
		var item object
		if err := json.Unmarshal(text, &item); err != nil {
			return item.named(err)
		}
		if err := c.add(&item, list.Kind); err != nil {
			return err
		}
	}
	c.endList(list.Kind, list.Metadata.Continue)
	return nil
}
