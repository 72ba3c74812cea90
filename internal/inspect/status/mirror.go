package status

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// mirror is a waiter's copy of some objects, each held as a T.
type mirror[T any] struct {
	w                *waiter
	items            map[types.UID]T
	current, everHad bool
}

// mirrored is one of them.
type mirrored[T any] struct {
	uid   types.UID
	value T
}

type object interface {
	metav1.Object
	runtime.Object
}

func follow[O object, T any](ctx context.Context, w *waiter, r *kube.Reader, q kube.Query, shrink func(O) T) *mirror[T] {
	m := &mirror[T]{w: w}
	report := func(resource string, err error) {
		w.change(func() {
			delete(w.troubles, resource)
			if err != nil {
				w.troubles[resource] = err
			}
		})
	}
	withUID := func(o O) mirrored[T] { return mirrored[T]{o.GetUID(), shrink(o)} }
	go kube.Watch[O, mirrored[T]]{Query: q, Shrink: withUID, Store: m, Report: report}.Run(ctx, r)
	return m
}

func (w *waiter) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (m *mirror[T]) all() []T { return slices.Collect(maps.Values(m.items)) }

func (m *mirror[T]) Replace(all []mirrored[T]) {
	m.w.change(func() {
		m.items = map[types.UID]T{}
		for _, o := range all {
			m.items[o.uid] = o.value
			m.everHad = true
		}
	})
}

func (m *mirror[T]) Put(o mirrored[T])       { m.w.change(func() { m.items[o.uid] = o.value }) }
func (m *mirror[T]) Remove(o mirrored[T])    { m.w.change(func() { delete(m.items, o.uid) }) }
func (m *mirror[T]) SetCurrent(current bool) { m.w.change(func() { m.current = current }) }
