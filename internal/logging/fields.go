package logging

import (
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/nodesweep/nodesweep/internal/record"
)

// A line has its fact's own JSON fields, so that it can be read back as one.

// Identity names a record's pod.
func Identity(r record.Record) zap.Field {
	return inline(func(f fields) error {
		f.identity(&r)
		return nil
	})
}

// Record is all of one.
func Record(r record.Record) zap.Field {
	return inline(func(f fields) error {
		f.identity(&r)
		f.AddString("bootID", r.BootID)
		f.AddString("seen", string(r.Seen))
		f.flag("drained", r.Drained)
		f.AddString("workload", r.Workload)
		f.AddString("ownerKind", r.OwnerKind)
		f.AddString("ownerName", r.OwnerName)
		f.text("ownerUID", r.OwnerUID)
		f.text("ownerAPIVersion", r.OwnerAPIVersion)
		f.AddString("phase", r.Phase)
		f.AddString("cause", string(r.Cause))
		f.AddString("outcome", string(r.Outcome))
		f.AddString("statusReason", r.StatusReason)
		f.AddString("statusMessage", r.StatusMessage)
		f.text("startedAt", r.StartedAt)
		f.AddString("finishedAt", r.FinishedAt)
		zap.Int64p("graceSeconds", r.GraceSeconds).AddTo(f)
		zap.Int64p("stopSeconds", r.StopSeconds).AddTo(f)
		f.text("limit", string(r.Limit))
		if r.DrainSeconds != 0 {
			f.AddInt64("drainSeconds", r.DrainSeconds)
		}
		f.flag("critical", r.Critical)
		f.text("container", r.Container)
		f.flag("leftOut", r.LeftOut)
		return f.AddReflected("containers", r.Containers)
	})
}

func change(l record.Line) zap.Field {
	return inline(func(f fields) error {
		f.AddString("node", l.Node)
		f.AddString("bootID", l.BootID)
		f.time("since", l.Since)
		f.flag("shuttingDown", l.ShuttingDown)
		f.flag("cordoned", l.Cordoned)
		f.time("bootedAt", l.BootedAt)
		f.flag("firstBoot", l.FirstBoot)
		f.flag("talos", l.Talos)
		f.time("lastAdmission", l.LastAdmission)
		f.text("previousBootID", l.PreviousBootID)
		f.time("lastAlive", l.LastAlive)
		f.flag("agentStopped", l.AgentStopped)
		f.flag("watched", l.Watched)
		if len(l.Expected) == 0 {
			return nil
		}
		return f.AddReflected("expected", l.Expected)
	})
}

// fields leave out a value that is zero.
type fields struct{ zapcore.ObjectEncoder }

func inline(add func(fields) error) zap.Field {
	return zap.Inline(zapcore.ObjectMarshalerFunc(func(enc zapcore.ObjectEncoder) error { return add(fields{enc}) }))
}

func (f fields) identity(r *record.Record) {
	f.AddString("node", r.Node)
	f.AddString("namespace", r.Namespace)
	f.AddString("pod", r.Pod)
	f.AddString("uid", r.UID)
}

func (f fields) text(key, value string) {
	if value != "" {
		f.AddString(key, value)
	}
}

func (f fields) flag(key string, value bool) {
	if value {
		f.AddBool(key, true)
	}
}

func (f fields) time(key string, value time.Time) {
	if !value.IsZero() {
		f.AddTime(key, value)
	}
}
