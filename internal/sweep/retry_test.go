package sweep

import (
	"context"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
)

func TestPodThatAlwaysFailsBacksOffToTheCap(t *testing.T) {
	for _, f := range []kube.Failure{kube.Refused, kube.Conflict, kube.Gone, kube.ServerError} {
		inBubble(t, func(r *rig) {
			r.answer = cursed(f, 0, 0)
			r.add("cursed", 1)
			r.run()
			time.Sleep(time.Hour)
			r.stop()
			sent := r.sent["cursed0"]
			last := sent[len(sent)-1] - sent[len(sent)-2]
			if last.Round(time.Second) != lastBackoff || len(r.logged(Deleting)) > maxRecords {
				r.Errorf("%s: the last two attempts were %s apart, with %d records", f, last, len(r.logged(Deleting)))
			}
		})
	}
}

func TestWatchEventsDoNotShortenABackoff(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Conflict, 0, 0)
		r.run()
		for range 58 * 40 {
			r.add("cursed", 1)
			time.Sleep(time.Second / 58)
		}
		if _, deletes := r.count("cursed"); deletes != 6 {
			r.Errorf("%d deletes in 40 s, want those at 0, 1, 3, 7, 15 and 31 s", deletes)
		}
	})
}

// failingUntil fails every delete for a time.
func failingUntil(end time.Time) func(context.Context, string, int) error {
	return func(context.Context, string, int) error {
		if time.Now().Before(end) {
			return failure(kube.ServerError)
		}
		return nil
	}
}

func TestSweepingResumesWithinTheCapWhereOnlyTheDeletesFailed(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = failingUntil(r.start.Add(10 * time.Minute))
		r.add("a", 100)
		r.run()
		r.expectAfter(10*time.Minute, "a", 100)
		r.expectAfter(lastBackoff+time.Second, "a", 0)
	})
}

func TestReconnectingEndsEveryBackoff(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = failingUntil(r.start.Add(35 * time.Second))
		r.add("a", 20)
		r.run()
		r.expectAfter(35*time.Second, "a", 20)
		r.view.PodStore().SetCurrent(false)
		r.view.PodStore().SetCurrent(true)
		r.expectAfter(time.Second, "a", 0)
	})
}

func TestHealthyPodIsNotStuckBehindThoseThatAlwaysFail(t *testing.T) {
	for _, arrives := range []time.Duration{0, time.Minute, 10 * time.Minute} {
		inBubble(t, func(r *rig) {
			r.answer = cursed(kube.ServerError, 0, 2)
			r.add("cursed", 200)
			r.run()
			time.Sleep(arrives)
			r.add("healthy", 1)
			r.expectAfter(10*time.Second, "healthy", 0)
		})
	}
}

func TestRetryAfterHoldsEveryDelete(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = func(_ context.Context, name string, attempt int) error {
			if e := failure(kube.Throttled); name == "a0" && attempt == 1 {
				e.RetryAfter = time.Minute
				return e
			}
			return nil
		}
		r.add("a", 1)
		r.run()
		time.Sleep(time.Second)
		r.add("b", 5)
		r.expectAfter(58*time.Second, "", 6)
		r.expectAfter(2*time.Second, "", 0)
	})
}

func TestFailingLogDoesNotFillTheJournal(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.logFails = true
		r.add("a", 1)
		r.run()
		r.expectAfter(time.Hour, "a", 1)
		if copies := len(r.logged("journal")); copies != maxRecords {
			r.Errorf("%d copies", copies)
		}
	})
}

func TestThrottlingWithNoRetryAfterHoldsEveryDeleteToo(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.answer = cursed(kube.Throttled, 0, 0)
		r.add("cursed", 1)
		r.run()
		time.Sleep(firstBackoff / 4)
		r.add("b", 1)
		r.expectAfter(firstBackoff/2, "b", 1)
		r.expectAfter(firstBackoff/2, "b", 0)
	})
}
