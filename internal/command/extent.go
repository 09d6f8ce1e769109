package command

import (
	"bytes"
	"strconv"
)

// Extent returns the length to which a request whose arity is right pads its
// string: for SETRANGE, SETBIT and BITFIELD, and otherwise 0. An offset that the
// engine will refuse counts as 0.
func (s *Spec) Extent(args [][]byte) (length int64) {
	switch s.Name {
	case "setrange":
		if len(args[3]) > 0 {
			return offset(args[2]) + int64(len(args[3]))
		}
	case "setbit":
		return offset(args[2])/8 + 1
	case "bitfield":
		for i := 2; i+3 < len(args); i++ {
			if (Is(args[i], "set") || Is(args[i], "incrby")) && len(args[i+1]) > 1 {
				bits := min(offset(args[i+1][1:]), 64)
				text, inFields := bytes.CutPrefix(args[i+2], []byte("#"))
				from := offset(text)
				if inFields {
					from *= bits
				}
				length = max(length, (from+bits+7)/8)
			}
		}
	}
	return length
}

// offset parses an argument as an offset, and clamps it so that arithmetic on it cannot overflow.
func offset(arg []byte) int64 {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil {
		return 0
	}
	return min(max(n, 0), 1<<48)
}
