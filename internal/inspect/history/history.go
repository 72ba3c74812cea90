// Package history tells how each reboot went, from journals and from agents' logs.
package history

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Filter picks what is shown. Its zero value is everything. Node and Since must be set before anything is read.
type Filter struct {
	Node, Namespace string
	// BootID is that of the one reboot to show.
	BootID string
	// Name is a pod's or a workload's. Qualifier, if set, is its kind as kubectl takes one, or its namespace.
	Qualifier, Name string
	Since           time.Time
	Unclean, Last   bool
}

// NotRead is a node or a file whose part of the history is missing, or some of it.
type NotRead struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

// History is what has been read. Sources may be read from several goroutines.
type History struct {
	Filter Filter
	// Width is the terminal's, or 0 for none.
	Width int

	mu       sync.Mutex
	facts    facts
	notRead  []NotRead
	notes    []string
	shown    []*reboot.Period          // nil until it is asked for
	latest   map[string]*reboot.Period // by node
	notReady []NotReady
}

// facts are the lines that a filter may need, by node.
type facts map[string]*node

type node struct {
	lines []*record.Line
	// old has what a reboot since the filter's time may have ended before it: the last of one boot's facts.
	old      []*record.Line
	lastOld  *record.Line
	logsFrom time.Time
}

func (f facts) add(l *record.Line, filter *Filter) {
	if filter.Node != "" && l.Node != filter.Node {
		return
	}
	n := f[l.Node]
	if n == nil {
		n = &node{}
		f[l.Node] = n
	}
	if l.V == 0 && (n.logsFrom.IsZero() || l.TS.Before(n.logsFrom)) {
		n.logsFrom = l.TS
	}
	switch {
	case l.BootID == "" && l.Pods() == 0:
	case !l.TS.Before(filter.Since):
		n.lines = append(n.lines, l)
	case l.Pods() == 0 || l.Seen == record.NodeDown || l.Drained:
		if n.lastOld == nil || l.TS.After(n.lastOld.TS) {
			if n.lastOld != nil && n.lastOld.BootID != l.BootID {
				n.old = nil
			}
			n.lastOld = l
		}
		if l.BootID == n.lastOld.BootID {
			n.old = append(n.old, l)
		}
	}
}

func (h *History) take(read facts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.shown = nil; h.facts == nil {
		h.facts = facts{}
	}
	for name, n := range read {
		for _, l := range slices.Concat(n.old, n.lines) {
			h.facts.add(l, &h.Filter)
		}
		if own := h.facts[name]; own != nil && !n.logsFrom.IsZero() && n.logsFrom.Before(own.logsFrom) {
			own.logsFrom = n.logsFrom
		}
	}
}

// Periods are those that the filter picks, oldest first. A reboot's kind, and whether it is complete, rest on all of its pods.
func (h *History) Periods() []*reboot.Period {
	if h.shown != nil {
		return h.shown
	}
	var all []*record.Line
	for _, n := range h.facts {
		all = append(append(all, n.old...), n.lines...)
	}
	periods, last, f := reboot.Of(all), map[string]*reboot.Period{}, &h.Filter
	for _, p := range periods {
		if p.When == reboot.Reboot || p.When == reboot.Down {
			last[p.Node] = p
		}
	}
	h.shown, h.latest = []*reboot.Period{}, last
	for _, p := range periods {
		p.Pods = slices.DeleteFunc(p.Pods, func(l *record.Line) bool { return !f.picks(l) || p.When == reboot.Up && l.TS.Before(f.Since) })
		if p.When == reboot.Up && len(p.Pods) > 0 {
			p.At = p.Pods[0].TS
		}
		narrowed := f.Name != "" || f.Namespace != "" || f.Unclean || p.When == reboot.Up
		if !p.At.Before(f.Since) && (len(p.Pods) > 0 || !narrowed) && (!f.Last || p == last[p.Node]) && (f.BootID == "" || p.When == reboot.Reboot && p.BootID == f.BootID) {
			h.shown = append(h.shown, p)
		}
	}
	slices.SortStableFunc(h.shown, func(a, b *reboot.Period) int { return a.At.Compare(b.At) })
	return h.shown
}

func (f *Filter) picks(l *record.Line) bool {
	if f.Namespace != "" && l.Namespace != f.Namespace || f.Unclean && !l.Outcome.Unclean() {
		return false
	}
	kind, workload, _ := strings.Cut(l.Workload, "/")
	is := func(kind, name string) bool {
		return name == f.Name && (f.Qualifier == "" || f.Qualifier == l.Namespace || isKind(f.Qualifier, kind))
	}
	return f.Name == "" || is("Pod", l.Pod) || is(kind, workload) || f.Qualifier != "" && f.Qualifier != l.Namespace && is(l.OwnerKind, l.OwnerName)
}

// isKind is true if kubectl would take the word for that kind.
func isKind(word, kind string) bool {
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	short := map[string]string{"Pod": "po", "Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs", "ReplicationController": "rc"}
	return word != "" && (word == short[kind] || strings.EqualFold(word, kind) || strings.EqualFold(word, kind+"s"))
}

// HasUnclean is true if an unclean pod is shown.
func (h *History) HasUnclean() bool {
	return slices.ContainsFunc(h.Periods(), func(p *reboot.Period) bool {
		return slices.ContainsFunc(p.Pods, func(l *record.Line) bool { return l.Outcome.Unclean() })
	})
}

// HasCrash is true if a crash is shown.
func (h *History) HasCrash() bool {
	return slices.ContainsFunc(h.Periods(), func(p *reboot.Period) bool { return p.Kind == reboot.Crash })
}

// Failed notes a node or a file that could not be read.
func (h *History) Failed(node string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notRead = append(h.notRead, NotRead{node, err.Error()})
	slices.SortFunc(h.notRead, func(a, b NotRead) int { return strings.Compare(a.Node, b.Node) })
}

// Complete is true if every source was read.
func (h *History) Complete() bool { return len(h.notRead) == 0 }

func (h *History) note(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notes = append(h.notes, fmt.Sprintf(format, args...))
}

// Notes are what a reader should know of the sources.
func (h *History) Notes() []string { return slices.Compact(slices.Sorted(slices.Values(h.notes))) }
