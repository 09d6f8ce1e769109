package session

import (
	"slices"
	"sync"

	pool "github.com/libp2p/go-buffer-pool"

	"example.com/leasehold/gateway/resp"
)

// requestBlock is the memory for a few consecutive requests of one client. A busy gateway has more requests under way
// than fit in the processor's cache, and reads them fastest when they are adjacent.
type requestBlock struct {
	// used counts the requests that have been given out, and open those that are not yet freed.
	used, open int
	// copied is how much of room holds copies of commands and keys.
	copied   int
	requests [8]Request
	room     [3 << 10]byte
}

var requestBlocks = sync.Pool{New: func() any { return new(requestBlock) }}

// newRequest returns a request that is zero but for its block.
func (s *Session) newRequest() *Request {
	if s.block == nil {
		s.block, _ = requestBlocks.Get().(*requestBlock)
	}
	b := s.block
	r := &b.requests[b.used]
	r.block, b.used, b.open = b, b.used+1, b.open+1
	if b.used == len(b.requests) {
		s.block = nil
	}
	return r
}

// freeRequest lets go of a request, and of its block after the last.
func (s *Session) freeRequest(r *Request) {
	b := r.block
	if r.pooled != nil {
		pool.Put(r.pooled)
	}
	*r = Request{}
	b.open--
	if b.open > 0 {
		return
	}
	if s.block == b {
		s.block = nil
	}
	b.used, b.copied = 0, 0
	requestBlocks.Put(b)
}

// keepWire returns the command in memory that stays as it is until the request is freed.
func (r *Request) keepWire() []byte {
	const keysRoom = 256
	switch n := len(r.Wire); {
	case n > resp.LargeBytes:
		return r.Wire
	case n+keysRoom <= len(r.block.room)-r.block.copied:
		return r.block.clone(r.Wire)
	default:
		r.pooled = append(pool.Get(n)[:0], r.Wire...)
		return r.pooled
	}
}

// clone returns a copy that is valid until the block is freed.
func (b *requestBlock) clone(bytes []byte) []byte {
	if len(bytes) > len(b.room)-b.copied {
		return slices.Clone(bytes)
	}
	from := b.copied
	b.copied += copy(b.room[from:], bytes)
	return b.room[from:b.copied:b.copied]
}
