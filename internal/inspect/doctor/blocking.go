package doctor

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// replaceTime is more than a controller takes to replace a pod that has died, if nothing stops it.
const replaceTime = 30 * time.Second

// deadWeight is a workload's pods that exist and have not ended, and its dead ones that only their age keeps.
type deadWeight struct {
	alive    int
	dead     []string
	lastEnd  time.Time
	lastDue  time.Time
	concerns bool // One of the dead is on a node that was asked about.
}

// blockingLeftovers finds the workloads that cannot make their pods. A workload whose pods exist and are not Ready has some other trouble.
func blockingLeftovers(s *State, o Options) (findings []Finding) {
	for w, pods := range s.deadWeights(o) {
		isShort := w.selector != nil && w.DeletionTimestamp == nil && pods.alive < w.replicas
		blamesTheirCount := strings.Contains(w.failure, "count/pods")
		isSilentlyStuck := w.failure == "" && o.Now.Sub(pods.lastEnd) > replaceTime
		isHeldByThem := blamesTheirCount || isSilentlyStuck
		if isShort && pods.concerns && isHeldByThem {
			findings = append(findings, blocked(w, pods, o))
		}
	}
	return findings
}

func (s *State) deadWeights(o Options) map[*object]*deadWeight {
	owners := s.owners()
	withNoAge := s.policy.WithMinAge(0)
	all := map[*object]*deadWeight{}
	for _, p := range s.pods {
		w := owners.ownerOf(p).workload
		if w == nil {
			continue
		}
		if all[w] == nil {
			all[w] = &deadWeight{}
		}
		if !p.Terminated() {
			all[w].alive++
			continue
		}
		verdict := s.verdict(p, o)
		wouldGo := s.verdictUnder(withNoAge, p, o).Action == policy.Delete
		if verdict.Reason == policy.TooYoung && wouldGo {
			all[w].add(p, verdict, o)
		}
	}
	return all
}

func (d *deadWeight) add(p *workload.Pod, verdict policy.Verdict, o Options) {
	d.dead = append(d.dead, p.Name)
	d.lastEnd = policy.Later(d.lastEnd, verdict.FinishedAt)
	d.lastDue = policy.Later(d.lastDue, verdict.DueAt)
	d.concerns = d.concerns || o.covers(p.Node)
}

func blocked(w *object, pods *deadWeight, o Options) Finding {
	why := fmt.Sprintf("It has %d of %s, while nodesweep keeps %s (%s) for up to %s more.", pods.alive, printable.Count(w.replicas, "pod"),
		printable.Count(len(pods.dead), "dead pod"), printable.Few(pods.dead), duration.HumanDuration(pods.lastDue.Sub(o.Now)))
	if w.failure != "" {
		why += fmt.Sprintf(" Its controller says %.300q.", w.failure)
	} else {
		why += " Its controller does not say why, but a dead pod stalls the rollout of a Recreate Deployment, and counts against a count/pods quota."
	}
	f := w.target().finding(o, why+" The command sweeps them now, which ends kubectl logs for them.")
	f.Command = o.sweepAtOnce(w.Namespace, metav1.FormatLabelSelector(w.selector))
	return f
}
