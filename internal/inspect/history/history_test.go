package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/nodesweep/nodesweep/internal/journal"
	"github.com/nodesweep/nodesweep/internal/record"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func table(t *testing.T, h *History, lines ...string) string {
	t.Helper()
	if len(lines) > 0 {
		check(t, h.Read("file", strings.NewReader(strings.Join(lines, "\n"))))
	}
	var out strings.Builder
	check(t, h.WriteTable(&out))
	return out.String()
}

func TestJournalOfFormat1OpensWhole(t *testing.T) {
	h := &History{}
	for range 2 { // Each pod counts once however often it is read.
		check(t, h.ReadFrom("dir", func(out io.Writer) error { return journal.Dump("testdata/format-1", out) }))
	}
	const want = `node-2, back at 2026-01-03 09:01: 41 pods, 3 unclean
  NAMESPACE   WORKLOAD            PODS   OUTCOME         EXIT   LAST WORDS
  shop        StatefulSet/db      1      killed          137    checkpoint starting
  shop        Deployment/orders   2      failed          1      could not flush 42 orders
  edge        Deployment/proxy    27     never-started
  11 pods of 4 workloads stopped cleanly.

killed: `
	if got := table(t, h); !strings.HasPrefix(got, want) || len(h.Notes()) > 0 {
		t.Errorf("%s%q", got, h.Notes())
	}
	var text strings.Builder
	var got struct {
		Pods    []record.Line
		NotRead []NotRead
	}
	check(t, errors.Join(h.WriteJSON(&text), json.Unmarshal([]byte(text.String()), &got)))
	pods := 0
	for _, l := range got.Pods {
		pods += l.Pods()
	}
	if db := got.Pods[len(got.Pods)-1]; pods != 41 || got.NotRead == nil || len(db.Containers[0].LastLines) != 3 || db.Containers[0].Image == "" {
		t.Error(text.String())
	}
}

func ready(at, since, boot string) string {
	return fmt.Sprintf(`{"v":1,"ts":"2026-01-01T%s:00Z","msg":"node is ready","node":"n","bootID":%q,"since":"2026-01-01T%s:00Z"}`, at, boot, since)
}

func ended(at, boot string, seen record.Seen, uid, more string) string {
	return fmt.Sprintf(`{"v":1,"ts":"2026-01-01T%s:00Z","msg":"pod ended","node":"n","namespace":"a","pod":%q,"uid":%[2]q,"bootID":%q,"seen":%q,`+
		`"workload":"Deployment/web","phase":"Failed","outcome":"clean"%s}`, at, uid, boot, seen, more)
}

const killed = `,"outcome":"killed","containers":[{"name":"fine","exitCode":0},{"name":"app","exitCode":137,"lastLines":["x\u001b[2J\u009b\u202e"," "]}]`

func TestPodsAreGroupedByTheirReboot(t *testing.T) {
	down, back := ended("02:00", "a", record.NodeDown, "1", ""), ended("02:11", "b", record.NodeBack, "2", "")
	first := ready("01:00", "01:00", "a")
	for want, lines := range map[string][]string{
		"n, back at 2026-01-01 02:10: 2 pods, all clean\n": {
			first, down, ready("02:11", "02:10", "b"), back, ended("02:12", "b", record.NodeBack, "1", ""), ready("05:00", "02:10", "b"),
		},
		"n, down since 2026-01-01 02:00: 1 pod, all clean\n":     {first, down, ready("02:01", "01:00", "a")},
		"n, back at 2026-01-01 02:05: 1 pod, all clean\n":        {first, down, ready("02:05", "02:05", "a"), ready("03:00", "03:00", "b")},                  // cancelled
		"n, back at 2026-01-01 02:11: 2 pods, all clean\n":       {first, down, ready("02:11", "00:01", "b"), back},                                          // The node's clock is behind.
		"n, back at 2026-01-01 02:20: 2 pods, all clean\n":       {first, ended("23:00", "a", record.NodeDown, "1", ""), ready("02:20", "02:20", "b"), back}, // The cluster's stepped back.
		"n, back before 2026-01-01 02:11: 1 pod, all clean\n":    {back},
		"n, while up, from 2026-01-01 04:00: 1 pod, all clean\n": {first, ended("04:00", "a", record.NodeUp, "3", "")},
	} {
		if got := table(t, &History{}, lines...); got != want {
			t.Errorf("got %swant %s", got, want)
		}
	}
}

func TestAPileFromBeforeTheInstallIsNotPassedOffAsOneReboot(t *testing.T) {
	const caveat = "  Some are from earlier reboots: the first ended at 2026-01-01 01:00.\n"
	finished := func(at string) string { return `,"finishedAt":"2026-01-01T` + at + `:00Z"` }
	for second, want := range map[string]bool{
		finished("08:55"):                                true,
		finished("08:55") + killed:                       true,
		finished("01:02"):                                false, // The node was off for hours.
		finished("08:59") + `,"outcome":"never-started"`: false,
	} {
		got := table(t, &History{}, ready("09:01", "09:00", "a"),
			ended("09:01", "a", record.NodeBack, "1", finished("01:00")), ended("09:01", "a", record.NodeBack, "2", second))
		if strings.Contains(got, caveat) != want {
			t.Errorf("%s:\n%s", second, got)
		}
	}
}

func TestFiltersAndLateNewsOfAPod(t *testing.T) {
	lines := []string{
		ready("01:00", "01:00", "a"), ended("01:01", "a", record.NodeBack, "old", ""),
		ended("02:00", "a", record.NodeDown, "1", `,"outcome":"unknown"`), ended("02:00", "a", record.NodeDown, "1", killed),
		ready("02:10", "02:10", "b"), ended("02:11", "b", record.NodeBack, "1", `,"outcome":"unknown"`), ended("02:11", "b", record.NodeBack, "2", ""),
	}
	for filter, want := range map[Filter]string{
		{}: "n, back at 2026-01-01 01:00: 1 pod, all clean\n\nn, back at 2026-01-01 02:10: 2 pods, 1 unclean",
		{Since: time.Date(2026, 1, 1, 2, 5, 0, 0, time.UTC)}: "n, back at 2026-01-01 02:10: 2 pods, 1 unclean",
		{Unclean: true}:                         "n, back at 2026-01-01 02:10: 1 pod, 1 unclean",
		{Namespace: "b"}:                        "No pod is on record.",
		{Node: "other"}:                         "No pod is on record.",
		{Name: "1"}:                             "a/1 on n, back at 2026-01-01 02:10: killed",
		{Name: "web"}:                           "a/old on n, back at 2026-01-01 01:00: clean",
		{Name: "Deployment/web", Unclean: true}: "a/1 on n, back at 2026-01-01 02:10: killed",
		{Name: "StatefulSet/web"}:               "No pod or workload named StatefulSet/web is on record.",
	} {
		got := table(t, &History{Filter: filter}, lines...)
		if !strings.HasPrefix(got, want) || strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%+v: %q", filter, got)
		}
	}
}

func TestWhatCannotBeReadIsSaid(t *testing.T) {
	good := ended("02:11", "b", record.NodeBack, "2", "")
	h := &History{}
	if err := h.Read("file", strings.NewReader(good[:40]+"\n"+`{"v":2}`+"\n"+good)); !errors.Is(err, record.ErrNewer) || h.Empty() || len(h.Notes()) != 1 {
		t.Errorf("%v, %q", err, h.Notes())
	}
	h = &History{}
	if h.Failed("n", errors.New("it is down")); table(t, h) != "n was not read: it is down\n" || h.Complete() {
		t.Error(table(t, h))
	}
}
