// Package snapshot reads pods and nodes from what kubectl printed, as people really save it.
package snapshot

import (
	"bufio"
	"bytes"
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

	"github.com/nodesweep/nodesweep/internal/policy"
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

const saveAgain = "save it with: kubectl get pods,nodes -A -o json > pods.json"

// Snapshot is a cluster at one moment.
type Snapshot struct {
	Pods    []*policy.Pod
	Nodes   map[string]policy.Node
	Skipped map[string]int // objects of other kinds, by kind
}

// Read returns all of the input, or an error that says where it is wrong and what to do.
func Read(name string, in io.Reader) (*Snapshot, error) {
	c := &collector{
		Snapshot: Snapshot{Nodes: map[string]policy.Node{}, Skipped: map[string]int{}},
		index:    map[podKey]int{}, containers: map[string][]policy.Container{},
	}
	text := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(encoding.Nop.NewDecoder())), 64<<10)
	line, isJSON, err := skipPreamble(text)
	switch {
	case err != nil:
	case isJSON:
		err = readJSON(c, text, line)
	default:
		err = readYAML(c, text, line)
	}
	if err == nil && len(c.Pods)+len(c.Nodes) == 0 && len(c.Skipped) > 0 {
		err = fmt.Errorf("no pods here, only %s", strings.Join(slices.Sorted(maps.Keys(c.Skipped)), ", "))
	}
	if at, ok := errors.AsType[*lineError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w; %s", name, at.line, at.error, saveAgain)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w; %s", name, err, saveAgain)
	}
	return &c.Snapshot, nil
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
