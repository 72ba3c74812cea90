// Package snapshot reads pods and nodes from what kubectl printed, as people really save it.
package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// The limits on input. A JSON file has none as a whole, since it is streamed.
const (
	// MaxObject is ten times what etcd stores for an object, which leaves room for indentation.
	MaxObject = 16 << 20
	// MaxYAML is there because YAML is parsed whole, in about thirty times its size.
	MaxYAML = 64 << 20
	// MaxDepth is the nesting of YAML. That of JSON is encoding/json's 10,000.
	MaxDepth = 1000
)

// SaveCommand needs managedFields, which alone date a pod that was rejected.
const SaveCommand = "kubectl get pods,nodes -A -o json --show-managed-fields"

const saveAgain = "save it with: " + SaveCommand + " > pods.json"

// Snapshot is a cluster at one moment, from one file or several.
type Snapshot struct {
	Pods    []*record.Pod
	Nodes   map[string]policy.Node
	Skipped map[string]int // objects of other kinds, by kind

	picks   func(*corev1.Pod) bool
	index   map[podKey]int
	names   []string
	anyPod  bool
	onePage map[string]string // by kind, the file whose last list had more pages
	// statusless is true while the last object read is a pod with no phase.
	statusless bool
}

// New returns an empty Snapshot that will take the pods that picks does.
func New(picks func(*corev1.Pod) bool) *Snapshot {
	return &Snapshot{
		Nodes: map[string]policy.Node{}, Skipped: map[string]int{}, picks: picks,
		index: map[podKey]int{}, onePage: map[string]string{},
	}
}

// Read adds all of a file, or returns an error that says where it is wrong and what to do.
func (c *Snapshot) Read(name string, in io.Reader) error {
	c.names = append(c.names, name)
	decoded := transform.NewReader(in, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	text := bufio.NewReaderSize(withoutLogs(decoded), 64<<10)
	line, isJSON, err := skipPreamble(text)
	switch {
	case err != nil:
	case isJSON:
		err = readJSON(c, text, line)
	default:
		err = readYAML(c, text, line)
	}
	if at, ok := errors.AsType[*lineError](err); ok {
		return fmt.Errorf("%s:%d: %w; %s", name, at.line, at.error, saveAgain)
	} else if err != nil {
		return fmt.Errorf("%s: %w; %s", name, err, saveAgain)
	}
	return nil
}

// Finish checks the files as a whole, and returns what a reader should know of them.
func (c *Snapshot) Finish() (notes []string, err error) {
	if !c.anyPod && len(c.Nodes) == 0 && len(c.Skipped) > 0 {
		return nil, fmt.Errorf("%s: no pods here, only %s; %s", strings.Join(c.names, ", "), strings.Join(slices.Sorted(maps.Keys(c.Skipped)), ", "), saveAgain)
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

type lineError struct {
	line int
	error
}

// skipPreamble passes over what kubectl or a shell printed above the data, and returns the data's first line.
func skipPreamble(text *bufio.Reader) (line int, isJSON bool, err error) {
	noise := regexp.MustCompile(`^\s*$|^(\x1b\[[\d;]*m)*((?i:warning)\b|[IWE]\d{4} \d\d:|Flag --|#|(\S*[$%>]|PS .*>) *kubectl )`)
	failure := regexp.MustCompile(`^(Error from server|error:|The connection to the server|Unable to connect|No resources found)`)
	table := regexp.MustCompile(`^(NAMESPACE|NAME)\s+[A-Z]|^pod/\S+\s*$|\s\d+/\d+\s+[A-Z]\w+\s+\d`)
	for line = 1; ; line++ {
		head, err := text.Peek(4096)
		if len(head) == 0 && errors.Is(err, io.EOF) {
			return 0, false, errors.New("there is no data")
		} else if err != nil && !errors.Is(err, io.EOF) {
			return 0, false, err
		}
		first, _, _ := bytes.Cut(head, []byte("\n"))
		switch trimmed := bytes.TrimSpace(first); {
		case bytes.HasPrefix(trimmed, []byte("{")) || bytes.HasPrefix(trimmed, []byte("[")):
			return line, true, nil
		case bytes.IndexByte(first, 0) >= 0:
			return 0, false, errors.New("this is not text: it may be compressed, or UTF-16 without a byte order mark")
		case noise.Match(first):
			if _, err := text.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull) {
				return 0, false, &lineError{line, errors.New("this line is neither JSON nor YAML")}
			}
		case failure.Match(first):
			return 0, false, &lineError{line, fmt.Errorf("this is a message from kubectl, not data: %.200q", trimmed)}
		case table.Match(first):
			return 0, false, &lineError{line, errors.New("this is kubectl's table output, which has no owners or times")}
		default:
			return line, false, nil
		}
	}
}
