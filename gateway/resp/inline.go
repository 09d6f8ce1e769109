package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const errQuotes ProtocolError = "unbalanced quotes in request"

// inline reads a request that is typed as one line of words.
func (r *RequestReader) inline() (bool, error) {
	in := r.unread()
	end, fits := r.find(in, '\n')
	if !fits {
		return false, ProtocolError("too big inline request")
	}
	if end < 0 {
		return false, nil
	}
	var args [][]byte
	for line := bytes.TrimSuffix(in[:end], []byte("\r")); ; {
		line = bytes.TrimLeft(line, " \t\r\v\f")
		if len(line) == 0 {
			break
		}
		word, rest, ok := cutWord(line)
		switch {
		case !ok:
			return false, errQuotes
		case len(args) == r.Limits.Arguments:
			return false, r.overLimit(errCount, "unauthenticated multibulk length")
		case len(word) > r.Limits.ArgumentBytes:
			return false, errLength
		}
		args, line = append(args, word), rest
	}
	r.head += end + 1
	r.last = Request{Args: args, Wire: AppendCommand(nil, args...)}
	return true, nil
}

// cutWord returns a copy of the first word of line without its quotes and
// escapes, and false where a quote is left open.
func cutWord(line []byte) (word, rest []byte, ok bool) {
	word = []byte{}
	var quote byte
	for len(line) > 0 {
		c, width := line[0], 1
		switch {
		case quote == 0 && (c == ' ' || c == '\t' || c == '\r'):
			return word, line, true
		case quote == 0 && (c == '"' || c == '\''):
			quote, line = c, line[1:]
			continue
		case quote != 0 && c == quote:
			quote, line = 0, line[1:]
			continue
		case len(line) <= 2: // as in Valkey, an escape cannot end the line
		case quote == '"' && c == '\\':
			c, width = unescape(line)
		case quote == '\'' && bytes.HasPrefix(line, []byte(`\'`)):
			c, width = '\'', 2
		}
		word, line = append(word, c), line[width:]
	}
	return word, nil, quote == 0
}

// unescape reads the backslash sequence that starts text.
func unescape(text []byte) (c byte, width int) {
	if len(text) >= 4 && text[1] == 'x' {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
