package sweep

import (
	"context"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// finishTime is how long deletes in flight get once we are told to stop.
	finishTime = time.Second
	// firstBackoff is the wait after a first failure.
	firstBackoff = time.Second
	// maxRecords keeps a pod that always fails from filling the journal. Its later retries share the last.
	maxRecords = 3
)

// view has the newest version of a pod, or nil, and of its node.
type view interface {
	Get(ctx context.Context, uid string) (pod *nodewatch.Pod, node *nodewatch.Node, current bool)
}

// sweeper judges, records and deletes. It holds no pod.
type sweeper struct {
	Options
	view     view
	progress progress
	pause    pause
	tally    *tally
}

func newSweeper(view view, options Options) *sweeper {
	return &sweeper{Options: options, view: view, tally: newTally()}
}

// sync deletes a pod if it is due, and returns its last verdict. Two calls for one pod must not overlap.
func (s *sweeper) sync(ctx context.Context, uid string) (policy.Verdict, error) {
	verdict, err := s.deleteIfDue(ctx, uid)
	willBeRetried := err != nil
	s.amendRecord(uid, willBeRetried)
	return verdict, err
}

// deleteIfDue makes a new verdict after whatever takes time, so a DELETE always follows its verdict at once.
func (s *sweeper) deleteIfDue(ctx context.Context, uid string) (policy.Verdict, error) {
	pod, node, current := s.view.Get(ctx, uid)
	if ctx.Err() != nil {
		return policy.Verdict{}, context.Cause(ctx)
	}
	if pod == nil || !current {
		return policy.Verdict{}, nil // Reconnecting queues every pod again.
	}

	settings := s.Settings()
	verdict := policy.Decide(&pod.Pod, &node.Node, settings.Policy, s.Server.Now())
	if verdict.Action != policy.Delete {
		return verdict, nil
	}
	taken := s.progress.get(uid)
	if taken.deleted {
		return verdict, nil // The watch has yet to show that the pod is gone.
	}

	if settings.DryRun {
		return verdict, s.logDryRun(ctx, pod, node, verdict)
	}
	if wait := s.pause.left(); wait > 0 {
		kube.Sleep(ctx, wait)
		return s.deleteIfDue(ctx, uid)
	}
	if !taken.logged.covers(pod) {
		if err := s.record(ctx, pod, s.Reporter.RecordOf(pod, node, verdict)); err != nil {
			return verdict, err
		}
		return s.deleteIfDue(ctx, uid)
	}
	return verdict, s.delete(ctx, pod, taken.evidence)
}

// record returns nil once the evidence is on the journal's disk, and out of the log.
func (s *sweeper) record(ctx context.Context, pod *nodewatch.Pod, evidence Record) error {
	// While only the log fails, each retry must not add another copy to the journal.
	if !s.progress.get(pod.UID).journaled.covers(pod) {
		if err := evidence.Journal(ctx); err != nil {
			return err
		}
		s.progress.update(pod.UID, func(taken *steps) {
			taken.journaled = writtenOf(pod)
			taken.evidence = evidence
			taken.recordStands = true
		})
	}
	if err := evidence.Log(ctx, Deleting); err != nil {
		return err
	}
	s.progress.update(pod.UID, func(taken *steps) {
		taken.logged = writtenOf(pod)
		taken.evidence = evidence
	})
	return nil
}

// amendRecord has a record stand only while its pod may have gone by our hand.
// A record that is taken back is written anew before the next DELETE.
func (s *sweeper) amendRecord(uid string, willBeRetried bool) {
	was := s.progress.get(uid)
	if was.evidence == nil || was.deleted {
		return
	}
	takeBack := was.recordStands && !was.maybeDeleted
	switch {
	case takeBack:
		was.evidence.NotDeleted()
	case was.maybeDeleted && !was.recordStands:
		was.evidence.NoAnswer()
	}
	s.progress.update(uid, func(taken *steps) {
		taken.recordStands = taken.maybeDeleted
		if takeBack {
			taken.takenBack++
		}
		needsANewOne := takeBack && taken.takenBack < maxRecords
		if needsANewOne || !willBeRetried {
			taken.forgetRecord()
		}
	})
}

// notDeleted is the error of a DELETE that was sent.
type notDeleted struct{ why *kube.Error }

func (e notDeleted) Error() string { return e.why.Error() }

// delete sends one DELETE.
func (s *sweeper) delete(ctx context.Context, pod *nodewatch.Pod, evidence Record) error {
	// The reply to a request that is in flight at a stop is still to be logged.
	ctx, cancel := kube.Outlast(ctx, finishTime)
	defer cancel()
	attempt := s.progress.update(pod.UID, func(taken *steps) { taken.attempts++ }).attempts
	s.tally.sending()

	err := s.Server.DeletePod(ctx, &pod.Pod)
	if err == nil {
		s.progress.update(pod.UID, func(taken *steps) { taken.deleted = true })
		evidence.Swept()
		s.tally.swept()
		return nil
	}

	failure := kube.AsError(err)
	s.pause.obey(failure)
	if failure.MayHaveTakenEffect() {
		s.progress.update(pod.UID, func(taken *steps) { taken.maybeDeleted = true })
	}
	evidence.DeleteFailed(failure, attempt)
	s.tally.failed(attempt)
	return notDeleted{failure}
}

// logDryRun logs each pod once.
func (s *sweeper) logDryRun(ctx context.Context, pod *nodewatch.Pod, node *nodewatch.Node, verdict policy.Verdict) error {
	if s.progress.get(pod.UID).loggedDryRun {
		return nil
	}
	if err := s.Reporter.RecordOf(pod, node, verdict).Log(ctx, WouldSweep); err != nil {
		return err
	}
	s.progress.update(pod.UID, func(taken *steps) { taken.loggedDryRun = true })
	return nil
}
