package kube

// Both is a view that hands everything to two others, the first one first.
func Both[T any](first, second View[T]) View[T] { return both[T]{first, second} }

type both[T any] struct{ first, second View[T] }

func (b both[T]) Replace(list func(each func(T)) error) error {
	return b.second.Replace(func(second func(T)) error {
		return b.first.Replace(func(first func(T)) error {
			return list(func(object T) { first(object); second(object) })
		})
	})
}

func (b both[T]) Put(object T)            { b.first.Put(object); b.second.Put(object) }
func (b both[T]) Remove(object T)         { b.first.Remove(object); b.second.Remove(object) }
func (b both[T]) SetCurrent(current bool) { b.first.SetCurrent(current); b.second.SetCurrent(current) }
