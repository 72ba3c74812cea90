package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Sources are what has been read. Several goroutines may read into them.
type Sources struct {
	filter Filter

	mu       sync.Mutex
	records  group.Records
	anySaved bool // Some came from history -o json.
	// savedFrom are the nodes whose journals those were made from, if that was from files.
	savedFrom []string
	notRead   []NotRead
	notes     []string
	// namespaces has each of which any pod is on record.
	namespaces map[string]bool
	// By node: the time of its log's first line, and its journal's first boot.
	logsFrom  map[string]time.Time
	firstBoot map[string]*record.Reboot

	// Of the live cluster.
	nodes  []Node
	unread map[string]error // by node, whether or not the filter picks it
}

// NewSources has read nothing yet.
func NewSources(f Filter) *Sources {
	return &Sources{
		filter:     f,
		records:    group.Records{Since: f.endedSince(), Node: f.Node, Picks: f.narrowsBy()},
		namespaces: map[string]bool{},
		unread:     map[string]error{},
		logsFrom:   map[string]time.Time{},
		firstBoot:  map[string]*record.Reboot{},
	}
}

func (s *Sources) add(l record.Line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records.Add(l)
	switch l := l.(type) {
	case *record.Pod:
		s.namespaces[l.Namespace] = true
	case *record.Span:
		s.namespaces[l.Namespace] = true
	}
	h := l.Head()
	if !s.filter.picksNode(h.Node) {
		return
	}
	from, known := s.logsFrom[h.Node]
	if isLogged := h.V == 0; isLogged && (!known || h.TS.Before(from)) {
		s.logsFrom[h.Node] = h.TS
	}
	first := s.firstBoot[h.Node]
	if reboot, isOne := l.(*record.Reboot); isOne && (first == nil || h.TS.Before(first.TS)) {
		s.firstBoot[h.Node] = reboot
	}
}

func (s *Sources) addSaved(saved *savedHistory) error {
	if err := saved.check(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range saved.periods() {
		s.records.AddSaved(p)
	}
	for _, pod := range saved.Pods {
		s.namespaces[pod.Namespace] = true
	}
	for _, o := range saved.Workloads {
		s.namespaces[o.Namespace] = true
	}
	s.anySaved = true
	s.savedFrom = append(s.savedFrom, saved.OnlyFromJournalsOf...)
	s.notRead = append(s.notRead, saved.NotRead...)
	return nil
}

// failed notes a node or a file that could not be read.
func (s *Sources) failed(name string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notRead = append(s.notRead, NotRead{name, err.Error()})
}

func (s *Sources) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// noteReach says how far back the logs go, from the shortest of them.
func (s *Sources) noteReach() {
	const most = 5
	nodes := slices.SortedFunc(maps.Keys(s.logsFrom), func(a, b string) int {
		return cmp.Or(s.logsFrom[b].Compare(s.logsFrom[a]), cmp.Compare(a, b))
	})
	var reaches []string
	for _, name := range nodes[:min(len(nodes), most)] {
		reaches = append(reaches, fmt.Sprintf("%s to %s", name, clock(s.logsFrom[name])))
	}
	if len(nodes) > most {
		reaches = append(reaches, fmt.Sprintf("and %s further", printable.Count(len(nodes)-most, "node")))
	}
	if len(reaches) > 0 {
		s.note("without a journal this is only what the agents' current logs hold. They reach back: %s", strings.Join(reaches, ", "))
	}
}

// noteBeginnings is for each journal whose first boot followed a boot that it no longer has.
func (s *Sources) noteBeginnings() {
	var beginnings []string
	for _, name := range slices.Sorted(maps.Keys(s.firstBoot)) {
		first := s.firstBoot[name]
		wrapped := first.PreviousBootID != "" && s.records.HasSpans(name)
		if wrapped && first.TS.After(s.filter.Since) {
			beginnings = append(beginnings, fmt.Sprintf("%s at %s", name, clock(first.TS)))
		}
	}
	if len(beginnings) > 0 && !s.filter.Last && s.filter.BootID == "" {
		s.note("earlier reboots have been pushed out of a full journal. The record begins: %s", printable.Few(beginnings))
	}
}
