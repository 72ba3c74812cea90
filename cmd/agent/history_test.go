package main

import (
	"strings"
	"testing"
)

func TestHistoryTakesTheNamesThatItsTableShows(t *testing.T) {
	for name, want := range map[string]int{"orders": 2, "shop/orders": 2, "Deployment/orders": 2, "edge/orders": 0, "StatefulSet/orders": 0} {
		r := nodesweep(t, "", "history", "-f", "../../examples/journal.jsonl", "--unclean", name)
		if got := strings.Count(r.stdout, "Deployment/orders\n"); got != want || (r.status == 0) != (want > 0) {
			t.Errorf("%s: %d records: %+v", name, got, r)
		}
	}
}
