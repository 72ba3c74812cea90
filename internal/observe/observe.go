// Package observe turns what the watches bring into facts. It holds no client, and nothing in it bears on a delete.
package observe

import (
	"context"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// aliveEvery bounds the writes of a node at rest, which may run on an SD card.
const aliveEvery = time.Minute

// Outlet takes what is observed, from several goroutines.
type Outlet interface {
	Fact(record.Line)
	NodeMissing()
	NodePaused(bool)
	RemovedByAnother(record.Record)
	// Unclean is a pod to count. With mayRepeat, an earlier agent of this boot may have done so.
	Unclean(r record.Record, byReboot, mayRepeat bool)
	LastReboot(kind reboot.Kind, at time.Time)
}

// Journal is the part of one that lasts from one agent to the next.
type Journal interface {
	Recall(each func(record.Line)) (alive record.Line, err error)
	SaveAlive(context.Context, record.Line) error
}

// Logs keeps a pod's log readable after its files have gone.
type Logs interface {
	Hold(record.Running)
	Release(uid string)
}

// Settings are what an operator chooses.
type Settings struct {
	Policy  policy.Policy
	Records record.Options
}

// Options are an Observer's surroundings.
type Options struct {
	Node string
	// State is the Node as the rule sees it, which has each change before the Observer does.
	State func() (policy.Node, bool)
	// Now is the server's clock, and Wall this machine's.
	Now, Wall func() time.Time
	// Uptime is false unless this machine is the node with that boot ID.
	Uptime  func(bootID string) (time.Duration, bool)
	Relist  func()
	Outlet  Outlet
	Journal Journal // nil for none
	Logs    Logs
}

// Observer is a view of one node's pods. Nodes returns its view of the Node, which must be read first.
type Observer struct {
	Options
	nodeRead chan struct{}
	changed  chan struct{} // The sign of life is out of date in a way that cannot wait.

	mu          sync.Mutex
	settings    Settings
	outbox      []func() // for when the lock is let go
	node        node
	boot        boot
	recalled    record.Line         // the sign of life that this agent found
	cutOffAt    time.Time           // when the watch on the pods closed, while it is
	listedEarly bool                // before there was a Node
	running     map[string]*running // nil until there is one
	ended       map[string]*ended
	held        int // bytes of pods in ended
	last        lastReboot
}

// New returns an Observer that has seen nothing.
func New(options Options, s Settings) *Observer {
	return &Observer{Options: options, settings: s, changed: make(chan struct{}, 1), nodeRead: make(chan struct{})}
}

// Recall reads what the journal has from earlier agents. It comes before either watch.
func (o *Observer) Recall() error {
	if o.Journal == nil {
		return nil
	}
	alive, err := o.Journal.Recall(func(l record.Line) { o.update(func() { o.last.add(l) }) })
	o.update(func() { o.recalled = alive })
	return err
}

// NodeWasRead is closed once the Node has been looked for, found or not.
func (o *Observer) NodeWasRead() <-chan struct{} { return o.nodeRead }

// SetSettings applies to what is seen from now on.
func (o *Observer) SetSettings(s Settings) { o.update(func() { o.settings = s }) }

// update holds the lock only to change the state, and never while an outlet waits.
func (o *Observer) update(change func()) {
	o.mu.Lock()
	change()
	outbox := o.outbox
	o.outbox = nil
	o.mu.Unlock()
	for _, send := range outbox {
		send()
	}
}

func (o *Observer) later(send func()) { o.outbox = append(o.outbox, send) }

func (o *Observer) line(msg string, c record.Change) record.Line {
	return record.Line{TS: o.Now().UTC().Truncate(time.Millisecond), Msg: msg, Record: record.Record{Node: o.Node, BootID: o.boot.id}, Change: c}
}

func (o *Observer) emit(l record.Line) {
	o.later(func() { o.Outlet.Fact(l) })
	if o.last.add(l) {
		o.reportSoon()
	}
}

// Run keeps the sign of life until ctx ends. Its last one says that the agent was told to stop.
func (o *Observer) Run(ctx context.Context) {
	for stopped := o.Journal == nil; !stopped; {
		select {
		case <-ctx.Done():
		case <-o.changed:
		case <-time.After(aliveEvery):
		}
		stopped = ctx.Err() != nil
		var alive record.Line
		o.update(func() { alive = o.alive(stopped) })
		if alive.BootID != "" {
			_ = o.Journal.SaveAlive(context.WithoutCancel(ctx), alive) // The journal reports its own trouble.
		}
	}
}

func (o *Observer) saveSoon() {
	select {
	case o.changed <- struct{}{}:
	default:
	}
}
