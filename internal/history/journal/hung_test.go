package journal

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// test/e2e has a directory that really hangs, which takes root.
func TestReadsThatHangAreGivenUpOnceEachAndDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reports := 0
		logs := &PodLogs{Report: func(err error) {
			if errors.Is(err, ErrHangs) {
				reports++
			}
		}}
		answers := make(chan struct{})
		read := func(uid string, hangs bool) bool {
			_, ok := inTime(logs, nodewatch.Identity{UID: uid}, func() bool {
				if hangs {
					<-answers
				}
				return true
			})
			return ok
		}
		start := time.Now()
		first, again := read("a", true), read("a", true)
		if first || again || !read("b", false) || time.Since(start) != readTime || reports != 1 {
			t.Errorf("one pod hangs: %d reports after %s", reports, time.Since(start))
		}
		for i := range 100 {
			read(fmt.Sprint(i), true)
		}
		if took := time.Since(start); took != MaxHung*readTime {
			t.Errorf("a hundred that hang took %s", took)
		}
		close(answers)
		synctest.Wait()
		if !read("a", false) {
			t.Error("the logs are not read once the disk answers")
		}
	})
}
