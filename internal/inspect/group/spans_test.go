package group

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

func span(ts int64, bootID string, from, to int64, shapes ...func(*record.Span)) *record.Span {
	return shaped(&record.Span{Header: header(ts, record.PodWasReady, bootID), Stretch: record.Stretch{Workload: "web", Pod: 1, From: at(from), To: at(to)}}, shapes)
}

func unseen(s *record.Span) { s.EndUnseen = true }

func doubt(ts int64, bootID string, from int64, first bool) *record.Span {
	return &record.Span{Header: header(ts, record.NotWatched, bootID), Stretch: record.Stretch{From: at(from), To: at(ts), First: first}}
}

func heartbeat(ts int64, open ...*record.Span) *record.Heartbeat {
	return &record.Heartbeat{Header: header(ts, record.NodeAlive, "a"), Open: open}
}

// spansOf has those of one kind: ready, doubt or unlisted.
func spansOf(all lines, kind string) string {
	var texts []string
	held := &recordsOf(Records{}, all).nodes["n"].spans
	spans := held.doubted("n", nil)
	for _, w := range held.ready.workloads.values {
		spans = append(spans, held.since(time.Time{}, "n", w)...)
	}
	for _, s := range spans {
		text := fmt.Sprint(second(s.From), " to ", second(s.To))
		if s.EndUnseen {
			text += fmt.Sprint(" or ", second(s.EndedBy))
		}
		if map[string]bool{"ready": !s.NotWatched && !s.Unlisted, "doubt": s.NotWatched, "unlisted": s.Unlisted}[kind] {
			texts = append(texts, text)
		}
	}
	slices.Sort(texts)
	return strings.Join(texts, "; ")
}

func TestCornersOfANodesSpans(t *testing.T) {
	first := doubt(110, "a", 100, true)
	crashed := func(r *record.Reboot) { r.Kind, r.BootedAt, r.Revised = record.Crash, at(1090), true }
	late := func(r *record.Reboot) { r.BackAt = at(1060) }
	for name, c := range map[string]struct {
		lines
		kind, want string
	}{
		"an end that was seen wins over one that was not": {lines{span(500, "a", 200, 500), span(1100, "a", 200, 400, unseen)}, "ready", "200 to 500"},
		"two agents date its start a second apart":        {lines{span(200, "a", 200, 0), span(500, "a", 201, 500)}, "ready", "201 to 500"},
		"and the first saw its end":                       {lines{span(500, "a", 200, 500), span(300, "a", 201, 0)}, "ready", "200 to 500"},
		"the line of its end is lost":                     {lines{span(200, "a", 200, 0), new(header(700, record.OpenSpansFollow, "a"))}, "ready", "200 to 200 or 700"},
		"or a heartbeat of format 3 no longer has it": {
			lines{span(200, "a", 200, 0), heartbeat(700, span(700, "a", 650, 0, func(s *record.Span) { s.Pod = 2 }))}, "ready", "200 to 200 or 700; 650 to 0",
		},
		"its reboot's line is lost":              {lines{span(1100, "a", 200, 900, unseen)}, "ready", "200 to 900 or 1100"},
		"its reboot is revised":                  {lines{span(1100, "a", 200, 900, unseen), booted(1100, "b", "a"), booted(1105, "b", "a", crashed)}, "ready", "200 to 900 or 960"},
		"a late agent's first record dates it":   {lines{booted(1200, "b", "a", late), booted(1100, "b", "a", late)}, "unlisted", "1060 to 1100"},
		"a node's very first agent is not late":  {lines{booted(1100, "b", "", late)}, "unlisted", ""},
		"a pod started before the node was back": {lines{booted(1100, "b", "a"), span(1100, "b", 1090, 0, func(s *record.Span) { s.Started = at(1070) })}, "unlisted", "1070 to 1100"},
		"a log has no spans":                     {lines{heartbeat(700)}, "doubt", "0 to 0"},
		"the later of two heartbeats vouches":    {lines{first, heartbeat(500), heartbeat(700)}, "doubt", "100 to 110; 765 to 0"},
		"a journal has wrapped":                  {lines{span(500, "a", 200, 500)}, "doubt", "0 to 500; 500 to 0"},
		"one has not":                            {lines{first, doubt(500, "a", 400, false)}, "doubt", "100 to 110; 400 to 500; 500 to 0"},
		"an agent begins the spans anew":         {lines{first, span(500, "a", 200, 500), doubt(1100, "b", 0, true)}, "doubt", "100 to 110; 1100 to 0; 500 to 1100"},
	} {
		if got := spansOf(c.lines, c.kind); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestSpansThatAreWrittenAgainAndAgainAreHeldOnce(t *testing.T) {
	s := newSpans()
	for ts := range int64(5000) {
		s.add(span(200+ts, "a", 200, 0))
	}
	if len(s.ready.all) > 1100 {
		t.Error(len(s.ready.all))
	}
}
