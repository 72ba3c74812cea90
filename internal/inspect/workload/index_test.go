package workload

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestIndexFindsWhatTheSelectorMatches(t *testing.T) {
	var tooMany []string
	for i := range 2000 {
		tooMany = append(tooMany, fmt.Sprint("label-", i))
	}
	elsewhere := podOf("", "", "a")
	elsewhere.Namespace = "y"
	index := newPodIndex([]*Pod{podOf("", "", "a"), podOf("", "", "a", "b"), podOf("", ""), podOf("", "", append(tooMany, "b")...), elsewhere})
	for text, want := range map[string][]int{"": {0, 1, 2, 3}, "a=1": {0, 1}, "a=1,b=1": {1}, "b in (1,2)": {1, 3}, "a=2": nil, "a!=1": {2, 3}, "a,!b": {0}} {
		selector, err := labels.Parse(text)
		var got []int
		for _, p := range index.selectedBy("x", selector) {
			got = append(got, slices.Index(index.byNamespace["x"], p))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}
