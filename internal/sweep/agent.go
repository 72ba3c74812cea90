package sweep

import (
	"context"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// relistEvery is how long a pod that did not fit in memory can go unjudged.
const relistEvery = 5 * time.Minute

// NodeView is the agent's own Node.
type NodeView interface {
	Node() (node policy.Node, current bool)
	Changed() <-chan struct{}
}

// AgentRecorder also hears what only a watch can see, and of the agent's sweeps as a whole.
type AgentRecorder interface {
	Recorder
	// Ended is a terminated pod of a listed owner, due or not. It may be repeated.
	Ended(record.Record)
	// Removed is such a pod that went with no delete of ours confirmed: surely by another, or perhaps by us.
	Removed(r record.Record, byAnother bool)
	SweepFinished(Summary)
}

// Agent sweeps one node for as long as it runs. It acts on the current state, never on having seen
// a transition: it dies with its node, and usually starts after Ready is already true.
type Agent struct {
	*engine
	name     string
	view     NodeView
	recorder AgentRecorder

	reconfigured, relist, active, ping chan struct{}

	// Guarded by the engine's lock.
	current  bool // the watch on the pods is open
	listing  bool // a list was asked for, or is under way
	listedAt time.Time
}

// NewAgent returns an agent for the named node. Run must be called, once.
func NewAgent(name string, view NodeView, server Server, recorder AgentRecorder, s Settings) *Agent {
	a := &Agent{
		name: name, view: view, recorder: recorder, ping: make(chan struct{}),
		reconfigured: make(chan struct{}, 1), relist: make(chan struct{}, 1), active: make(chan struct{}, 1),
	}
	a.engine = newEngine(server, recorder, a, s)
	return a
}

// Run sweeps until ctx ends, and then until the deletes in flight are logged.
func (a *Agent) Run(ctx context.Context) {
	a.hire(ctx)
	review := time.NewTicker(maxWait / 2)
	defer review.Stop()
	var tick <-chan time.Time // nil at rest
	for probed := time.Now(); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-a.ping:
		case <-a.reconfigured:
			a.hire(ctx)
		case <-a.view.Changed():
			a.locked(a.queueAll)
		case <-review.C:
			a.locked(a.review)
		case <-a.active:
			if tick == nil {
				tick = time.After(quietTime / 4)
			}
		case <-tick:
			tick = nil
			a.finish(false)
			a.locked(func() {
				if time.Since(probed) >= probeEvery {
					probed = time.Now()
					a.gate.probe()
				}
				if !a.tally.started.IsZero() || len(a.gate.parked) > 0 {
					signal(a.active)
				}
			})
		}
	}
	a.stop()
	a.finish(true)
}

// review judges every pod again, and gives those that did not fit another chance.
func (a *Agent) review() {
	a.queueAll()
	if a.pods.incomplete() && time.Since(a.listedAt) >= relistEvery {
		a.askForList()
	}
}

func (a *Agent) finish(stopping bool) {
	var s Summary
	a.locked(func() {
		if stopping || a.tally.over(a.busy > a.gate.slow) {
			s = Summary{
				Swept: a.tally.swept, Outcomes: a.tally.outcomes, Duration: a.tally.ended.Sub(a.tally.started),
				Failed: a.pods.total(failing), Waiting: a.pods.total(waiting),
			}
			a.tally = tally{}
		}
	})
	if s.Swept > 0 {
		a.recorder.SweepFinished(s)
	}
}

// SetSettings applies to the very next verdict, even in the middle of a sweep.
func (a *Agent) SetSettings(s Settings) {
	a.locked(func() {
		a.settings = s
		a.queueAll()
		a.askForList() // The pods that the old policy kept are not held.
	})
	signal(a.reconfigured)
}

// Waiting counts the pods whose verdict is wait.
func (a *Agent) Waiting() (n int) {
	a.locked(func() { n = a.pods.total(waiting) })
	return n
}

// Spared counts the pods that a dry run would sweep.
func (a *Agent) Spared() (n int) {
	a.locked(func() { n = a.pods.total(spared) })
	return n
}

// Connected is true while the watches on the Node and on its pods are both open.
func (a *Agent) Connected() bool {
	_, known := a.node(context.Background(), a.name)
	return known
}

// Alive is true if the loop answers before ctx ends. The API server has no part in that.
func (a *Agent) Alive(ctx context.Context) bool {
	select {
	case a.ping <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (a *Agent) node(context.Context, string) (node policy.Node, known bool) {
	a.locked(func() { known = a.current })
	node, current := a.view.Node()
	return node, known && current
}

// holds lets go of a pod that is kept whatever its node does. The node decides only whether it counts as unmarked.
func (a *Agent) holds(pod *policy.Pod, v policy.Verdict) bool {
	if v.Cause != policy.Other && v.Cause != policy.Unmarked {
		return v.Action != policy.Keep
	}
	now := a.server.Now()
	rebooted := &policy.Node{Ready: true, ReadySince: v.FinishedAt}
	return policy.Decide(pod, nil, a.settings.Policy, now).Action != policy.Keep ||
		policy.Decide(pod, rebooted, a.settings.Policy, now).Action != policy.Keep
}

// unrecorded leaves it to the recorder to say why, through the readiness probe.
func (*Agent) unrecorded(error) {}

// failed never gives up.
func (a *Agent) failed(_ context.Context, p *entry, pod *policy.Pod, err *kube.Error, attempt int) next {
	a.witnessing(func(w *witnessing) { w.answered(p, pod, err) })
	if attempt == 1 || err.Failure == kube.Gone || err.Failure == kube.Conflict || err.Failure == kube.Refused {
		return backOff
	}
	return park
}

func (a *Agent) worked() {
	if !a.tally.started.IsZero() {
		signal(a.active)
	}
	room := a.pods.crowdedOut[due] > 0 && a.pods.bytes < budget || a.pods.bytes < budget/4
	if a.pods.incomplete() && a.pods.held[due] == 0 && room && !a.listing {
		a.askForList()
	}
}

func (a *Agent) askForList() {
	a.listing = true
	signal(a.relist)
}

func (a *Agent) queueAll() {
	for _, p := range a.pods.byUID {
		a.enqueue(p)
	}
}

// enqueue leaves a pod to the next review if the queue is full of pods that have gone, as when the log blocks every worker.
func (a *Agent) enqueue(p *entry) {
	if p.pod != nil && a.queue.Len() < len(a.pods.byUID)+maxFollowed {
		a.queue.Add(p)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
