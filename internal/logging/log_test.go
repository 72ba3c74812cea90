package logging

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"sigs.k8s.io/randfill"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// disk takes bytes while it has room, and waits for unblocked if that is set.
type disk struct {
	mu           sync.Mutex
	text         string
	room, writes int
	takes        time.Duration
	unblocked    chan struct{}
}

func (d *disk) Write(p []byte) (int, error) {
	if d.unblocked != nil {
		<-d.unblocked
	}
	time.Sleep(d.takes)
	d.mu.Lock()
	defer d.mu.Unlock()
	n := min(len(p), d.room)
	d.text, d.room, d.writes = d.text+string(p[:n]), d.room-n, d.writes+1
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func newLog(t *testing.T, d *disk) *Log {
	style, err := ParseStyle("error", "json")
	if err != nil {
		t.Fatal(err)
	}
	return New(d, style, time.Now)
}

func TestRecordIsReadBackFromEitherFormat(t *testing.T) {
	at := time.Date(2026, 1, 3, 9, 0, 0, 0, time.UTC)
	fill := randfill.NewWithSeed(1).NilChance(0).Funcs(
		func(b *bool, _ randfill.Continue) { *b = true }, func(s *string, c randfill.Continue) { *s = "a" + c.String(9) },
		func(t *time.Time, _ randfill.Continue) { *t = at })
	var pod record.Pod
	var reboot record.Reboot
	fill.Fill(&pod)
	fill.Fill(&reboot)
	pod.V, pod.Msg, reboot.V, reboot.Msg = 0, record.PodEnded, 0, record.NodeBooted
	for _, format := range []string{"json", "console"} {
		for _, more := range [][]zap.Field{nil, {zap.Int("attempt", 2)}} {
			for _, want := range []record.Line{&pod, &reboot} {
				d := &disk{room: 1 << 20}
				style, _ := ParseStyle("error", format)
				err := New(d, style, time.Now).Commit(t.Context(), Record{Time: at, Msg: want.Head().Msg, Fields: record.Fields(want), More: more})
				got, unread := record.Parse([]byte(d.text))
				if err != nil || unread != nil || string(record.Encode(got)) != string(record.Encode(want)) {
					t.Errorf("%v, %v: %s", err, unread, d.text)
				}
			}
		}
	}
}

func TestFullLogFailsItsRecordsAndRecoversByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 10}
		log := newLog(t, d)
		if err := log.Commit(t.Context(), Record{Msg: "m", Fields: []byte(`{"containers":null}`)}); err == nil || log.Out.Problem() == nil {
			t.Fatal("a torn record passed for a written one")
		}
		time.Sleep(time.Minute)
		d.mu.Lock()
		d.room = 1 << 20
		d.mu.Unlock()
		time.Sleep(2 * retryEvery)
		if log.Out.Problem() != nil || !regexp.MustCompile(`^\{"level":"info",.*"containers":null\}\n$`).MatchString(d.text) {
			t.Errorf("%v: %q", log.Out.Problem(), d.text)
		}
	})
}

func TestBlockedLogHoldsLittleAndBlocksNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 1 << 30, unblocked: make(chan struct{})}
		log, started := newLog(t, d), time.Now()
		for range 10_000 {
			log.Error(strings.Repeat("a", 1000))
		}
		if !errors.Is(log.Out.Problem(), errBlocked) || time.Since(started) > 2*stallTime {
			t.Errorf("%v after %s", log.Out.Problem(), time.Since(started))
		}
		close(d.unblocked)
		synctest.Wait()
		if err := log.Flush(t.Context()); err != nil || len(d.text) > 3*maxPending || !strings.Contains(d.text, "log lines were lost") {
			t.Errorf("%v, %d bytes", err, len(d.text))
		}
	})
}

func TestSlowLogLosesNothingAndSharesWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 1 << 30, takes: stallTime / 2}
		log := newLog(t, d)
		for range 2000 {
			log.Error(strings.Repeat("a", 1000))
		}
		if err := log.Flush(t.Context()); err != nil || strings.Count(d.text, `"error"`) != 2000 || d.writes > 20 {
			t.Errorf("%v, %d lines in %d writes", err, strings.Count(d.text, "\n"), d.writes)
		}
	})
}
