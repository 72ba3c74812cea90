package journal

import (
	"maps"

	"github.com/nodesweep/nodesweep/internal/record"
)

// index says which file has each pod: a segment, by its number, or one of these.
type index map[record.ID]int32

const (
	unwritten int32 = 0
	inFlood   int32 = -1
)

// key lets a pod be written again when more of its containers' ends are known.
func (x index) key(r *record.Record) record.ID {
	const idBits = 48
	id := r.ID()
	if r.Outcome != record.NeverStarted && (r.Outcome == record.Unknown || r.Ends() < len(r.Containers)) && !x.has(id) {
		id |= record.ID(r.Ends()+1) << idBits
	}
	return id
}

func (x index) has(id record.ID) bool {
	_, known := x[id]
	return known
}

// change is what one write did to the disk.
type change struct {
	written index
	oldest  int32 // if set, the segments before this are gone
	refold  bool  // the flood file has only the pods that written names
}

func (x index) update(c change) {
	if c.oldest > 0 || c.refold {
		maps.DeleteFunc(x, func(_ record.ID, place int32) bool {
			return place > 0 && place < c.oldest || place == inFlood && c.refold
		})
	}
	maps.Copy(x, c.written)
}
