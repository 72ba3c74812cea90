package follow

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/judge"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// notebook takes an agent's notes for each node, from follow's own watches. So the same judge makes the spans for both.
type notebook map[string]*notes.Taker

// see takes the pods of the workloads that are followed.
func (b notebook) see(now time.Time, nodes []*corev1.Node, pods []*workload.Pod) {
	onNode := map[string][]*nodewatch.Pod{}
	for _, p := range pods {
		onNode[p.Node] = append(onNode[p.Node], p.Pod)
	}
	for _, in := range nodes {
		if b[in.Name] == nil && len(onNode[in.Name]) == 0 {
			continue
		}
		if b[in.Name] == nil {
			b[in.Name] = notes.NewTaker(notes.Left{}, func() notes.Config { return notes.Config{NoText: true} }, now)
		}
		node := nodewatch.NewNode(in)
		node.State.BootID = oldBoot
		b[in.Name].List(nodewatch.Snapshot{Moment: nodewatch.Moment{Now: now, Skew: node.Behind}, Node: node, Pods: onNode[in.Name], Current: true})
	}
}

// The notes have these in place of boot IDs. When a boot ended shows only later, so it is not noted as it happens.
const oldBoot, newBoot = "old", "new"

// spans takes the node that reboots, its last sign of life if it has gone down, and by when it must have.
func (b notebook) spans(rebooted string, lastSign, goneBy time.Time) (spans []downtime.Span) {
	for name, taker := range b {
		all := taker.Notes()
		if name == rebooted && !lastSign.IsZero() {
			all = withBootEndingAt(all, lastSign.Unix())
		}
		for _, s := range judge.Judge(all).Spans {
			span := downtime.Span{Node: name, BootID: s.BootID, Stretch: s.Stretch, NotWatched: s.Msg == record.NotWatched}
			if s.EndUnseen {
				span.EndedBy = goneBy
			}
			spans = append(spans, span)
		}
	}
	return spans
}

// withBootEndingAt makes the notes those of an agent that died with its node, and of the next.
func withBootEndingAt(all []*notes.Note, lastSign int64) []*notes.Note {
	var before, after []*notes.Note
	for _, n := range all {
		switch {
		case n.At <= lastSign:
			before = append(before, n)
		case n.Kind != notes.NodeIs:
			after = append(after, n)
		}
	}
	between := []*notes.Note{
		{Kind: notes.Alive, At: lastSign},
		{Kind: notes.NodeIs, At: lastSign + 1, Node: &nodewatch.NodeState{BootID: newBoot}},
		{Kind: notes.Listed, At: lastSign + 1},
	}
	return slices.Concat(before, between, after)
}
