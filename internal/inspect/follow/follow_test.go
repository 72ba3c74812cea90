package follow

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

func TestOutageIsTheTimeThatAPodWasWantedAndNoneWasReady(t *testing.T) {
	// The workload loses its only pod. A minute passes before each answer, and after the last.
	for name, c := range map[string]struct {
		answers []int
		want    time.Duration
	}{
		"it still wants one":          {[]int{1, 1}, 3 * time.Minute},
		"it does not say":             {[]int{workload.Unknown, workload.Unknown}, 3 * time.Minute},
		"it says none only once":      {[]int{0, 1}, 3 * time.Minute},
		"it is scaled to zero":        {[]int{1, 0, 0}, 3 * time.Minute},
		"it is scaled to zero and up": {[]int{0, 0, 0, 1}, 3 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				web := &tracked{pods: map[string]*workload.Pod{"a": {Ready: true}}, lastAnswer: workload.Unknown}
				w := &watcher{now: time.Now, node: &corev1.Node{}, workloads: map[workload.Key]*tracked{{}: web}, of: map[string]*tracked{"a": web}}
				w.countAll()
				w.listed = true
				time.Sleep(time.Hour)
				w.set("a", nil)
				for _, wants := range c.answers {
					time.Sleep(time.Minute)
					w.hear(web, wants)
				}
				time.Sleep(time.Minute)
				if got := w.results()[0].OutageSeconds; got != c.want.Seconds() {
					t.Errorf("an outage of %v s, want %v", got, c.want.Seconds())
				}
			})
		})
	}
}
