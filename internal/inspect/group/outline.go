package group

import (
	"time"
	"unique"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// outline is a tenth of a pod's record, for a pod that will not be shown. It has all that can change what is said of the pod's reboot.
type outline struct {
	uid       string
	writtenAt int64 // in Unix nanoseconds
	number    int64
	bootID    unique.Handle[string]
	manner    unique.Handle[manner]
}

// manner is the same for many pods.
type manner struct {
	version, ends             int
	msg, file, phase          string
	seen                      record.Seen
	cause                     policy.Cause
	outcome                   record.Outcome
	revised, drained, earlier bool
}

func outlineOf(r *record.Pod) outline {
	m := manner{
		version: r.V, ends: r.Ends(), msg: r.Msg, file: r.File, phase: r.Phase, seen: r.Seen, cause: r.Cause, outcome: r.Outcome,
		revised: r.Revised, drained: r.Drained, earlier: r.Earlier,
	}
	return outline{uid: r.UID, writtenAt: r.TS.UnixNano(), number: r.Number, bootID: unique.Make(r.BootID), manner: unique.Make(m)}
}

// record has no name, so no filter picks it.
func (o outline) record() *record.Pod {
	m := o.manner.Value()
	r := &record.Pod{Seen: m.seen, Drained: m.drained, Earlier: m.earlier, Phase: m.phase, Cause: m.cause, Outcome: m.outcome}
	r.Header = record.Header{
		V: m.version, TS: time.Unix(0, o.writtenAt).UTC(), Msg: m.msg, BootID: o.bootID.Value(), Revised: m.revised, File: m.file, Number: o.number,
	}
	r.UID = o.uid
	for range m.ends {
		r.Containers = append(r.Containers, record.Container{ExitCode: new(int32)})
	}
	return r
}
