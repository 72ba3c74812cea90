package journal

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// The flood file is folded when it passes firstFold, and then each time that it has doubled or is full.
	firstFold, floodSize = 16 << 10, 1 << 20
	// foldAbove like pods are a flood.
	foldAbove = 10
	// A folded pod's ID keeps it from being counted again after a restart. The newest maxFolded are
	// kept, which is more than the pod garbage collector lets a cluster hold.
	maxFolded = 32_000
)

// writeFlood appends the pods that never started, or folds the file with them and replaces it whole.
func (d *disk) writeFlood(dir *os.File, b *batch, c *change) error {
	path := filepath.Join(d.dir, floodName)
	info, err := os.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	size := len(b.flood)
	if err == nil {
		size += int(info.Size())
	}
	if size < min(max(firstFold, 2*d.folded), floodSize) {
		if err := appendLines(dir, floodName, b.flood); err != nil {
			return err
		}
	} else {
		old, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		text, has := fold(slices.Concat(old, []byte("\n"), b.flood))
		if err := replaceFile(dir, floodName, text); err != nil {
			return err
		}
		d.folded, c.refold = len(text), true
		for _, id := range has {
			c.written[id] = inFlood
		}
	}
	for _, id := range b.flooded {
		c.written[id] = inFlood
	}
	return nil
}

func replaceFile(dir *os.File, name string, text []byte) error {
	const next = "next.tmp"
	path := filepath.Join(dir.Name(), next)
	_ = os.Remove(path) // An agent that was killed may have left one.
	defer os.Remove(path)
	if err := appendLines(dir, next, text); err != nil {
		return err
	}
	return cmp.Or(os.Rename(path, filepath.Join(dir.Name(), name)), dir.Sync())
}

// likeness is what the pods of one flood have in common.
type likeness struct {
	node, bootID, namespace, workload, statusReason string
	seen                                            record.Seen
	cause                                           policy.Cause
}

// group is like pods, or a line that is kept as it is.
type group struct {
	first record.Line
	whole []byte // their lines, while they are few
	count int
	ids   []record.ID
	last  int // the number of its newest line
}

// fold returns the file with each flood as one line, and the pods that it still names. The oldest go if it is full.
func fold(file []byte) (text []byte, has []record.ID) {
	groups := gather(file)
	slices.SortFunc(groups, func(a, b *group) int { return b.last - a.last })
	var lines [][]byte
	size := 0
	for _, g := range groups {
		line, ids := g.whole, g.ids
		if g.count > foldAbove {
			ids = ids[max(0, len(ids)-max(0, maxFolded-len(has))):]
			g.first.Count, g.first.Folded = g.count, ids
			line = encode(g.first)
		}
		if size += len(line); size > floodSize*7/8 {
			break
		}
		lines, has = append(lines, line), append(has, ids...)
	}
	slices.Reverse(lines)
	return bytes.Join(lines, nil), has
}

// gather counts each pod once, though two agents wrote it.
func gather(file []byte) (groups []*group) {
	like, counted, number := map[likeness]*group{}, map[record.ID]bool{}, 0
	_ = record.Scan(bytes.NewReader(file), func(l record.Line, text []byte, err error) {
		if number++; errors.Is(err, record.ErrNewer) {
			groups = append(groups, &group{whole: append(bytes.Clone(text), '\n'), last: number})
		}
		ids := l.Folded
		if l.Count == 0 {
			ids = []record.ID{l.ID()}
		}
		if l.Pods() == 0 || l.Count == 0 && counted[ids[0]] {
			return
		}
		key := likeness{l.Node, l.BootID, l.Namespace, l.Workload, l.StatusReason, l.Seen, l.Cause}
		g := like[key]
		if g == nil {
			g = &group{first: l}
			like[key], groups = g, append(groups, g)
		}
		if g.count += l.Pods(); g.count <= foldAbove {
			g.whole = append(append(g.whole, text...), '\n')
		}
		g.ids, g.last, g.first.TS = append(g.ids, ids...), number, l.TS
		for _, id := range ids {
			counted[id] = true
		}
	})
	return groups
}
