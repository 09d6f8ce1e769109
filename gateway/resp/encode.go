package resp

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
)

// Version is the version of the protocol that a connection speaks.
type Version uint8

// The versions of the protocol.
const (
	V2 Version = 2
	V3 Version = 3
)

// Bytes is text in either form.
type Bytes interface{ ~string | ~[]byte }

// OK returns the reply of a command that has nothing more to say.
func OK() []byte { return Status("OK") }

// Status returns a simple string. The text must not hold a line break.
func Status(text string) []byte { return []byte("+" + text + "\r\n") }

// Errorf returns an error reply, whose text begins with its code. Line breaks
// become spaces, so a client's words cannot end the reply early.
func Errorf(format string, args ...any) []byte {
	reply := fmt.Appendf([]byte{'-'}, format, args...)
	for i, c := range reply {
		if c == '\r' || c == '\n' {
			reply[i] = ' '
		}
	}
	return append(reply, '\r', '\n')
}

func appendHeader(dst []byte, kind byte, n int64) []byte {
	return append(strconv.AppendInt(append(dst, kind), n, 10), '\r', '\n')
}

// AppendInt appends an integer.
func AppendInt[N ~int | ~int64 | ~uint8](dst []byte, n N) []byte {
	return appendHeader(dst, ':', int64(n))
}

// AppendBulk appends a bulk string.
func AppendBulk[T Bytes](dst []byte, text T) []byte {
	return append(append(appendHeader(dst, '$', int64(len(text))), text...), '\r', '\n')
}

// AppendArray appends the header of an array of n elements.
func AppendArray(dst []byte, n int) []byte { return appendHeader(dst, '*', int64(n)) }

// Array returns an array of whole replies.
func Array(elements [][]byte) []byte { return AppendElements(nil, elements) }

// AppendElements appends an array of whole replies.
func AppendElements(dst []byte, elements [][]byte) []byte {
	size := len("*18446744073709551615\r\n")
	for _, element := range elements {
		size += len(element)
	}
	out := AppendArray(slices.Grow(dst, size), len(elements))
	for _, element := range elements {
		out = append(out, element...)
	}
	return out
}

// SyntaxError returns Valkey's error for an option that it does not know.
func SyntaxError() []byte { return Errorf("ERR syntax error") }

// NotAnInteger returns Valkey's error for an argument that ParseInt refuses.
func NotAnInteger() []byte { return Errorf("ERR value is not an integer or out of range") }

// WrongArityFormat words Valkey's error for a command with too few or too many arguments, given its name.
const WrongArityFormat = "wrong number of arguments for '%s' command"

// WrongArity returns that error.
func WrongArity(name string) []byte { return Errorf("ERR "+WrongArityFormat, name) }

// AppendCommand appends an array of bulk strings, the form of every request.
func AppendCommand[T Bytes](dst []byte, args ...T) []byte {
	return AppendBulks(AppendArray(dst, len(args)), args...)
}

// AppendBulks appends bulk strings, with no header before them.
func AppendBulks[T Bytes](dst []byte, texts ...T) []byte {
	for _, text := range texts {
		dst = AppendBulk(dst, text)
	}
	return dst
}

// AppendMap appends the header of a map of n pairs.
func (v Version) AppendMap(dst []byte, n int) []byte {
	if v == V3 {
		return appendHeader(dst, '%', int64(n))
	}
	return AppendArray(dst, 2*n)
}

// AppendSet appends the header of a set of n elements.
func (v Version) AppendSet(dst []byte, n int) []byte {
	return appendHeader(dst, pick(v, "*", "~")[0], int64(n))
}

// AppendPush appends the header of a push of n elements.
func (v Version) AppendPush(dst []byte, n int) []byte {
	return appendHeader(dst, pick(v, "*", ">")[0], int64(n))
}

// AppendNull appends a missing string.
func (v Version) AppendNull(dst []byte) []byte { return append(dst, pick(v, "$-1\r\n", "_\r\n")...) }

// AppendNullArray appends a missing array.
func (v Version) AppendNullArray(dst []byte) []byte {
	return append(dst, pick(v, "*-1\r\n", "_\r\n")...)
}

// AppendVerbatim appends text that is meant to be shown as it is.
func (v Version) AppendVerbatim(dst []byte, text string) []byte {
	if v == V2 {
		return AppendBulk(dst, text)
	}
	const format = "txt:"
	dst = appendHeader(dst, '=', int64(len(format)+len(text)))
	return append(append(append(dst, format...), text...), '\r', '\n')
}

func pick(v Version, v2, v3 string) string {
	if v == V3 {
		return v3
	}
	return v2
}

// ClipBytes is the most of a client's word that an error repeats.
const ClipBytes = 128

// Clip returns as much of a client's word as an error may repeat.
func Clip(word []byte) []byte {
	word, _, _ = bytes.Cut(word[:min(len(word), ClipBytes)], []byte{0})
	return word
}
