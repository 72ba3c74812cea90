package follow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
)

// briefGap in the watch, as when it is renewed, hides nothing that matters.
const briefGap = 2 * time.Second

// Workload is how one of the node's took the reboot.
type Workload struct {
	Namespace     string     `json:"namespace"`
	Workload      string     `json:"workload"`
	ReadyBefore   int        `json:"readyBefore"`
	FewestReady   int        `json:"fewestReady"`
	OutageSeconds float64    `json:"outageSeconds"` // with no Ready pod
	Back          *time.Time `json:"back"`          // nil if it is not, or was never short
	// Uncertain marks times that span an API outage.
	Uncertain bool `json:"uncertain"`
	// Short is true if it still has fewer Ready pods than it had, and wants.
	Short bool `json:"short"`
}

// tracked is a workload and its pods, on any node.
type tracked struct {
	Workload
	owner                    record.Identity
	pods                     map[string]*workload.Pod
	ready, wants, lastAnswer int
	since                    time.Time // when ready was last counted
}

func (t *tracked) all() []*workload.Pod { return slices.Collect(maps.Values(t.pods)) }

// watcher holds the Node, and only the pods of the workloads that were on it.
type watcher struct {
	bootID  string // before
	now     func() time.Time
	changed chan struct{}

	mu          sync.Mutex
	node        *corev1.Node
	nodeAwaited string
	workloads   map[workload.Key]*tracked
	of          map[string]*tracked // by pod UID
	// oldRuns are the containers that were on the node. After a crash they read as ready until the kubelet says otherwise.
	oldRuns     map[string]string
	listed      bool
	podsCurrent bool
	cutAt       time.Time
	blind       time.Duration
}

// watch returns once it has noted the state before the reboot.
func watch(ctx context.Context, r *kube.Reader, name string) (*watcher, error) {
	w := &watcher{
		now: r.Now, changed: make(chan struct{}, 1), nodeAwaited: name + " to boot",
		workloads: map[workload.Key]*tracked{}, of: map[string]*tracked{}, oldRuns: map[string]string{},
	}
	if _, err := r.EachNode(ctx, name, func(n *corev1.Node) { w.node, w.bootID = n, n.Status.NodeInfo.BootID }); err != nil {
		return nil, err
	} else if w.node == nil {
		return nil, fmt.Errorf("%q: %w", name, kube.ErrNoSuchNode)
	} else if w.bootID == "" {
		return nil, fmt.Errorf("%s reports no boot ID, so a reboot of it cannot be told", name)
	}
	_, err := r.EachWholePod(ctx, kube.PodQuery{Node: name}, func(in *corev1.Pod) {
		if p := workload.NewPod(in); p != nil {
			if key, kept := workload.KeyOf(p.Identity); kept {
				w.oldRuns[p.UID] = p.Runs
				w.workloads[key] = &tracked{Workload: Workload{Namespace: key.Namespace, Workload: key.Workload}, owner: p.Identity, pods: map[string]*workload.Pod{}, lastAnswer: workload.Unknown}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	first := make(chan error, 1)
	noteFirst := func(_ string, err error) {
		select {
		case first <- err:
		default:
		}
	}
	ignore := func(string, error) {}
	go kube.Watch[*corev1.Node, *corev1.Node]{Query: kube.NodeQuery(name), Shrink: kube.Whole[*corev1.Node], Store: nodeView{w}, Report: ignore}.Run(ctx, r)
	go kube.Watch[*corev1.Pod, sighting]{Query: kube.Query{Resource: "pods"}, Shrink: w.shrink, Store: w, Report: noteFirst}.Run(ctx, r)
	select {
	case err := <-first:
		return w, err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w, still waiting for the API server", context.Cause(ctx))
	}
}

func (w *watcher) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// count brings a workload's figures up to now.
func (w *watcher) count(t *tracked) {
	was, booted := t.ready, w.node.Status.NodeInfo.BootID != w.bootID
	if was == 0 && t.wants > 0 && !t.since.IsZero() {
		t.OutageSeconds += time.Since(t.since).Seconds()
	}
	t.ready, t.since = 0, time.Now()
	for _, p := range t.pods {
		if p.Ready && (!booted || p.Runs == "" || p.Runs != w.oldRuns[p.UID]) {
			t.ready++
		}
	}
	if !w.listed {
		t.ReadyBefore, t.FewestReady, t.wants = t.ready, t.ready, t.ready
	}
	if t.FewestReady = min(t.FewestReady, t.ready); t.ready > was && was < t.ReadyBefore && w.listed {
		t.Back = new(w.now().UTC().Truncate(time.Second))
	}
}

// put takes nil for a pod that no longer counts.
func (w *watcher) put(uid string, p *workload.Pod) *tracked {
	t := w.of[uid]
	if t != nil {
		delete(t.pods, uid)
		delete(w.of, uid)
	}
	if p != nil {
		if key, _ := workload.KeyOf(p.Identity); w.workloads[key] != nil {
			t = w.workloads[key]
			t.pods[uid], w.of[uid] = p, t
		}
	}
	return t
}

// sighting is one version of a pod. Its pod is nil if it does not count, or is of no workload that was on the node.
type sighting struct {
	uid string
	pod *workload.Pod
}

func (w *watcher) shrink(in *corev1.Pod) sighting {
	s := sighting{uid: string(in.UID)}
	if p := workload.NewPod(in); p != nil {
		if key, _ := workload.KeyOf(p.Identity); w.workloads[key] != nil { // Its keys never change.
			s.pod = p
		}
	}
	return s
}

func (w *watcher) Replace(all []sighting) {
	w.change(func() {
		for uid := range w.of {
			w.put(uid, nil)
		}
		for _, s := range all {
			w.put(s.uid, s.pod)
		}
		w.countAll()
		w.listed = true
	})
}

func (w *watcher) countAll() {
	for _, t := range w.workloads {
		w.count(t)
	}
}

func (w *watcher) Put(s sighting)    { w.set(s.uid, s.pod) }
func (w *watcher) Remove(s sighting) { w.set(s.uid, nil) }

func (w *watcher) set(uid string, p *workload.Pod) {
	w.change(func() {
		if t := w.put(uid, p); t != nil {
			w.count(t)
		}
	})
}

func (w *watcher) SetCurrent(current bool) {
	w.change(func() {
		if w.podsCurrent && !current {
			w.cutAt = time.Now()
		} else if gap := time.Since(w.cutAt); current && !w.podsCurrent && !w.cutAt.IsZero() && gap > briefGap {
			w.blind += gap
			for _, t := range w.workloads {
				t.Uncertain = t.Uncertain || t.Back == nil || t.Back.After(w.now().Add(-gap)) || t.ready < t.wants
			}
		}
		w.podsCurrent = current
	})
}

func (w *watcher) sorted() (all []*tracked) {
	for _, key := range slices.SortedFunc(maps.Keys(w.workloads), workload.Key.Compare) {
		all = append(all, w.workloads[key])
	}
	return all
}

func (w *watcher) results() []Workload {
	all := []Workload{}
	for _, t := range w.sorted() {
		w.count(t)
		result := t.Workload
		result.OutageSeconds = time.Duration(t.OutageSeconds * float64(time.Second)).Round(100 * time.Millisecond).Seconds()
		if result.Short = t.ready < t.wants; result.Short || t.wants == 0 {
			result.Back = nil
		}
		all = append(all, result)
	}
	return all
}

type nodeView struct{ w *watcher }

func (v nodeView) Replace(all []*corev1.Node) {
	for _, n := range all {
		v.Put(n)
	}
}

func (nodeView) Remove(*corev1.Node) {}
func (nodeView) SetCurrent(bool)     {}

func (v nodeView) Put(n *corev1.Node) {
	v.w.change(func() {
		if v.w.node = n; v.w.listed {
			v.w.countAll()
		}
	})
}
