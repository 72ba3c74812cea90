package status

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// mirror is a waiter's copy of some objects of type O, each held as a T.
type mirror[O metav1.Object, T any] struct {
	w                *waiter
	shrink           func(O) T
	items            map[types.UID]T
	current, everHad bool
}

func same[T any](object T) T { return object }

func follow[V any, O kube.Object[V], T any](ctx context.Context, w *waiter, r *kube.Reader, q kube.Query, shrink func(O) T) *mirror[O, T] {
	m := &mirror[O, T]{w: w, shrink: shrink}
	go kube.Watch[V, O](ctx, r, q, m, func(resource string, err error) {
		w.change(func() {
			delete(w.troubles, resource)
			if err != nil {
				w.troubles[resource] = err
			}
		})
	})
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

func (m *mirror[O, T]) all() []T { return slices.Collect(maps.Values(m.items)) }

func (m *mirror[O, T]) Replace(list func(each func(O)) error) error {
	items := map[types.UID]T{}
	err := list(func(o O) { items[o.GetUID()] = m.shrink(o) })
	if err == nil {
		m.w.change(func() { m.items, m.everHad = items, m.everHad || len(items) > 0 })
	}
	return err
}

func (m *mirror[O, T]) Put(o O)                 { m.w.change(func() { m.items[o.GetUID()] = m.shrink(o) }) }
func (m *mirror[O, T]) Remove(o O)              { m.w.change(func() { delete(m.items, o.GetUID()) }) }
func (m *mirror[O, T]) SetCurrent(current bool) { m.w.change(func() { m.current = current }) }
