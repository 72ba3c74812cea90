package telemetry

import (
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/randfill"

	"github.com/nodesweep/nodesweep/internal/record"
)

// disk takes bytes while it has room, and waits for unblocked if that is set.
type disk struct {
	mu           sync.Mutex
	text         string
	room, writes int
	unblocked    chan struct{}
}

func (d *disk) Write(p []byte) (int, error) {
	if d.unblocked != nil {
		<-d.unblocked
	}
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
	log, err := NewLog(d, "info", "json")
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestLineIsReadBackAsItsRecord(t *testing.T) {
	d := &disk{room: 1 << 20}
	var want, got record.Record
	randfill.NewWithSeed(1).NilChance(0).Funcs(func(b *bool, _ randfill.Continue) { *b = true }).Fill(&want)
	want.OwnerUID, want.OwnerAPIVersion = "", ""
	if err := (Records{newLog(t, d)}).Deleting(t.Context(), want); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(d.text), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestFullLogFailsItsRecordsAndRecoversByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 10}
		log := newLog(t, d)
		if err := (Records{log}).Deleting(t.Context(), record.Record{}); err == nil || log.Problem() == nil {
			t.Fatal("a torn record passed for a written one")
		}
		time.Sleep(time.Minute)
		d.mu.Lock()
		d.room = 1 << 20
		d.mu.Unlock()
		time.Sleep(2 * retryEvery)
		if log.Problem() != nil || !regexp.MustCompile(`^.{10}\n\{.*"log lines were lost","lines":1\}\n$`).MatchString(d.text) {
			t.Errorf("%v: %q", log.Problem(), d.text)
		}
	})
}

func TestBlockedLogHoldsLittleAndBlocksNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 1 << 30, unblocked: make(chan struct{})}
		log, started := newLog(t, d), time.Now()
		for range 10_000 {
			log.Info(strings.Repeat("a", 1000))
		}
		if !errors.Is(log.Problem(), errBlocked) || time.Since(started) > 2*stallTime {
			t.Errorf("%v after %s", log.Problem(), time.Since(started))
		}
		close(d.unblocked)
		if err := log.Flush(t.Context()); err != nil || len(d.text) > 3*maxPending || !strings.Contains(d.text, "log lines were lost") {
			t.Errorf("%v, %d bytes", err, len(d.text))
		}
	})
}

func TestSlowLogLosesNothingAndSharesWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 1 << 30}
		log := newLog(t, d)
		for range 2000 {
			log.Info(strings.Repeat("a", 1000))
		}
		if err := log.Flush(t.Context()); err != nil || strings.Count(d.text, `"info"`) != 2000 || d.writes > 20 {
			t.Errorf("%v, %d lines in %d writes", err, strings.Count(d.text, "\n"), d.writes)
		}
	})
}
