// Package resp frames the Valkey protocol without decoding more than it must.
// Its readers take input in pieces of any size, do work in proportion to the
// bytes received, and never allocate on the word of a declared length.
package resp

import "io"

const (
	firstBuffer = 1 << 10
	// keptBuffer is the size to which a busy connection's buffer grows. One
	// that a large frame took further is dropped when it is empty.
	keptBuffer = 64 << 10
)

// buffer holds the bytes that were read and not yet consumed.
type buffer struct {
	data  []byte // len is the end of the input; cap is the room
	head  int
	busy  bool // the last read filled the room
	sized bool // for the next read
}

func (b *buffer) unread() []byte { return b.data[b.head:] }

// Buffered returns the number of bytes that were read and not yet returned.
func (b *buffer) Buffered() int { return len(b.data) - b.head }

// Held returns the memory that the buffer takes.
func (b *buffer) Held() int { return cap(b.data) }

// Fill reads from src once. It invalidates everything returned earlier.
func (b *buffer) Fill(src io.Reader) (int, error) {
	b.MakeRoom()
	room := b.data[len(b.data):cap(b.data)]
	n, err := src.Read(room)
	b.data = b.data[:len(b.data)+n]
	b.busy, b.sized = n == len(room), false
	if n > 0 {
		return n, nil // a reader repeats its error
	}
	return 0, err
}

// Shrink drops an empty buffer that is larger than size.
func (b *buffer) Shrink(size int) {
	if b.Buffered() == 0 && cap(b.data) > size {
		*b = buffer{}
	}
}

// MakeRoom sizes the buffer for the next Fill, which otherwise does so itself. It
// invalidates everything returned earlier.
func (b *buffer) MakeRoom() {
	if b.sized {
		return
	}
	b.sized = true
	unread, size := b.unread(), cap(b.data)
	switch {
	case size == 0:
		size = firstBuffer
	case len(unread) == size, b.busy && size < keptBuffer:
		size *= 2
	case size > keptBuffer && len(unread) < keptBuffer/2 && !b.busy:
		size = keptBuffer
	}
	if size != cap(b.data) {
		b.data = append(make([]byte, 0, size), unread...)
	} else if b.head > 0 {
		b.data = b.data[:copy(b.data, unread)]
	}
	b.head = 0
}
