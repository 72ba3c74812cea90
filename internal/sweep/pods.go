package sweep

import (
	"sync"
	"sync/atomic"

	"k8s.io/client-go/util/workqueue"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Pods is a view of one node's ended pods, fed by kube.Client.WatchPods. It queues the UID of each
// pod that needs a new verdict. A name would not do: a StatefulSet reuses it.
type Pods struct {
	queue   workqueue.TypedDelayingInterface[string]
	current atomic.Bool
	changed chan struct{} // signals a change of current

	mu    sync.Mutex
	byUID map[string]*policy.Pod
}

func newPods() *Pods {
	return &Pods{
		queue:   workqueue.NewTypedDelayingQueue[string](),
		changed: make(chan struct{}, 1),
		byUID:   map[string]*policy.Pod{},
	}
}

// Replace takes a fresh list.
func (p *Pods) Replace(pods []*policy.Pod) {
	fresh := make(map[string]*policy.Pod, len(pods))
	for _, pod := range pods {
		fresh[pod.UID] = pod
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for uid := range p.byUID {
		if fresh[uid] == nil {
			p.queue.Add(uid)
		}
	}
	p.byUID = fresh
}

// Put takes a pod that ended or changed.
func (p *Pods) Put(pod *policy.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byUID[pod.UID] = pod
	p.queue.Add(pod.UID)
}

// Remove takes a pod that is gone.
func (p *Pods) Remove(pod *policy.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byUID, pod.UID)
	p.queue.Add(pod.UID)
}

// SetCurrent says whether the watch is open.
func (p *Pods) SetCurrent(current bool) {
	p.current.Store(current)
	signal(p.changed)
}

// Current is true while the watch is open.
func (p *Pods) Current() bool { return p.current.Load() }

func (p *Pods) get(uid string) *policy.Pod {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byUID[uid]
}

func (p *Pods) queueAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for uid := range p.byUID {
		p.queue.Add(uid)
	}
}

// feed offers the queue as a channel, until done is closed and the queue shut down.
func (p *Pods) feed(uids chan<- string, done <-chan struct{}) {
	for {
		uid, shutDown := p.queue.Get()
		if shutDown {
			return
		}
		p.queue.Done(uid)
		select {
		case uids <- uid:
		case <-done:
			return
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
