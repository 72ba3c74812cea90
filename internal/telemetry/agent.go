// Package telemetry is how the agent reports what it has done and seen: log lines, metrics, probes and Events.
// No delete waits for anything here.
package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/observe"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// Agent hears what an agent deletes and observes.
type Agent struct {
	Deletes
	Node    string
	Journal func(record.Line) // nil for none
	Metrics *Metrics
	Events  *Events
}

// Answered counts every failure, logged or not.
func (a Agent) Answered(r record.Record, err *kube.Error, attempt int) {
	switch a.Deletes.Answered(r, err, attempt); {
	case err == nil:
		a.Metrics.swept.WithLabelValues(r.OwnerKind, string(r.Cause)).Inc()
		a.Events.noteSwept(r)
	case err.Failure != kube.Gone && err.Failure != kube.Conflict:
		a.Metrics.failures.WithLabelValues(string(err.Failure)).Inc()
	}
}

// SweepFinished reports a sweep that deleted something.
func (a Agent) SweepFinished(s observe.Sweep, left sweep.Counts) {
	a.Deletes.SweepFinished(s, left, zap.String("node", a.Node))
	a.Metrics.lastSweep.SetToCurrentTime()
	a.Events.sweepFinished(s.Swept)
}

// Fact writes one down. A flood of pods that never started is logged as it is swept, which is often enough.
func (a Agent) Fact(l record.Line) {
	if a.Journal != nil {
		a.Journal(l)
	}
	if l.Outcome != record.NeverStarted {
		a.Log.Fact(l)
	}
}

// NodeMissing reports that the agent's Node does not exist.
func (a Agent) NodeMissing() {
	a.Log.AtOnce(zap.ErrorLevel, "node not found", zap.String("node", a.Node), zap.String("remedy",
		"nothing is deleted until it registers; check that --node or NODE_NAME is a name from kubectl get nodes"))
}

// NodePaused reports a change of its annotation.
func (a Agent) NodePaused(paused bool) {
	a.Log.AtOnce(zap.InfoLevel, map[bool]string{true: "node is paused", false: "node is no longer paused"}[paused], zap.String("node", a.Node))
}

// RemovedByAnother reports a pod that went without our sweeping it.
func (a Agent) RemovedByAnother(r record.Record) {
	a.Log.Info("pod removed by another", logging.Record(r))
}

// Unclean counts a pod, and warns its owner if a reboot ended it.
func (a Agent) Unclean(r record.Record, byReboot, mayRepeat bool) {
	count := func() { a.Metrics.countUnclean(r, byReboot) }
	if !mayRepeat {
		count()
		count = nil
	}
	if byReboot {
		a.Events.warnOwner(r, count)
	}
}

// LastReboot sets the metrics of the reboot that led to this boot.
func (a Agent) LastReboot(kind reboot.Kind, at time.Time) { a.Metrics.setLastReboot(kind, at) }
