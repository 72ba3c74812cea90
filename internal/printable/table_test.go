package printable

import (
	"strings"
	"testing"
)

func TestWideCharactersAreAlignedCutAndWrappedByTheirColumns(t *testing.T) {
	wide := strings.Repeat("注文", 30)
	var out strings.Builder
	rows := [][]string{{"注文", "a", wide}, {"cafe\u0301", "b", "c"}, {"  " + wide + " " + wide}, {strings.Repeat("x", 70), "d", wide}}
	if err := Fit(80).Rows(&out, rows[:3], rows[3:]); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(out.String(), "\n")
	for _, line := range lines {
		if Width(line) > 80 {
			t.Errorf("%d columns: %s", Width(line), line)
		}
	}
	if !strings.HasPrefix(lines[0], "注文   a   注") || lines[1] != "cafe\u0301   b   c" || strings.Count(out.String(), "文") < 90 {
		t.Error(out.String())
	}
}

func TestReasonThatWouldBeCutShortGoesUnderneath(t *testing.T) {
	var out strings.Builder
	row := []string{strings.Repeat("x", 50), "asks for 120s; the node gave 20s"}
	if err := Fit(80).Rows(&out, [][]string{row}); err != nil || out.String() != row[0]+"\n      "+row[1]+"\n" {
		t.Error(out.String(), err)
	}
}
