package kube

import (
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Object is an API object that can be watched.
type Object interface {
	metav1.Object
	runtime.Object
}

// Signal holds one wake-up, however many changes there have been.
type Signal chan struct{}

// NewSignal returns a Signal that nobody has raised yet.
func NewSignal() Signal { return make(Signal, 1) }

// Send never waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Copy is a Reflector's store for a command that waits: the command looks at all of it whenever it has changed.
// A nil Copy is of nothing, and always current.
type Copy[T any] struct {
	changed Signal

	mu      sync.Mutex
	items   map[types.UID]T
	current bool
	trouble error
}

// Entry is one object in a Copy.
type Entry[T any] struct {
	uid   types.UID
	value T
}

// NewCopy keeps a copy of what the query picks, each object as a T, until ctx ends.
func NewCopy[O Object, T any](ctx context.Context, r *Reader, q Query, shrink func(O) T, changed Signal) *Copy[T] {
	c := &Copy[T]{changed: changed}
	toEntry := func(object O) Entry[T] { return Entry[T]{object.GetUID(), shrink(object)} }
	go Watch[O, Entry[T]]{Query: q, Shrink: toEntry, Store: c, Report: c.report}.Run(ctx, r)
	return c
}

// All returns the objects, in no order. They are current only while the watch is open.
func (c *Copy[T]) All() (all []T, current bool) {
	if c == nil {
		return nil, true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	all = make([]T, 0, len(c.items))
	for _, value := range c.items {
		all = append(all, value)
	}
	return all, c.current
}

// Current is true while the watch is open.
func (c *Copy[T]) Current() bool {
	if c == nil {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// Trouble is why the last attempt to read failed, or nil.
func (c *Copy[T]) Trouble() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.trouble
}

// TheServer is what a command waits for while a copy is not current. The trouble may be nil.
func TheServer(trouble error) string {
	if trouble == nil {
		return "the API server"
	}
	return fmt.Sprintf("the API server (%v)", trouble)
}

// Replace is for the Reflector.
func (c *Copy[T]) Replace(all []Entry[T]) {
	items := make(map[types.UID]T, len(all))
	for _, e := range all {
		items[e.uid] = e.value
	}
	c.change(func() { c.items = items })
}

// Put is for the Reflector.
func (c *Copy[T]) Put(e Entry[T]) { c.change(func() { c.items[e.uid] = e.value }) }

// Remove is for the Reflector.
func (c *Copy[T]) Remove(e Entry[T]) { c.change(func() { delete(c.items, e.uid) }) }

// SetCurrent is for the Reflector.
func (c *Copy[T]) SetCurrent(current bool) { c.change(func() { c.current = current }) }

func (c *Copy[T]) report(_ string, err error) { c.change(func() { c.trouble = err }) }

func (c *Copy[T]) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
	c.changed.Send()
}
