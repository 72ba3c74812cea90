package record

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Delete is a short line on nodesweep's delete of one pod: SweptPod, NotDeleted or NoAnswer. It has no boot ID.
type Delete struct {
	Header
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	UID       string `json:"uid"`
	// Cause is the cause that the verdict went by.
	Cause policy.Cause `json:"cause,omitempty"`
	// RecordedAt, with NotDeleted, is the time of the DeletingPod line that it takes back.
	RecordedAt time.Time `json:"recordedAt,omitzero"`
}

// DeleteLine makes a Delete line about this pod.
func (r *Pod) DeleteLine(msg string, at time.Time) *Delete {
	return &Delete{Header: Header{V: r.V, TS: at, Msg: msg, Node: r.Node}, Namespace: r.Namespace, Pod: r.Pod, UID: r.UID, Cause: r.Cause}
}

// DeleteIn is what any line says of a delete, or nil. The record before a delete has no answer, until another line gives one.
func DeleteIn(l Line) *Delete {
	if d, isOne := l.(*Delete); isOne {
		return d
	}
	r, isPod := l.(*Pod)
	switch {
	case !isPod:
		return nil
	case r.Unconfirmed:
		return r.DeleteLine(NoAnswer, r.SweptAt)
	case !r.SweptAt.IsZero():
		return r.DeleteLine(SweptPod, r.SweptAt)
	case r.Msg == SweptPod:
		return r.DeleteLine(SweptPod, r.TS)
	case r.Msg == DeletingPod:
		return r.DeleteLine(NoAnswer, r.TS)
	}
	return nil
}

// HasDeletes is false of a line from a journal that did not tell a delete's record from any other.
func (h *Header) HasDeletes() bool { return h.V == 0 || h.V >= 4 }
