// Package record has the records: what the judge has said of each reboot, each pod's end and each span for
// which a pod was Ready. The log and the journal write them in one encoding, and history reads them back from either.
package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// Version is the journal's format. A field can be added within one; a reader ignores those that it does not know.
const Version = 4

// The messages.
const (
	PodEnded = "pod ended"
	// DeletingPod is a pod's record again, just before its delete.
	DeletingPod = "deleting pod"
	// These say what became of that. The log has a SweptPod with the pod's whole record.
	SweptPod   = "swept pod"
	NotDeleted = "pod not deleted"
	NoAnswer   = "delete got no answer"
	// DeleteFailed is only in the log. The commands tell an operator to search for it.
	DeleteFailed = "delete failed"

	NodeBooted     = "node booted"
	NodeReady      = "node is ready"
	NodeNotReady   = "node is not ready"
	NodeCordoned   = "node is cordoned"
	NodeUncordoned = "node is uncordoned"
	// NodeRanUnwatched follows a reboot whose gap is Missed.
	NodeRanUnwatched = "node ran unwatched"

	// Only the journal holds the rest.
	PodWasReady = "pod was ready"
	NotWatched  = "pods were not watched"
	// OpenSpansFollow comes before every span that is still open is written again. Any other has ended.
	OpenSpansFollow = "open spans follow"
	NodeAlive       = "node is alive"
)

// Line is a *Pod, a *Delete, a *Reboot, a *NodeChange, a *Span or a *Heartbeat. A line that says no more than its message is a *Header.
type Line interface{ Head() *Header }

// Header begins every line. Its time is by the server's clock, as every other is unless it says otherwise.
type Header struct {
	V      int       `json:"v,omitempty"` // in the journal only
	TS     time.Time `json:"ts,omitzero"`
	Msg    string    `json:"msg,omitempty"`
	Node   string    `json:"node"`
	BootID string    `json:"bootID"`
	// Revised is true if it replaces an earlier line, after late news.
	Revised bool `json:"revised,omitempty"`
	// The journal numbers the lines of each of its files, so that a loss shows.
	File   string `json:"in,omitempty"`
	Number int64  `json:"n,omitempty"`
}

// The journal's files.
const (
	RebootsFile = "reboots"
	OthersFile  = "other"
	FloodsFile  = "never-started"
	SpansFile   = "ready"
	NotesFile   = "notes"
)

// Head makes each record a Line.
func (h *Header) Head() *Header { return h }

// NodeChange is a change of the Node's Ready condition or of its cordon.
type NodeChange struct {
	Header
	// Since is when the node became Ready, or began to shut down.
	Since        time.Time `json:"since,omitzero"`
	ShuttingDown bool      `json:"shuttingDown,omitempty"`
	Cordoned     bool      `json:"cordoned,omitempty"`
	// Blip marks a change of Ready that has nothing to do with a reboot.
	Blip bool `json:"-"`
}

// Kind is how a node went down. Each but UnknownKind needs evidence.
type Kind string

// The kinds.
const (
	Graceful    Kind = "graceful"
	Crash       Kind = "crash"
	UnknownKind Kind = "unknown"
)

// Gap is why pods of a reboot may be missing. Its zero value means that none are.
type Gap string

// The gaps.
const (
	NoJournal Gap = "no-journal" // or the journal was begun after the reboot
	NoAgent   Gap = "no-agent"   // none was watching when the node went down
	Missed    Gap = "missed"     // the node went on after its agent's last note, so a pod or a boot was missed
	Dropped   Gap = "dropped"    // notes or records were lost
)

// Reboot is the reboot that led to its boot ID. Its times are zero where they are not known.
type Reboot struct {
	Header
	PreviousBootID string `json:"previousBootID,omitempty"`
	// FirstBoot is true if the Node was registered in this boot, which therefore follows no reboot.
	FirstBoot bool `json:"firstBoot,omitempty"`
	Kind      Kind `json:"kind,omitempty"`
	Gap       Gap  `json:"gap,omitempty"`
	// Began is the start of its drain, or else DownAt.
	Began  time.Time `json:"began,omitzero"`
	DownAt time.Time `json:"downAt,omitzero"`
	// DownAtUncertain says that DownAt is only the last sign of life, or the first of the shutdown.
	DownAtUncertain bool      `json:"downAtUncertain,omitempty"`
	BootedAt        time.Time `json:"bootedAt,omitzero"`
	BackAt          time.Time `json:"backAt,omitzero"`
	// Ended is how many pods it ended, of those that had started. With fewer records than that, some were lost.
	Ended int `json:"ended,omitempty"`
	// OfEarlierFormat is true of a reboot that no judge wrote: its record is of formats 1 to 3, or it has no record. Its pods may say more than it does.
	OfEarlierFormat bool `json:"-"`
}

// Span is a line with a Stretch: PodWasReady, under the boot ID in which it was, or NotWatched.
type Span struct {
	Header
	Stretch `json:"span"`
}

// IsOfSpans is true of the lines that only a journal holds, and that only downtime needs.
func IsOfSpans(l Line) bool {
	msg := l.Head().Msg
	return msg == PodWasReady || msg == NotWatched || msg == OpenSpansFollow
}

// Stretch is some time on one node. With no To, it has yet to end.
// For NotWatched it is a time in which a pod may have been Ready with no span to show it: of one workload, or with none, of any.
type Stretch struct {
	Namespace string    `json:"namespace,omitempty"`
	Workload  string    `json:"workload,omitempty"`
	Pod       ID        `json:"pod,omitempty"`
	From      time.Time `json:"from,omitzero"`
	To        time.Time `json:"to,omitzero"`
	// Name is short for the pod's. Created is when the pod was, and Started when its containers had. Format 3 has none of them.
	Name    ID        `json:"name,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Started time.Time `json:"started,omitzero"`
	// Critical is true of a pod that a shutdown stops last, at a time that nothing reports.
	Critical bool `json:"critical,omitempty"`
	// Removed is when the pod was over, if it was deleted from the cordoned node with no disruption mark and before any shutdown.
	Removed time.Time `json:"removed,omitzero"`
	// EndUnseen says that To is only when the pod was last seen Ready.
	EndUnseen bool `json:"endUnseen,omitempty"`
	// UntilDown says that the pod was still Ready at the last that was seen of its boot.
	UntilDown bool `json:"untilDown,omitempty"`
	// First marks the NotWatched of an agent that had no earlier notes.
	First bool `json:"first,omitempty"`
}

// HeartbeatEvery bounds the writes of a node at rest, which may run on an SD card.
const HeartbeatEvery = time.Minute

// Heartbeat is the one line that the journal overwrites. It dates a crash.
type Heartbeat struct {
	Header
	// Last has the number of each file's last line, as it should be.
	Last map[string]int64 `json:"last,omitempty"`
	// WatchedUntil is set if its agent was cut off, could not write, or was told to stop.
	WatchedUntil time.Time `json:"watchedUntil,omitzero"`
	// Open has the spans that were open at a heartbeat of format 3.
	Open []*Span `json:"-"`
}

// VouchesUntil is the end of the time for which the journal has every span. A change would have been written at once.
func (h *Heartbeat) VouchesUntil() time.Time {
	const lateness = 5 * time.Second
	return cmp.Or(h.WatchedUntil, h.TS.Add(HeartbeatEvery+lateness))
}

// ID is short for a pod's UID, and small enough to be exact as a JSON number.
type ID uint64

// IDOf names a pod.
func IDOf(uid string) ID {
	sum := sha256.Sum256([]byte(uid))
	return ID(binary.BigEndian.Uint64(sum[:]) >> 16)
}

// Time takes Unix seconds, or 0 for none. A time that JSON cannot hold, as from a damaged note, counts as none.
func Time(seconds int64) time.Time {
	const endOfYear9999 = 253402300799
	if seconds <= 0 || seconds > endOfYear9999 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}
