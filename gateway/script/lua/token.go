// Package lua reads Lua 5.1 as Valkey does, and keeps the position of every token,
// so that code can be added to a script without moving any of it to another line.
//
// Reading takes time and memory in proportion to the source. Source that would take
// Valkey's compiler far longer than that is refused.
package lua

import (
	"fmt"
	"strings"
)

// Error says why source cannot be read.
type Error struct {
	Line   int
	Reason string
	// TooComplex says that the source passes one of this package's limits. Otherwise it is not Lua.
	TooComplex bool
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

type tokenKind uint8

const (
	endToken tokenKind = iota
	badToken
	nameToken
	numberToken
	stringToken
	// A fixedToken is a keyword, an operator or punctuation.
	fixedToken
)

// Token is a range of the source's bytes.
type Token struct {
	Start, End int32
	kind       tokenKind
}

// Lines returns the number of the last line of source.
func Lines(source string) int {
	lines := 1
	for at := 0; at < len(source); at++ {
		if isBreak(source[at]) {
			lines, at = lines+1, afterBreak(source, at)-1
		}
	}
	return lines
}

func isBreak(c byte) bool  { return c == '\n' || c == '\r' }
func isSpace(c byte) bool  { return c == ' ' || '\t' <= c && c <= '\r' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }
func isWord(c byte) bool   { return isLetter(c) || isDigit(c) }

func isKeyword(word string) bool {
	switch word {
	case "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in",
		"local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while":
		return true
	}
	return false
}

// byteAt returns 0 past the end of source.
func byteAt(source string, at int) byte {
	if at < len(source) {
		return source[at]
	}
	return 0
}

func skip(source string, at int, while func(byte) bool) int {
	for at < len(source) && while(source[at]) {
		at++
	}
	return at
}

// afterBreak passes one line break, which may be CR and LF in either order.
func afterBreak(source string, at int) int {
	if next := byteAt(source, at+1); isBreak(next) && next != source[at] {
		return at + 2
	}
	return at + 1
}

// scan returns the tokens of source. The last is an endToken or a badToken.
func scan(source string) []Token {
	tokens := make([]Token, 0, len(source)/8+1)
	for at := skip(source, 0, isSpace); at < len(source); at = skip(source, at, isSpace) {
		start, kind := at, fixedToken
		if strings.HasPrefix(source[at:], "--") {
			at = afterComment(source, at+2)
			if at >= 0 {
				continue
			}
		} else {
			kind, at = scanToken(source, at)
		}
		if at < 0 {
			return append(tokens, Token{int32(start), int32(start), badToken})
		}
		tokens = append(tokens, Token{int32(start), int32(at), kind})
	}
	return append(tokens, Token{int32(len(source)), int32(len(source)), endToken})
}

// scanToken returns the end of the token that starts at a byte, or -1 if it has none.
func scanToken(source string, at int) (_ tokenKind, end int) {
	c, next := source[at], byteAt(source, at+1)
	switch {
	case isLetter(c):
		end = skip(source, at, isWord)
		if isKeyword(source[at:end]) {
			return fixedToken, end
		}
		return nameToken, end
	case isDigit(c) || c == '.' && isDigit(next):
		end = skip(source, at, func(c byte) bool { return isDigit(c) || c == '.' })
		if sign := byteAt(source, end+1); byteAt(source, end)|0x20 == 'e' && (sign == '+' || sign == '-') {
			end += 2
		}
		return numberToken, skip(source, end, isWord)
	case c == '"' || c == '\'':
		return stringToken, afterQuoted(source, at)
	case c == '[' && (next == '[' || next == '='):
		end, _ = afterLongBrackets(source, at)
		return stringToken, end
	case strings.HasPrefix(source[at:], "..."):
		return fixedToken, at + 3
	case c == '.' && next == '.', next == '=' && strings.IndexByte("=~<>", c) >= 0:
		return fixedToken, at + 2
	}
	return fixedToken, at + 1
}

func afterComment(source string, at int) int {
	if end, opened := afterLongBrackets(source, at); opened {
		return end
	}
	return skip(source, at, func(c byte) bool { return !isBreak(c) })
}

func afterQuoted(source string, start int) int {
	for at := start + 1; at < len(source) && !isBreak(source[at]); {
		switch c := source[at]; {
		case c == source[start]:
			return at + 1
		case c != '\\':
			at++
		case isBreak(byteAt(source, at+1)):
			at = afterBreak(source, at+1)
		default:
			at += 2
		}
	}
	return -1
}

// afterLongBrackets passes text such as [==[ this ]==]. The end is -1 if there is none.
func afterLongBrackets(source string, start int) (end int, opened bool) {
	isEquals := func(c byte) bool { return c == '=' }
	second := skip(source, start+1, isEquals)
	if byteAt(source, start) != '[' || byteAt(source, second) != '[' {
		return -1, false
	}
	for at := second + 1; at < len(source); at++ {
		if source[at] != ']' {
			continue
		}
		if last := skip(source, at+1, isEquals); last-at == second-start && byteAt(source, last) == ']' {
			return last + 1, true
		}
	}
	return -1, true
}

// Quote returns a string literal for text, on one line.
func Quote(text string) string {
	var quoted strings.Builder
	quoted.WriteByte('"')
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&quoted, `\%03d`, c)
		} else {
			quoted.WriteByte(c)
		}
	}
	quoted.WriteByte('"')
	return quoted.String()
}

// Compact returns the chunk without its comments, blank lines or the spaces that it can do without.
func (c *Chunk) Compact() string {
	var compact strings.Builder
	var last byte
	for i := range len(c.Tokens) - 1 {
		text := c.Text(i)
		joins := isWord(last) && isWord(text[0]) || last == '-' && text[0] == '-' || last == '[' && text[0] == '[' ||
			last == '.' && (text[0] == '.' || isDigit(text[0])) || i > 0 && c.Tokens[i-1].kind == numberToken && text[0] == '.'
		if i > 0 && strings.Contains(c.Source[c.Tokens[i-1].End:c.Tokens[i].Start], "\n") {
			compact.WriteByte('\n')
		} else if joins {
			compact.WriteByte(' ')
		}
		compact.WriteString(text)
		last = text[len(text)-1]
	}
	return compact.String()
}
