package downtime

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// In these, the node n begins to shut down at the second 100, and is back at 200. The workload's pods are on it, or on the node m.

func at(second int64) time.Time { return record.Time(second) }

// pod is Ready from one second to another, or with 0 still is. It was created and started just before, unless a shape says otherwise.
func pod(name, where string, from, to int64, shapes ...func(*Span)) Span {
	node, boot, _ := strings.Cut(where, "/")
	s := Span{Node: node, BootID: boot, Stretch: record.Stretch{Workload: "web", From: at(from), To: at(to), Created: at(from - 1), Started: at(from - 1)}}
	s.Pod, s.Name = record.IDOf(name), record.IDOf(strings.TrimRight(name, "'"))
	for _, shape := range shapes {
		shape(&s)
	}
	return s
}

func created(second int64) func(*Span) { return func(s *Span) { s.Created = at(second) } }
func started(second int64) func(*Span) { return func(s *Span) { s.Started = at(second) } }
func removed(s *Span)                  { s.Removed = s.To.Add(5 * time.Second) }
func critical(s *Span)                 { s.Critical = true }
func ofFormat3(s *Span)                { s.Created, s.Started, s.Name = time.Time{}, time.Time{}, 0 }

func unwatched(node string, from, to int64) Span {
	return Span{Node: node, NotWatched: true, Stretch: record.Stretch{From: at(from), To: at(to)}}
}

func unlisted(node string, from, to int64) Span {
	return Span{Node: node, Unlisted: true, Stretch: record.Stretch{From: at(from), To: at(to)}}
}

func endedBy(second int64) func(*Span) {
	return func(s *Span) { s.EndUnseen, s.EndedBy = true, at(second) }
}

func wants(pods, ready int) func(_, _ string) Now {
	return func(_, _ string) Now { return Now{Known: true, Wants: pods, Ready: ready} }
}

func outageOf(c Cluster, spans ...Span) (_ Outage, found bool) {
	outages := NewReadiness(spans).Outages(Window{Node: "n", BootID: "old", Began: at(50), ShutdownAt: at(100), BackAt: at(200), Until: at(9000)}, c)
	if len(outages) == 0 {
		return Outage{}, false
	}
	return outages[0], true
}

// shown is the bounds, how far it surely fell, and why the bounds are apart.
func shown(o Outage, found bool) string {
	switch {
	case !found:
		return "no row"
	case o.NoLongerWanted:
		return "no longer wanted"
	}
	return strings.TrimSpace(fmt.Sprintf("%s to %s, %d of %d %s", o.Down().Least, o.Down().Most, o.FewestReady(), o.ReadyBefore, o.Doubt))
}

func TestBoundsAllowForAllThatWasNotSeen(t *testing.T) {
	lost, replacement := pod("a", "n/old", 2, 101), pod("b", "m", 152, 0, created(101))
	// The node m had the replacement, and has since died or been removed. This is the pod that came after that one.
	itsReplacement := pod("c", "n/new", 335, 0)
	madeLate := pod("b", "m", 152, 0, created(140))
	scaledToZero, scaledUp := pod("a", "n/old", 2, 60, removed), pod("b", "m", 8000, 0)
	for name, c := range map[string]struct {
		Cluster
		spans []Span
		want  string
	}{
		"accounted for":                        {Cluster{Ask: wants(1, 1)}, []Span{lost, replacement}, "51s to 51s, 0 of 1"},
		"and then some other node dies":        {Cluster{Ask: wants(1, 1), SomeUnread: true}, []Span{lost, replacement, unwatched("k", 1, 0)}, "51s to 51s, 0 of 1"},
		"its replacement's node dies":          {Cluster{Ask: wants(1, 1), SomeUnread: true}, []Span{lost, itsReplacement}, "0s to 3m54s, 1 of 1 not-accounted-for"},
		"or is removed":                        {Cluster{Ask: wants(1, 1)}, []Span{lost, itsReplacement}, "0s to 3m54s, 1 of 1 not-accounted-for"},
		"its other replica's node dies":        {Cluster{Ask: wants(2, 2), SomeUnread: true}, []Span{lost, replacement}, "0s to 51s, 1 of 1 not-accounted-for"},
		"its replacement's agent was away":     {Cluster{}, []Span{lost, replacement, unwatched("m", 110, 140)}, "9s to 51s, 0 of 1 not-watched"},
		"or was late":                          {Cluster{}, []Span{lost, pod("b", "m", 152, 0, created(101), started(130)), unlisted("m", 110, 170)}, "29s to 51s, 0 of 1 not-watched"},
		"its replacement was made late":        {Cluster{}, []Span{lost, madeLate}, "51s to 51s, 0 of 1"},
		"while some other agent was away":      {Cluster{}, []Span{lost, madeLate, unwatched("k", 120, 500)}, "31s to 51s, 0 of 1 not-watched"},
		"or some node cannot be read":          {Cluster{SomeUnread: true}, []Span{lost, madeLate}, "51s to 51s, 0 of 1"},
		"and it was made later still":          {Cluster{SomeUnread: true}, []Span{lost, pod("b", "m", 152, 0, created(145))}, "7s to 51s, 0 of 1 not-watched"},
		"its end was not seen":                 {Cluster{}, []Span{pod("a", "n/old", 2, 101, endedBy(131)), replacement}, "21s to 51s, 0 of 1 end-not-seen"},
		"and another pod served meanwhile":     {Cluster{}, []Span{pod("a", "n/old", 2, 101, endedBy(190)), pod("z", "m", 102, 120), replacement}, "0s to 33s, 1 of 1 end-not-seen"},
		"it restarts in place":                 {Cluster{}, []Span{lost, pod("a", "n/new", 300, 0, created(1))}, "3m19s to 3m19s, 0 of 1"},
		"a StatefulSet's pods come in turn":    {Cluster{}, []Span{lost, pod("b", "n/old", 2, 101), pod("a'", "n/new", 260, 0, created(101)), pod("b'", "m", 300, 0, created(260))}, "2m39s to 2m39s, 0 of 2"},
		"its pod of that name came much later": {Cluster{}, []Span{lost, pod("a'", "n/new", 900, 0)}, "0s to 13m19s, 1 of 1 not-accounted-for"},
		"scaled to zero on the cordoned node":  {Cluster{Ask: wants(0, 0)}, []Span{scaledToZero}, "no row"},
		"and up again later":                   {Cluster{}, []Span{scaledToZero, scaledUp}, "0s to 2h12m20s, 1 of 1 not-accounted-for"},
		"scaled down before the reboot":        {Cluster{Ask: wants(1, 1)}, []Span{pod("z", "n/old", 2, 60, removed), lost, replacement}, "51s to 51s, 0 of 1"},
		"drained with no eviction":             {Cluster{}, []Span{scaledToZero, pod("b", "m", 90, 0, created(66))}, "30s to 30s, 0 of 1"},
		"the same, and it is short now":        {Cluster{Ask: wants(1, 0)}, []Span{scaledToZero}, "0s to 2h29m0s, 1 of 1 not-accounted-for"},
		"lost, and deleted since":              {Cluster{Ask: wants(0, 0)}, []Span{lost}, "no longer wanted"},
		"a quorum":                             {Cluster{Ask: wants(3, 3)}, []Span{lost, pod("y", "n/old", 2, 101), pod("z", "m", 2, 0), replacement, pod("c", "m", 160, 0, created(101))}, "0s to 0s, 1 of 3"},
		"format 3":                             {Cluster{}, []Span{pod("a", "n/old", 2, 101, ofFormat3), pod("c", "m", 335, 0, ofFormat3)}, "3m54s to 3m54s, 0 of 1"},
	} {
		if got := shown(outageOf(c.Cluster, c.spans...)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestFigureSaysWhereItsTimeWent(t *testing.T) {
	lost, slow := pod("a", "n/old", 2, 115), pod("b", "m", 156, 0, created(115), started(121))
	for want, spans := range map[string][]Span{
		`{"Waiting":6,"Starting":35,"WaitedForNode":false,"Stopping":15}`:       {lost, slow},
		`{"Waiting":90,"Starting":1,"WaitedForNode":true,"Stopping":15}`:        {lost, pod("a", "n/new", 206, 0)},
		`{"Waiting":6,"Starting":35,"WaitedForNode":false,"Stopping":5}`:        {lost, pod("z", "m", 2, 110), slow}, // Until then another pod served.
		`{"Waiting":6,"Starting":35,"WaitedForNode":false,"Stopping":null}`:     {pod("a", "n/old", 2, 115, critical), slow},
		`{"Waiting":61,"Starting":35,"WaitedForNode":false,"Stopping":0}`:       {pod("a", "n/old", 2, 60), slow}, // a drain
		`{"Waiting":null,"Starting":null,"WaitedForNode":null,"Stopping":15}`:   {lost, pod("b", "m", 156, 0, created(115), started(0))},
		`{"Waiting":null,"Starting":null,"WaitedForNode":null,"Stopping":null}`: {pod("a", "n/old", 2, 115, ofFormat3), pod("b", "m", 156, 0, ofFormat3)},
	} {
		o, _ := outageOf(Cluster{}, spans...)
		text, _ := json.Marshal(o.Parts)
		if got := strings.ReplaceAll(string(text), "000000000", ""); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
