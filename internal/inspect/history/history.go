// Package history tells how each reboot went, from journals and from agents' logs.
package history

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Filter picks pods. Its zero value is all of them.
type Filter struct {
	Node, Namespace string
	// Name is a pod's, or a workload's with or without its kind.
	Name    string
	Since   time.Time
	Unclean bool
}

// NotRead is a node whose part of the history is missing, or some of it.
type NotRead struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

// History is what has been read. Read may be called from several goroutines.
type History struct {
	Filter Filter
	// Width is the terminal's, or 0 for none.
	Width int

	mu      sync.Mutex
	nodes   map[string]*node
	notRead []NotRead
	notes   []string
}

// node is one node's lines.
type node struct {
	name    string
	returns []*record.Line // to Ready, in the order written
	pods    map[string]*record.Line
	floods  []*record.Line
	from    time.Time // the first line of a log
}

var errNoRecords = errors.New("it has no line of a journal or of an agent's log, which nodesweep writes as one JSON object a line")

// Read takes a journal or a log. After an error it keeps what it could read.
func (h *History) Read(name string, in io.Reader) error {
	var problem error
	lines, damaged := 0, 0
	err := record.Scan(transform.NewReader(in, unicode.BOMOverride(encoding.Nop.NewDecoder())), func(l record.Line, _ []byte, err error) {
		switch {
		case errors.Is(err, record.ErrNewer):
			problem = err
		case errors.Is(err, record.ErrDamaged):
			damaged++
		case err != nil:
		case l.Msg == record.NotLogged:
			problem = errors.New("the agent's --log-level leaves the records out")
		default:
			lines++
			h.add(&l)
		}
	})
	if err == nil && problem == nil && lines == 0 {
		if damaged > 0 {
			return fmt.Errorf("%w; %s did not parse, so give the file as it was written", errNoRecords, printable.Count(damaged, "line"))
		}
		return errNoRecords
	}
	if damaged > 0 {
		h.note("%s: skipped %s, as a power cut can leave", name, printable.Count(damaged, "damaged line"))
	}
	return cmp.Or(err, problem)
}

func (h *History) add(l *record.Line) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Filter.Node != "" && l.Node != h.Filter.Node {
		return
	}
	n := h.nodes[l.Node]
	if n == nil {
		n = &node{name: l.Node, pods: map[string]*record.Line{}}
		if h.nodes == nil {
			h.nodes = map[string]*node{}
		}
		h.nodes[l.Node] = n
	}
	if l.V == 0 && n.from.IsZero() {
		n.from = l.TS
	}
	switch earlier := n.pods[l.UID]; {
	case l.Msg == record.NodeReady:
		if !slices.ContainsFunc(n.returns, func(r *record.Line) bool { return r.BootID == l.BootID && r.Since.Equal(l.Since) }) {
			n.returns = append(n.returns, l)
		}
	case l.Pods() == 0 || !h.Filter.picks(l):
	case l.Count > 0:
		n.floods = append(n.floods, l)
	case earlier == nil || worth(l) > worth(earlier):
		n.pods[l.UID] = l
	}
}

// worth ranks the accounts of one pod: by the ends that it knows, which the kubelet can report late and
// lose again at a boot, and then a journal's for its last lines.
func worth(l *record.Line) int { return 2*l.Ends() + min(l.V, 1) }

func (f Filter) picks(l *record.Line) bool {
	_, workload, _ := strings.Cut(l.Workload, "/")
	named := f.Name == "" || f.Name == l.Pod || f.Name == l.Workload || f.Name == workload
	return named && (f.Namespace == "" || l.Namespace == f.Namespace) && (!f.Unclean || l.Outcome.Unclean())
}

// Failed notes a node that could not be read.
func (h *History) Failed(node string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notRead = append(h.notRead, NotRead{node, err.Error()})
	slices.SortFunc(h.notRead, func(a, b NotRead) int { return strings.Compare(a.Node, b.Node) })
}

// Complete is true if every node was read.
func (h *History) Complete() bool { return len(h.notRead) == 0 }

func (h *History) note(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notes = append(h.notes, fmt.Sprintf(format, args...))
}

// Notes are what a reader should know of the sources.
func (h *History) Notes() []string { return slices.Sorted(slices.Values(h.notes)) }
