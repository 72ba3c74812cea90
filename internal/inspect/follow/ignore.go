package follow

import (
	"errors"
	"slices"
	"strings"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// Ignored is what is left out of the waits. It is the value of a flag.
type Ignored []string

// Set takes NAMESPACE/KIND/NAME or node/NAME.
func (i *Ignored) Set(text string) error {
	parts := strings.Split(text, "/")
	isNode := len(parts) == 2 && workload.IsKind(parts[0], "Node")
	if slices.Contains(parts, "") || (len(parts) != 3 && !isNode) {
		return errors.New("write NAMESPACE/KIND/NAME, such as shop/StatefulSet/db, or node/NAME")
	}
	*i = append(*i, text)
	return nil
}

func (i *Ignored) String() string { return strings.Join(*i, ",") }

// Type is for the help.
func (*Ignored) Type() string { return "name" }

// Has takes a key with no namespace for a node.
func (i *Ignored) Has(key workload.Key) bool {
	kind, name := key.Split()
	return slices.ContainsFunc(*i, func(text string) bool {
		if key.Namespace != "" {
			rest, inNamespace := strings.CutPrefix(text, key.Namespace+"/")
			if !inNamespace {
				return false
			}
			text = rest
		}
		word, given, _ := strings.Cut(text, "/")
		return given == name && workload.IsKind(word, kind)
	})
}
