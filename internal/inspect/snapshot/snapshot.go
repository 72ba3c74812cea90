// Package snapshot reads pods and nodes from what kubectl printed, as people really save it.
package snapshot

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/saved"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// The limits on input. A JSON file has none as a whole, since it is streamed.
const (
	// MaxObject is ten times what etcd stores for an object, which leaves room for indentation.
	MaxObject = 16 << 20
	// MaxYAML is there because YAML is held whole. Unless it is a list as kubectl writes one, that takes thirty times its size.
	MaxYAML = 64 << 20
)

// SaveCommand needs managedFields, which alone date a pod that was rejected.
const SaveCommand = "kubectl get pods,nodes -A -o json --show-managed-fields"

const saveAgain = "save it with: " + SaveCommand + " > pods.json"

// Snapshot is a cluster at one moment, from one file or several.
type Snapshot struct {
	Nodes   map[string]policy.Node
	Skipped map[string]int // objects of other kinds, by kind

	takePod func(*corev1.Pod)
	names   []string
	anyPod  bool
	onePage map[string]string // by kind, the file whose last list had more pages
	// statusless is true while the last object read is a pod with no phase.
	statusless bool
}

// New returns an empty Snapshot, which holds no pod, and passes each on as it is read. A pod lacks the parts that shortcuts.go passes over.
func New(takePod func(*corev1.Pod)) *Snapshot {
	return &Snapshot{Nodes: map[string]policy.Node{}, Skipped: map[string]int{}, takePod: takePod, onePage: map[string]string{}}
}

// Read adds all of a file, or returns an error that says where it is wrong and what to do.
func (c *Snapshot) Read(name string, in io.Reader) error {
	c.names = append(c.names, name)
	if err := c.read(in); err != nil {
		return fmt.Errorf("%s: %w; %s", name, err, saveAgain)
	}
	return nil
}

func (c *Snapshot) read(in io.Reader) error {
	text := bufio.NewReaderSize(newCleaner(saved.Text(in)), saved.BufferSize)
	if err := skipPreamble(text); err != nil {
		return err
	}
	if saved.LayoutOf(text) == saved.NotJSON {
		return c.readYAML(text)
	}
	return c.readJSON(text)
}

// Finish checks the files as a whole, and returns what a reader should know of them.
func (c *Snapshot) Finish() (notes []string, err error) {
	onlyOtherKinds := !c.anyPod && len(c.Nodes) == 0 && len(c.Skipped) > 0
	if onlyOtherKinds {
		kinds := slices.Sorted(maps.Keys(c.Skipped))
		return nil, fmt.Errorf("%s: no pods here, only %s; %s", strings.Join(c.names, ", "), strings.Join(kinds, ", "), saveAgain)
	}
	for _, kind := range slices.Sorted(maps.Keys(c.onePage)) {
		notes = append(notes, fmt.Sprintf("%s has only one page of its %s, as metadata.continue shows, so the rest are left out", c.onePage[kind], cmp.Or(kind, "list")))
	}
	return notes, nil
}

// endList notes a list that has more pages. A later one of its kind may be the rest.
func (c *Snapshot) endList(kind, next string) {
	delete(c.onePage, kind)
	if next != "" {
		c.onePage[kind] = c.names[len(c.names)-1]
	}
}
