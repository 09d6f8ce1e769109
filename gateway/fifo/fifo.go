// Package fifo is a queue that allocates only when it grows.
package fifo

// keptRoom is the most room that an empty queue holds on to.
const keptRoom = 4096

// Queue is a first-in, first-out queue. The zero value is empty and ready.
type Queue[T any] struct {
	ring       []T // its length is a power of two
	head, size int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.size }

// At returns the ith oldest item, valid until the queue next changes.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) { *q.Add() = item }

// Add adds a zero item at the back, and returns it as At does. That spares a large item a copy.
func (q *Queue[T]) Add() *T {
	if q.size == len(q.ring) {
		q.grow()
	}
	q.size++
	return q.At(q.size - 1)
}

func (q *Queue[T]) grow() {
	grown := make([]T, max(4, 2*q.size))
	n := copy(grown, q.ring[q.head:])
	copy(grown[n:], q.ring[:q.head])
	q.ring, q.head = grown, 0
}

// PushFront adds an item at the front.
func (q *Queue[T]) PushFront(item T) {
	q.Add() // This makes room.
	q.head = (q.head - 1) & (len(q.ring) - 1)
	*q.At(0) = item
}

// Pop removes the oldest item. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	item := q.ring[q.head]
	q.Drop()
	return item
}

// Drop is Pop for a caller that does not need the item.
func (q *Queue[T]) Drop() {
	var zero T
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.size--
	if q.size > 0 {
		return
	}
	q.head = 0 // The front of the ring is the part most likely to be in the processor's cache.
	if len(q.ring) > keptRoom {
		q.ring = nil
	}
}

// DeleteFunc removes the items for which del returns true, and keeps the order of the rest.
func (q *Queue[T]) DeleteFunc(del func(T) bool) {
	for range q.size {
		if item := q.Pop(); !del(item) {
			q.Push(item)
		}
	}
}
