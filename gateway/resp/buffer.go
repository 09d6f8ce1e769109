// Package resp frames the Valkey protocol without decoding more than it must.
// Its readers take input in pieces of any size, do work in proportion to the
// bytes received, and allocate little on the word of a declared length.
package resp

import (
	"bytes"
	"io"

	pool "github.com/libp2p/go-buffer-pool"
)

// LargeBytes is the length above which a command, a reply or a push is kept by whoever is given
// it, instead of being copied. So such bytes must never be changed or reused.
const LargeBytes = 64 << 10

const (
	firstBuffer = 1 << 10
	// mostRead bounds one read, and so the time that it takes.
	mostRead = 256 << 10
	// A buffer grows at once to the declared size of a frame, but to at most mostGrowth times what has arrived.
	mostGrowth = 8
	// After smallReads that would have fitted in a quarter of it, the next buffer is half the size.
	smallReads = 16
)

// buffer holds the bytes that were read and not yet consumed. Up to LargeBytes its memory is pooled.
type buffer struct {
	data []byte // len is the end of the input; cap is the room
	head int
	// need is the least size of the frame under way, or 0.
	need int
	// usual is the size that recent reads called for, and small counts those since one needed much of it.
	usual, small int
}

func (b *buffer) unread() []byte { return b.data[b.head:] }

// Buffered returns the number of bytes that were read and not yet returned.
func (b *buffer) Buffered() int { return len(b.data) - b.head }

// Held returns the memory that the buffer takes.
func (b *buffer) Held() int { return cap(b.data) }

// Fill reads from src once. It invalidates everything returned earlier.
func (b *buffer) Fill(src io.Reader) (int, error) {
	b.MakeRoom()
	room := b.data[len(b.data):min(cap(b.data), len(b.data)+mostRead)]
	n, err := src.Read(room)
	b.data = b.data[:len(b.data)+n]
	switch {
	case n == len(room):
		b.usual, b.small = min(2*cap(b.data), LargeBytes), 0
	case n > b.usual/4:
		b.small = 0
	case b.small < smallReads:
		b.small++
	default:
		b.usual, b.small = b.usual/2, 0
	}
	if n > 0 {
		return n, nil // a reader repeats its error
	}
	return 0, err
}

// Release gives up the buffer, or all of it that the unread input does not need. It
// invalidates everything returned earlier.
func (b *buffer) Release() {
	if b.Buffered() == 0 {
		b.replace(nil)
	} else if b.head > b.Buffered() && cap(b.data) > LargeBytes {
		b.MakeRoom()
	}
}

// GrowsSlowly reports whether MakeRoom would take long enough to hold others up.
func (b *buffer) GrowsSlowly() bool { return b.Buffered() >= mostRead && b.mustMove() }

// mustMove reports whether a large buffer is full, or mostly consumed. It is never
// compacted, since that could overwrite a large frame.
func (b *buffer) mustMove() bool { return len(b.data) == cap(b.data) || b.head > b.Buffered() }

// MakeRoom sizes the buffer for the next Fill, which otherwise does so itself. It
// invalidates everything returned earlier.
func (b *buffer) MakeRoom() {
	size, unread := cap(b.data), b.Buffered()
	switch {
	case size > LargeBytes && !b.mustMove():
		return
	case size > LargeBytes && b.head > 0:
		size = max(2*unread, b.usual)
	case unread == size && size > 0:
		size = max(2*size, min(b.need+firstBuffer, mostGrowth*size))
	case size >= max(b.usual, firstBuffer):
		b.data, b.head = b.data[:copy(b.data, b.unread())], 0
		return
	default:
		size = b.usual
	}
	size = max(size, firstBuffer)
	if size > LargeBytes {
		b.replace(make([]byte, 0, size))
	} else {
		b.replace(pool.Get(size)[:0])
	}
}

// replace moves the unread input to another buffer.
func (b *buffer) replace(next []byte) {
	old := b.data
	b.data, b.head = append(next, b.unread()...), 0
	if cap(old) <= LargeBytes {
		pool.Put(old)
	}
}

// take consumes a frame of n bytes. A large one is kept by others, so it is copied
// if it would keep much more memory alive than they account for.
func (b *buffer) take(n int) []byte {
	frame := b.data[b.head : b.head+n : b.head+n]
	b.head, b.need = b.head+n, 0
	if n > LargeBytes && n < cap(b.data)/2 {
		return bytes.Clone(frame)
	}
	return frame
}
