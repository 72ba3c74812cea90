package sweep

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestPodsThatComeAndGoWhileTheWorkersWaitCostNoMemory(t *testing.T) {
	for name, shape := range map[string]func(*corev1.Pod){"of a Job": ofJob, "leftovers": func(*corev1.Pod) {}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				unblocked := make(chan struct{})
				r.write = func(context.Context) error { <-unblocked; return nil }
				r.add("first", 20)
				r.run()
				churn := func(from, to int) {
					for i := from; i < to; i++ {
						r.add(fmt.Sprint("passing-", i, "-"), 1, shape)
						r.remove(fmt.Sprint("passing-", i, "-0"))
						synctest.Wait()
					}
					r.locked(func() { delete(r.lines, "by another") })
				}
				churn(0, 5000)
				before := heapInUse()
				churn(5000, 15000)
				if grown := heapInUse() - before; grown > 200_000 {
					r.Errorf("10,000 pods that have gone cost %d bytes", grown)
				}

				r.add("last", 20)
				synctest.Wait()
				close(unblocked)
				r.expectAfter(time.Second, "first", 0)
				r.expectAfter(0, "last", 0)
			})
		})
	}
}
