package resp

import (
	"bytes"
	"math"
	"slices"
)

// maxLine is Valkey's limit on an inline request and on a length's line.
const maxLine = 64 << 10

// Limits bound one request.
type Limits struct {
	ArgumentBytes int
	RequestBytes  int
	Arguments     int
	// Unauthenticated selects the errors that Valkey gives before sign-in.
	Unauthenticated bool
}

// ProtocolError is input that cannot be framed, in Valkey's words. Nothing
// after it can be read.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

const (
	errCount  ProtocolError = "invalid multibulk length"
	errLength ProtocolError = "invalid bulk length"
	errCRLF   ProtocolError = "invalid CRLF in request"
)

// Request is one command. It belongs to its reader, and is valid until the
// reader's next call, except for a Wire of over LargeBytes.
type Request struct {
	// Args is never empty.
	Args [][]byte
	// Wire is the command as an array of bulk strings, however it was sent.
	Wire []byte
}

// RequestReader frames a client's requests. Limits may change between them.
type RequestReader struct {
	buffer
	Limits Limits

	// The request under way. Positions count from its first byte, because the
	// buffer can move.
	next     int    // of the first byte not yet accepted
	searched int    // how far the current line is known to have no end
	count    int    // of its arguments, or 0 before its header
	spans    []span // the arguments so far

	// last is the request that Next returns.
	last Request
}

type span struct{ from, to int }

// keptArguments is the most arguments for which room is kept between requests.
const keptArguments = 1024

// Next returns the next request among the bytes read, or false where Fill must
// be called first. Its error is a ProtocolError.
func (r *RequestReader) Next() (req *Request, ok bool, err error) {
	// The last request's arguments would keep a replaced buffer alive.
	if cap(r.last.Args) > keptArguments {
		r.last.Args, r.spans = nil, nil
	}
	clear(r.last.Args)
	r.last.Args, r.last.Wire = r.last.Args[:0], nil
	for r.Buffered() > 0 {
		switch in := r.unread(); {
		case in[0] != '*':
			ok, err = r.inline()
		case r.count == 0 && r.whole(in):
			return &r.last, true, nil
		default:
			ok, err = r.array(in)
		}
		if !ok || len(r.last.Args) > 0 { // Valkey passes over empty requests
			return &r.last, ok, err
		}
	}
	return &r.last, false, nil
}

// Wide reports whether the request under way has so many arguments that Next can take long.
func (r *RequestReader) Wide() bool { return r.count > keptArguments }

// Release is the buffer's, and also drops the room for many arguments.
func (r *RequestReader) Release() {
	const idleArguments = 48
	r.buffer.Release()
	if cap(r.last.Args) > idleArguments && r.count == 0 {
		r.last.Args, r.spans = nil, nil
	}
}

func (r *RequestReader) array(in []byte) (bool, error) {
	if r.count == 0 {
		count, end, err := r.length(in, "too big mbulk count string", errCount)
		switch {
		case end == 0:
			return false, err
		case count > int64(r.Limits.Arguments):
			return false, r.overLimit(errCount, "unauthenticated multibulk length")
		case count <= 0:
			r.head += end
			return true, nil
		}
		r.count, r.next = int(count), end
	}
	for len(r.spans) < r.count {
		if ok, err := r.argument(in); !ok {
			return false, err
		}
	}
	r.last.Args = slices.Grow(r.last.Args, len(r.spans))
	for _, s := range r.spans {
		r.last.Args = append(r.last.Args, in[s.from:s.to:s.to])
	}
	r.last.Wire = r.take(r.next)
	r.next, r.count, r.spans = 0, 0, r.spans[:0]
	return true, nil
}

// whole is the quick way to frame a request that has arrived in one piece, and is well formed and
// within the limits. It reports false to leave any other to array, which can say what is wrong.
func (r *RequestReader) whole(in []byte) bool {
	count, at := plainLength(in, 1)
	if count == 0 || count > min(r.Limits.Arguments, keptArguments) {
		return false
	}
	args := r.last.Args
	for range count {
		size, from := plainLength(in, at+1)
		to := from + size
		if from == 0 || in[at] != '$' || size > r.Limits.ArgumentBytes || to+2 > min(len(in), r.Limits.RequestBytes) || in[to] != '\r' || in[to+1] != '\n' {
			clear(args)
			return false
		}
		args, at = append(args, in[from:to:to]), to+2
	}
	r.last.Args, r.last.Wire, r.searched = args, r.take(at), 0
	return true
}

func (r *RequestReader) argument(in []byte) (bool, error) {
	if r.next == len(in) {
		return false, nil
	}
	if in[r.next] != '$' {
		return false, ProtocolError("expected '$', got '" + string(in[r.next:r.next+1]) + "'")
	}
	size, from, err := r.length(in, "too big bulk count string", errLength)
	switch {
	case from == 0:
		return false, err
	case size < 0:
		return false, errLength
	case size > int64(r.Limits.ArgumentBytes), size > int64(r.Limits.RequestBytes-from-2):
		return false, r.overLimit(errLength, "unauthenticated bulk length")
	}
	to := from + int(size)
	if len(in) < to+2 {
		r.need = to + 2
		return false, nil
	}
	if in[to] != '\r' || in[to+1] != '\n' {
		return false, errCRLF
	}
	r.spans = append(r.spans, span{from, to})
	r.next = to + 2
	return true, nil
}

// length reads the number on the line at r.next, and returns the position after
// that line, or 0 where the line is incomplete or wrong.
func (r *RequestReader) length(in []byte, tooLong, invalid ProtocolError) (n int64, end int, err error) {
	cr, fits := r.find(in, '\r')
	switch {
	case !fits:
		return 0, 0, tooLong
	case cr < 0 || cr+1 == len(in):
		return 0, 0, nil
	case in[cr+1] != '\n':
		return 0, 0, errCRLF
	}
	n, ok := ParseInt(in[r.next+1 : cr])
	if !ok {
		return 0, 0, invalid
	}
	return n, cr + 2, nil
}

// plainLength is the quick way to read a line from in[from], where that is whole and holds
// a short number without a sign. It returns the position after the line, or else 0.
func plainLength(in []byte, from int) (n, end int) {
	const maxDigits = 9
	for at := from; at+1 < len(in) && at <= from+maxDigits; at++ {
		switch digit := in[at] - '0'; {
		case digit <= 9 && (n > 0 || at == from):
			n = n*10 + int(digit)
		case at > from && in[at] == '\r' && in[at+1] == '\n':
			return n, at + 2
		default:
			return 0, 0
		}
	}
	return 0, 0
}

// find returns the position of the byte that ends the line at r.next, or -1,
// and whether the line can still be within the limit.
func (r *RequestReader) find(in []byte, end byte) (at int, fits bool) {
	from, limit := max(r.next, r.searched), r.next+min(maxLine, r.Limits.RequestBytes)
	to := min(len(in), limit)
	if i := bytes.IndexByte(in[from:to], end); i >= 0 {
		r.searched = 0
		return from + i, true
	}
	r.searched = to
	return -1, to < limit
}

func (r *RequestReader) overLimit(signedIn, before ProtocolError) error {
	if r.Limits.Unauthenticated {
		return before
	}
	return signedIn
}

// ParseInt reads an integer as strictly as Valkey does: no plus sign, spaces or
// leading zeros.
func ParseInt(text []byte) (int64, bool) {
	digits, negative := text, len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	const maxDigits = 19
	if len(digits) == 0 || len(digits) > maxDigits || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var n uint64
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	if negative {
		return -int64(n), n <= -math.MinInt64
	}
	return int64(n), n <= math.MaxInt64
}
