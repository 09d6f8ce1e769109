package resp

import (
	"bytes"
	"errors"
	"math"
)

// ErrMalformedReply means that a server's output is not RESP. Nothing after it
// can be read.
var ErrMalformedReply = errors.New("malformed reply")

// Reply is one whole reply or push. Its bytes belong to its reader, and are
// valid until the reader's next Fill, unless there are over LargeBytes.
type Reply struct {
	// Kind is the reply's first byte.
	Kind byte
	// Wire is nil where the reply was longer than the reader's limit.
	Wire []byte
}

// ReplyReader frames a server's replies.
type ReplyReader struct {
	buffer
	// MaxBytes is the longest reply that is kept. A longer one is read to its
	// end and dropped as it comes.
	MaxBytes int

	scan    scanner
	kind    byte
	scanned int // bytes of the reply under way that are still in the buffer
	dropped bool
}

// Next returns the next reply among the bytes read, or false where Fill must be
// called first.
func (r *ReplyReader) Next() (Reply, bool, error) {
	in := r.unread()
	if len(in) == 0 {
		return Reply{}, false, nil
	}
	if r.scan.done() {
		r.scan, r.kind, r.dropped = scanner{values: 1}, in[0], false
	}
	n, err := r.scan.advance(in[r.scanned:])
	r.scanned += n
	r.dropped = r.dropped || r.scanned+r.scan.payload > r.MaxBytes
	if !r.scan.done() {
		if err == nil && len(in)-r.scanned > max(r.MaxBytes, maxLine) {
			err = ErrMalformedReply // a line without end
		}
		if r.dropped {
			r.head, r.scanned = r.head+r.scanned, 0
		} else {
			r.need = r.scanned + r.scan.payload
		}
		return Reply{}, false, err
	}
	reply := Reply{Kind: r.kind}
	if r.dropped {
		r.head += r.scanned
	} else {
		reply.Wire = r.take(r.scanned)
	}
	r.scanned = 0
	return reply, true, nil
}

// wholeBulk returns the size of the bulk string that in starts with, or 0 if it starts with no whole one.
func wholeBulk(in []byte) int {
	if length, end := plainLength(in, 1); end > 0 && in[0] == '$' && end+length+2 <= len(in) {
		return end + length + 2
	}
	return 0
}

// scanner finds the end of a value. An aggregate only adds to the number of
// values to come, so nesting costs neither stack nor memory.
type scanner struct {
	values  int // still to begin
	payload int // bytes left of the current bulk string, with its CRLF
}

func (s *scanner) done() bool { return s.values == 0 && s.payload == 0 }

// advance consumes what it can of in, short of an incomplete line.
func (s *scanner) advance(in []byte) (int, error) {
	at := 0
	for {
		take := min(s.payload, len(in)-at)
		at, s.payload = at+take, s.payload-take
		if s.payload > 0 || s.values == 0 {
			return at, nil
		}
		if at < len(in) && (in[at] == '$' || in[at] == '*') {
			if length, end := plainLength(in, at+1); end > 0 && in[at] == '$' {
				s.values, s.payload, at = s.values-1, length+2, end
				continue
			} else if end > 0 {
				s.values, at = s.values-1+length, end
				continue
			}
		}
		width := bytes.IndexByte(in[at:], '\n') + 1
		if width == 0 {
			return at, nil
		}
		if width < len("_\r\n") || !s.begin(in[at], in[at+1:at+width-2]) {
			return at, ErrMalformedReply
		}
		at += width
	}
}

func (s *scanner) begin(kind byte, text []byte) bool {
	switch kind {
	case '+', '-', ':', '_', ',', '#', '(':
		s.values--
		return true
	}
	length, ok := ParseInt(text)
	if !ok || length < -1 || length > math.MaxInt32 {
		return false
	}
	n := max(int(length), 0)
	switch kind {
	case '$', '=', '!':
		if length >= 0 {
			s.payload = n + 2
		}
	case '*', '~', '>':
		s.values += n
	case '%':
		s.values += 2 * n
	case '|': // attributes come before the value that they describe
		s.values += 2*n + 1
	default:
		return false
	}
	s.values--
	return true
}
