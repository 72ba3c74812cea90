package telemetry

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// WatchJournal logs each change between a journal that works and one that does not, until ctx ends.
func WatchJournal(ctx context.Context, j *journal.Journal, log *zap.Logger) {
	wasFailing := false
	for ctx.Err() == nil {
		kube.Sleep(ctx, time.Second)
		err := j.Problem()
		failing := err != nil
		switch {
		case failing && !wasFailing:
			log.Error("cannot write the journal", zap.Error(err), zap.String("remedy", "no pod is deleted meanwhile; "+journalRemedy(err)))
		case wasFailing && !failing:
			log.Info("writing the journal again")
		}
		wasFailing = failing
	}
}

func journalRemedy(err error) string {
	if errors.Is(err, journal.ErrRemoved) {
		return "delete this pod, since only a new one can make the directory again"
	}
	return "free space on the node's disk, or make the directory writable by the agent"
}

// UnreadablePodLogs returns a function that logs such an error, once an hour at most. The first logs that hang are each named.
func UnreadablePodLogs(log *zap.Logger) func(error) {
	hangs := &rate.Sometimes{First: journal.MaxHung + 1, Interval: time.Hour}
	others := &rate.Sometimes{Interval: time.Hour}
	return func(err error) {
		seldom := others
		remedy := "the agent needs the kubelet's log directory, and group 0 to read it"
		if errors.Is(err, journal.ErrHangs) {
			seldom = hangs
			remedy = "check the disk or the mount that holds the kubelet's log directory"
		}
		seldom.Do(func() {
			log.Warn("cannot read a pod's log", zap.Error(err), zap.String("remedy", "its record has no last lines; "+remedy))
		})
	}
}
