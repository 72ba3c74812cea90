package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// This file has short words for notes, and for what the judge makes of them. Times are small Unix seconds.

type story = []*notes.Note

type (
	nodeShape = func(*nodewatch.NodeState)
	podShape  = func(*nodewatch.State)
)

// nodeA is in the boot a, which began at 100. Unless a shape says otherwise, it has been Ready since 110.
func nodeA(at int64, shapes ...nodeShape) story { return node("a", 100, at, shapes) }

// nodeB is in the boot b, which began at 3000.
func nodeB(at int64, shapes ...nodeShape) story { return node("b", 3000, at, shapes) }

func node(bootID string, bootedAt, at int64, shapes []nodeShape) story {
	state := &nodewatch.NodeState{BootID: bootID, BootedAt: bootedAt, CreatedAt: 105, Ready: true, Since: bootedAt + 10}
	for _, shape := range shapes {
		shape(state)
	}
	return story{{Kind: notes.NodeIs, At: at, Node: state}}
}

func notReady(since int64) nodeShape {
	return func(n *nodewatch.NodeState) { n.Ready, n.Since = false, since }
}

func shuttingDown(since int64) nodeShape {
	return func(n *nodewatch.NodeState) { n.Ready, n.ShuttingDown, n.Since = false, true, since }
}

func cordoned(n *nodewatch.NodeState) { n.Cordoned = true }

func said(kind notes.Kind, at int64) story { return story{{Kind: kind, At: at}} }

func gone(at int64, name string) story { return story{{Kind: notes.PodGone, At: at, Gone: name}} }

// seen is a Deployment's pod. Unless a shape says otherwise, it has been running and Ready since 200.
func seen(at int64, name string, shapes ...podShape) story {
	state := &nodewatch.State{
		Identity:  nodewatch.Identity{Pod: name, UID: name, Workload: "Deployment/" + name, OwnerKind: "ReplicaSet"},
		CreatedAt: 200, AdmittedAt: 200, Phase: corev1.PodRunning, Ready: true, ReadySince: 200,
		Containers: []nodewatch.Container{{Name: "app", Now: &nodewatch.Run{Start: 200}}},
	}
	for _, shape := range shapes {
		shape(state)
	}
	return story{{Kind: notes.PodIs, At: at, Pod: state, Terms: notes.Terms{Candidate: !state.RunsOnce}}}
}

func app(change func(*nodewatch.Container)) podShape {
	return func(p *nodewatch.State) { change(&p.Containers[0]) }
}

func beside(c nodewatch.Container) podShape {
	return func(p *nodewatch.State) { p.Containers = append(p.Containers, c) }
}

func cameAt(at int64) podShape {
	return func(p *nodewatch.State) {
		p.CreatedAt, p.AdmittedAt, p.ReadySince = at, at, at
		p.Containers[0].Now.Start = at
	}
}

func exits(at int64, code int32) podShape {
	return func(p *nodewatch.State) {
		run := p.Containers[0].Now
		run.End, run.Code, run.Ended = at, code, true
		if code == 255 {
			run.Reason = "Unknown"
		}
		p.Ready, p.ReadySince = false, at
	}
}

func startsAgain(at int64) podShape {
	return func(p *nodewatch.State) {
		c := &p.Containers[0]
		c.Last, c.Now = c.Now, &nodewatch.Run{Start: at}
		c.Restarts++
		p.Ready, p.ReadySince = true, at
	}
}

func waits(p *nodewatch.State) {
	p.Phase, p.Ready = corev1.PodPending, false
	p.Containers[0].Now, p.Containers[0].Waiting = nil, "ContainerCreating"
}

func hasNoStatus(p *nodewatch.State) { p.Containers[0].Now, p.Ready = nil, false }
func isOver(p *nodewatch.State)      { p.Phase, p.Ready = corev1.PodFailed, false }
func ofAJob(p *nodewatch.State)      { p.RunsOnce, p.OwnerKind = true, "Job" }
func evicted(p *nodewatch.State)     { p.Mark = "EvictionByEvictionAPI" }
func theAgent(p *nodewatch.State)    { p.IsAgent, p.Critical, p.OwnerKind = true, true, "DaemonSet" }

func marked(at int64) podShape {
	return func(p *nodewatch.State) {
		isOver(p)
		p.Cause, p.Mark, p.MarkedAt = policy.Shutdown, "TerminationByKubelet", at
	}
}

func refused(at int64, reason string) podShape {
	return func(p *nodewatch.State) {
		hasNoStatus(p)
		isOver(p)
		p.RefusedAt, p.Reason = at, reason
	}
}

func deleted(at, grace int64) podShape {
	return func(p *nodewatch.State) { p.Deleting, p.DeletedAt, p.DeletionGrace = true, at, grace }
}

// judged has a line for each reboot, end, span and doubt.
func judged(parts []story) (lines []string) {
	h := Judge(slices.Concat(parts...))
	for _, r := range h.Reboots {
		lines = append(lines, fmt.Sprintf("boot %s: %s, %s, down at %d, back at %d", r.BootID, r.Kind, cmp.Or(r.Gap, "complete"), second(r.DownAt), second(r.BackAt)))
	}
	names := map[record.ID]string{0: "node"}
	for _, n := range slices.Concat(parts...) {
		if n.Pod != nil {
			names[record.IDOf(n.Pod.UID)] = n.Pod.Pod
		}
	}
	for _, e := range h.Ends {
		lines = append(lines, describe(&e))
	}
	for _, s := range h.Spans {
		what := map[string]string{record.PodWasReady: "ready", record.NotWatched: "doubt"}[s.Msg]
		lines = append(lines, fmt.Sprintf("%s %s: %d to %d", what, names[s.Pod], second(s.From), second(s.To)))
	}
	return lines
}

func second(t time.Time) int64 { return max(0, t.Unix()) }

func describe(e *End) string {
	words := []string{string(e.Outcome), string(e.Seen)}
	for _, word := range []struct {
		text  string
		holds bool
	}{
		{"drained", e.Drained}, {"earlier", e.Earlier}, {"settled", e.Settled},
		{fmt.Sprintf("after %d s", e.stopSeconds), e.timed}, {"limit " + string(e.Limit), e.Limit != ""},
	} {
		if word.holds {
			words = append(words, word.text)
		}
	}
	return "end " + e.Note.Pod.Pod + ": " + strings.Join(words, ", ")
}
