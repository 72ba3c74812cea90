package report

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// deletes writes a journal's lines on them, with times on one day.
type deletes struct {
	lines  []string
	number int
}

func (d *deletes) add(at, msg, pod, more string) *deletes {
	d.number++
	d.lines = append(d.lines, fmt.Sprintf(`{"v":4,"ts":"2026-01-01T%sZ","msg":%q,"node":"n","namespace":"a","pod":%q,"uid":%[3]q%s,"in":"other","n":%d}`, at, msg, pod, more, d.number))
	return d
}

func (d *deletes) record(at, msg, pod string) *deletes {
	workload, _, _ := strings.Cut(pod, "-")
	return d.add(at, msg, pod, `,"bootID":"b","workload":"Deployment/`+workload+`","seen":"node-up","phase":"Failed","cause":"other","outcome":"clean"`)
}

func (d *deletes) sweep(at, pod string) {
	d.record(at, "deleting pod", pod).add(at, "swept pod", pod, `,"cause":"unmarked"`)
}

func (d *deletes) expect(t *testing.T, since string, want ...string) {
	t.Helper()
	f := Filter{Swept: true}
	f.Since, _ = time.Parse(time.RFC3339, "2026-01-01T"+since+"Z")
	var got []string
	for line := range strings.Lines(strings.ReplaceAll(table(t, f, d.lines...), "2026-01-01 ", "")) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "SWEPT" {
			got = append(got, strings.Join(words, " "))
		}
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestSweptListsOnlyWhatMayHaveGoneByOurHand(t *testing.T) {
	const takenBack = `,"recordedAt":"2026-01-01T02:00:00Z"`
	d := new(deletes).record("01:00:00", "pod ended", "kept").record("01:00:00", "pod ended", "old")
	d.record("02:00:00", "deleting pod", "refused").add("02:00:01", "pod not deleted", "refused", takenBack)
	d.record("02:00:00", "deleting pod", "retried").add("02:00:01", "pod not deleted", "retried", takenBack).add("02:10:00", "swept pod", "retried", "")
	d.record("02:00:00", "deleting pod", "lost").add("02:00:01", "pod not deleted", "lost", takenBack).add("02:20:00", "delete got no answer", "lost", "")
	// One agent's DELETE may have taken effect, though another's found nothing.
	d.record("01:59:00", "deleting pod", "twice").record("02:00:00", "deleting pod", "twice").add("02:00:01", "pod not deleted", "twice", takenBack)
	d.sweep("03:00:00", "old")

	const unconfirmed = "An unconfirmed delete has no answer on record, so its pod may have stayed."
	d.expect(t, "00:00:00",
		"01:59 n a/twice Deployment/twice other clean; unconfirmed",
		"02:10 n a/retried Deployment/retried other clean",
		"02:20 n a/lost Deployment/lost other clean; unconfirmed",
		"03:00 n a/old Deployment/old unmarked clean",
		unconfirmed, "For n, the record of deletes begins at 01:00 UTC.")
	d.expect(t, "02:30:00", "03:00 n a/old Deployment/old unmarked clean")
	d.expect(t, "04:00:00", "No swept pod is on record.")

	var saved strings.Builder
	check(t, read(t, Filter{}, d.lines...).WriteJSON(&saved))
	(&deletes{lines: []string{saved.String()}}).expect(t, "02:15:00", "02:20 n a/lost Deployment/lost other clean; unconfirmed", "03:00 n a/old Deployment/old unmarked clean", unconfirmed)
}

func TestSweptFoldsAFloodAndNotAYearOfSingleDeletes(t *testing.T) {
	d := new(deletes)
	var want []string
	for i := range 12 {
		d.sweep(fmt.Sprintf("%02d:00:00", i), fmt.Sprint("web-", i))
		want = append(want, fmt.Sprintf("%02d:00 n a/web-%d Deployment/web unmarked clean", i, i))
	}
	for i := range 50 {
		d.sweep(fmt.Sprintf("20:00:%02d", i), fmt.Sprint("proxy-", i))
	}
	d.sweep("20:00:01.5", "api")
	d.expect(t, "00:00:00", append(want,
		"20:00 n a/proxy-0 Deployment/proxy unmarked clean", "20:00 n a/proxy-1 Deployment/proxy unmarked clean", "20:00 n a/api Deployment/api unmarked clean",
		"20:00 n a/proxy-2 Deployment/proxy unmarked clean", "... and 47 more like these (-o json lists them)")...)
}

func TestSweptSaysForWhenNoDeletesAreOnRecord(t *testing.T) {
	const begins = `{"v":4,"ts":"2026-01-01T00:00:00Z","msg":"node is ready","node":"n","bootID":"b"}`
	d := &deletes{lines: []string{begins}, number: 40} // A full journal has pushed out the first forty.
	d.sweep("05:00:00", "a")
	d.number += 2
	d.sweep("07:00:00", "b")
	d.expect(t, "01:00:00", "05:00 n a/a Deployment/a unmarked clean", "07:00 n a/b Deployment/b unmarked clean",
		"For n, the record of deletes begins at 05:00 UTC.", "For n, there is no record of deletes from 05:00 UTC to 07:00 UTC.")

	ofFormat3 := &deletes{lines: []string{strings.Replace(begins, `"v":4`, `"v":3`, 1)}}
	ofFormat3.expect(t, "01:00:00", "No swept pod is on record.", "For n, there is no record of deletes.")
}
