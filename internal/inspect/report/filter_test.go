package report

import (
	"strings"
	"testing"
)

func TestPassingPodsOverAsTheyAreReadChangesNoAnswer(t *testing.T) {
	answer := func(f Filter, path string, passesOver bool) string {
		files := Files{Into: NewSources(f)}
		if !passesOver {
			files.Into.records.Picks = nil
		}
		check(t, files.ReadPath(path))
		h := files.Into.Join()
		var out strings.Builder
		check(t, h.WriteJSON(&out))
		return out.String() + text(t, h)
	}
	for _, name := range []string{"format-1", "format-2", "format-3", "format-4", "written-by-af7a998", "talos-crashes/journals"} {
		path := "testdata/" + name
		filters := map[Filter]bool{}
		for _, p := range readPaths(t, path).Periods {
			for _, pod := range p.Pods {
				_, workload := keyOf(pod).Split()
				filters[Filter{Namespace: pod.Namespace}] = true
				filters[Filter{Name: workload, Unclean: true}] = true
				filters[Filter{Namespace: pod.Namespace, Name: workload}] = true
			}
			if len(p.Pods) > 0 {
				filters[Filter{Name: p.Pods[0].Pod, Since: p.Began}] = true
			}
		}
		for f := range filters {
			if got, want := answer(f, path, true), answer(f, path, false); got != want {
				t.Errorf("%s, %+v: got\n%s\nwant\n%s", name, f, got, want)
			}
		}
	}
}
