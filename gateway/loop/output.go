package loop

import (
	"errors"
	"os"

	pool "github.com/libp2p/go-buffer-pool"
	"golang.org/x/sys/unix"

	"example.com/leasehold/gateway/fifo"
	"example.com/leasehold/gateway/resp"
)

const (
	// MostAtOnce is about the most that is read from or written to one socket before others have their turn.
	MostAtOnce = 256 << 10
	// leastChunk is the smallest buffer for output.
	leastChunk = 512
)

// output is what waits to be written to a socket. It holds no buffer while nothing does.
type output struct {
	// earlier comes before last, to which output is added.
	earlier fifo.Queue[chunk]
	last    chunk
	bytes   int
	// usual is the size of the last chunk, at which the next one starts.
	usual int
}

type chunk struct {
	data    []byte
	written int
	// pooled is false for data that is written from where it lies.
	pooled bool
}

// Append adds to the output. It keeps b if that is longer than resp.LargeBytes.
func (s *Socket) Append(b []byte) {
	o := &s.output
	o.bytes += len(b)
	if len(b) > resp.LargeBytes {
		o.endChunk()
		o.earlier.Push(chunk{data: b})
		return
	}
	if len(b) > cap(o.last.data)-len(o.last.data) {
		o.grow(len(b))
	}
	o.last.data = append(o.last.data, b...)
}

func (o *output) grow(more int) {
	if len(o.last.data)+more > MostAtOnce {
		o.endChunk()
	}
	old, size := o.last.data, leastChunk
	if o.earlier.Len() == 0 { // A client that does not read must not hold many chunks that are mostly empty.
		size = max(size, o.usual)
	}
	o.last.data, o.last.pooled = append(pool.Get(max(len(old)+more, size))[:0], old...), true
	pool.Put(old)
}

func (o *output) endChunk() {
	if len(o.last.data) > 0 {
		o.earlier.Push(o.last)
		o.last = chunk{}
	}
}

func (o *output) first() *chunk {
	if o.earlier.Len() > 0 {
		return o.earlier.At(0)
	}
	return &o.last
}

// advance drops n bytes of the first chunk.
func (o *output) advance(n int) {
	c := o.first()
	c.written += n
	o.bytes -= n
	if c.written < len(c.data) {
		return
	}
	if c.pooled {
		o.usual = len(c.data)
		pool.Put(c.data)
	}
	if c == &o.last {
		o.last = chunk{}
	} else {
		o.earlier.Pop()
	}
}

// Unwritten returns the bytes of output that wait.
func (s *Socket) Unwritten() int {
	if s.secure != nil {
		return s.output.bytes + len(s.secure.sealed)
	}
	return s.output.bytes
}

// Writable reports whether Flush would write anything.
func (s *Socket) Writable() bool { return s.state.room && s.Unwritten() > 0 }

// Flush writes what the kernel takes, up to about MostAtOnce, and returns how many of the
// appended bytes have gone.
func (s *Socket) Flush() (flushed int, err error) {
	for err == nil && s.Writable() && flushed < MostAtOnce {
		var n int
		c := s.output.first()
		next := c.data[c.written:min(len(c.data), c.written+MostAtOnce)]
		if s.secure != nil {
			n, err = s.secure.write(next)
		} else {
			n, err = s.writeRaw(next)
		}
		if n > 0 {
			s.output.advance(n)
			flushed += n
		}
	}
	return flushed, err
}

func (s *Socket) writeRaw(b []byte) (int, error) {
	n, err := write(s.fd, b)
	s.state.room = n == len(b)
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		return 0, os.NewSyscallError("write", err)
	}
	return max(n, 0), nil
}
