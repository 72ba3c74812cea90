package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/judge"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Pods are those that have been read. Of each, they hold what the rule reads and what a plan shows.
type Pods struct {
	records notes.Config
	all     []*pod
	index   map[podKey]int
}

type pod struct {
	policy.Pod
	workload string
	// outcome is empty for a pod that has not terminated.
	outcome record.Outcome
	exits   []exit
}

// exit has the code ? for a container with no reported end.
type exit struct{ container, code string }

type podKey struct{ namespace, name, uid string }

// NewPods takes the config that says which exits are clean.
func NewPods(records notes.Config) *Pods { return &Pods{records: records, index: map[podKey]int{}} }

// Add counts a pod once where files were joined. Its later state wins.
func (s *Pods) Add(in *corev1.Pod) {
	p := s.shrink(nodewatch.NewPod(in))
	key := podKey{p.Namespace, p.Name, p.UID}
	if i, seen := s.index[key]; seen {
		s.all[i] = p
		return
	}
	s.index[key] = len(s.all)
	s.all = append(s.all, p)
}

// Len is how many there are.
func (s *Pods) Len() int { return len(s.all) }

func (s *Pods) shrink(in *nodewatch.Pod) *pod {
	p := &pod{Pod: in.Pod, workload: in.State.Workload}
	if in.Terminated() {
		p.outcome = judge.Alone(s.records.NoteOf(in)).Outcome
	}
	for _, c := range in.State.Containers {
		e := exit{container: c.Name, code: "?"}
		if c.Now.HasEnd() {
			e.code = fmt.Sprint(c.Now.Code)
		}
		p.exits = append(p.exits, e)
	}
	return p
}
