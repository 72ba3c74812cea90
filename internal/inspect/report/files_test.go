package report

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/nodesweep/nodesweep/internal/history/journal"
)

func example(t *testing.T) []string {
	text, err := os.ReadFile("../../../examples/journal.jsonl")
	check(t, err)
	return slices.Collect(strings.Lines(string(text)))
}

func aPod(lines []string) string {
	return lines[slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"pod ended"`) })]
}

func zipped(text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

// readSaved reads a folder of the files.
func readSaved(t *testing.T, files ...string) (*History, error) {
	dir := t.TempDir()
	for i, content := range files {
		check(t, os.WriteFile(filepath.Join(dir, string(rune('a'+i))+" copy"), []byte(content), 0o600))
	}
	f := &Files{Into: NewSources(Filter{})}
	err := errors.Join(f.ReadPath(dir), f.Finish())
	return f.Into.Join(), err
}

func TestJournalIsReadHoweverItWasSaved(t *testing.T) {
	lines := example(t)
	whole, h := strings.Join(lines, ""), read(t, Filter{}, lines...)
	want := text(t, h)
	var saved, archive strings.Builder
	var pretty, compact bytes.Buffer
	for _, line := range lines {
		check(t, json.Indent(&pretty, []byte(line), "", "  "))
	}
	packer := tar.NewWriter(&archive)
	check(t, errors.Join(h.WriteJSON(&saved), json.Compact(&compact, []byte(saved.String())),
		packer.AddFS(fstest.MapFS{"nodesweep/00000001.jsonl": {Data: []byte(whole)}, "nodesweep/empty": {}}), packer.Close()))
	newestFirst := slices.Clone(lines)
	slices.Reverse(newestFirst)
	for name, files := range map[string][]string{
		"newest first":           {strings.Join(newestFirst, "")},
		"in parts, out of order": {strings.Join(lines[20:], ""), "", "notes on the incident\n", strings.Join(lines[:20], "")},
		"twice":                  {whole, whole},
		"by jq":                  {pretty.String()},
		"as an array":            {"[" + strings.Join(lines, ",") + "]"},
		"by history":             {saved.String()},
		"by history and jq -c":   {compact.String()},
		"by history, twice":      {saved.String(), saved.String()},
		"both ways":              {saved.String(), whole},
		"as an array of arrays":  {"[[" + strings.Join(lines[:9], ",") + "],[" + strings.Join(lines[9:], ",") + "]]"},
		"gzip":                   {zipped(whole)},
		"by talosctl copy":       {zipped(archive.String())},
		"as a dump":              {journal.DumpBegins + "\n" + whole + journal.DumpEnds + "\n"},
		"with a torn line":       {whole + aPod(lines)[:70] + "\x00\x00\x00"},
	} {
		if h, err := readSaved(t, files...); err != nil || !strings.HasSuffix(want, text(t, h)) || len(h.Periods) != 3 { // A saved history does not say whose journals it came from.
			t.Errorf("%s: %v\n%s", name, err, text(t, h))
		}
	}
}

func TestWhatCannotBeReadIsSaid(t *testing.T) {
	lines := example(t)
	whole := strings.Join(lines, "")
	logged := `{"level":"info",` + strings.TrimSpace(aPod(lines))[len(`{"v":2,`):]
	quoted, _ := json.Marshal(logged)
	for content, want := range map[string]string{
		`{"labels":{},"line":` + string(quoted) + `}`:                                    "jq -r .line",
		`{"log":` + string(quoted) + `,"stream":"stderr"}`:                               "jq -j .log",
		`{"message":` + logged + `,"nodeName":"n"}`:                                      "for stern",
		"{\n" + `"data":{"result":[` + string(quoted) + `]}}`:                            "wrapped",
		"[" + lines[0] + ",":                                                             "the file is truncated",
		strings.Repeat("[", 9000) + strings.Join(lines, ",") + strings.Repeat("]", 9000): "nested three deep",
		zipped(whole)[:300]:                                                              "unexpected EOF",
		"":                                                                               "no line of a journal",
		whole + `{"v":5}`:                                                                "was not read: a line in a newer format",
		whole + logged[:200]:                                                             "was not read: 1 record did not parse",
		whole + strings.Replace(aPod(lines), `"phase":`, `"phase":1,"x":`, 1): "was not read: 1 record did not parse",
		whole + strings.Replace(aPod(lines), `,"phase":`, `,,"phase":`, 1):    "was not read: 1 record did not parse",
		journal.DumpBegins + "\n" + whole:                                     "was not read: the dump of its journal was cut short",
	} {
		h, err := readSaved(t, content)
		got := text(t, h)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.60q: no %q in %s", content, want, got)
		}
	}
}

func TestRebootWhosePodsWereDroppedKeepsItsHeadingAndSaysSo(t *testing.T) {
	left := slices.DeleteFunc(example(t), func(line string) bool { return strings.Contains(line, `"node-1"`) && strings.Contains(line, "/search") })
	if got := table(t, Filter{}, left...); strings.Contains(got, "all clean") || !strings.Contains(got, "the records of 1 more pod are missing") {
		t.Error(got)
	}
}

// exec can be cut short and still report success.
func TestDumpMustProveThatItIsWhole(t *testing.T) {
	whole := strings.Join(example(t), "")
	marked := journal.DumpBegins + "\n" + whole + journal.DumpEnds + "\n"
	for answer, isRead := range map[string]bool{marked: true, marked[:2000]: false, whole: false, "": false} {
		err := NewSources(Filter{}).fetchDump("n", func(out io.Writer) error {
			_, err := io.WriteString(out, answer)
			return err
		})
		if (err == nil) != isRead {
			t.Errorf("%.40q: %v", answer, err)
		}
	}
}
