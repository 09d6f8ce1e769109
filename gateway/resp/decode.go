package resp

import "bytes"

// The functions here look into a whole reply. Their results alias it.

// IsError reports whether reply is an error.
func IsError(reply []byte) bool { return len(reply) > 0 && reply[0] == '-' }

// ErrorCode returns the first word of an error, or nil for any other reply.
func ErrorCode(reply []byte) []byte {
	if !IsError(reply) {
		return nil
	}
	text := Text(reply)
	if space := bytes.IndexByte(text, ' '); space >= 0 {
		return text[:space]
	}
	return text
}

// IsNull reports whether reply is a null of either protocol.
func IsNull(reply []byte) bool {
	return string(reply) == "_\r\n" || string(reply) == "$-1\r\n" || string(reply) == "*-1\r\n"
}

// Text returns the content of a bulk string, or the line of a simple reply.
func Text(reply []byte) []byte {
	line, rest := cutLine(reply)
	if len(rest) >= 2 && reply[0] == '$' {
		return rest[:len(rest)-2]
	}
	return line
}

// Integer returns the value of an integer reply, and false for any other.
func Integer(reply []byte) (int64, bool) {
	if len(reply) == 0 || reply[0] != ':' {
		return 0, false
	}
	return ParseInt(Text(reply))
}

// Elements returns the elements of an array, set or push, each a whole reply,
// and nil for any other reply.
func Elements(reply []byte) [][]byte {
	walk := Walk(reply)
	if walk.left < 0 {
		return nil
	}
	elements := make([][]byte, 0, min(walk.left, len(walk.rest)))
	for walk.left > 0 {
		element := walk.Next()
		if element == nil {
			return nil
		}
		elements = append(elements, element)
	}
	return elements
}

// Walker gives Elements one at a time.
type Walker struct {
	rest []byte
	// left is -1 for a reply that has no elements.
	left int
}

// Walk returns a walker at the first of a reply's elements.
func Walk(reply []byte) Walker {
	count, end := plainLength(reply, 1)
	if end == 0 || reply[0] != '*' && reply[0] != '~' && reply[0] != '>' {
		return Walker{left: -1}
	}
	return Walker{reply[end:], count}
}

// Next returns nil after the last element.
func (w *Walker) Next() []byte {
	if w.left <= 0 {
		return nil
	}
	n := wholeBulk(w.rest)
	if n == 0 {
		scan := scanner{values: 1}
		var err error
		if n, err = scan.advance(w.rest); err != nil || !scan.done() {
			return nil
		}
	}
	element := w.rest[:n:n]
	w.rest, w.left = w.rest[n:], w.left-1
	return element
}

// Texts returns the Text of each of a reply's Elements.
func Texts(reply []byte) [][]byte {
	texts := Elements(reply)
	for i, element := range texts {
		texts[i] = Text(element)
	}
	return texts
}

// cutLine returns a reply's first line, less its kind and CRLF, and the rest.
func cutLine(reply []byte) (line, rest []byte) {
	end := bytes.IndexByte(reply, '\n')
	if end < 2 {
		return nil, nil
	}
	return reply[1 : end-1], reply[end+1:]
}

// Length returns the number of values directly in an aggregate, and 0 for any
// other reply.
func Length(reply []byte) int {
	if len(reply) == 0 || reply[0] != '*' && reply[0] != '~' && reply[0] != '%' {
		return 0
	}
	line, _ := cutLine(reply)
	n, _ := ParseInt(line)
	if reply[0] == '%' {
		n *= 2
	}
	return int(max(n, 0))
}

// Nulls returns the number of an array's elements that are null.
func Nulls(reply []byte) (nulls int) {
	walk := Walk(reply)
	for element := walk.Next(); element != nil; element = walk.Next() {
		if IsNull(element) {
			nulls++
		}
	}
	return nulls
}
