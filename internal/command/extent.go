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

// Creeps reports whether a command stores names or bookkeeping, although the
// engine runs it when it is out of memory.
func (s *Spec) Creeps() bool {
	switch s.Name {
	case "rename", "renamenx", "smove", "xreadgroup", "xclaim", "xautoclaim":
		return true
	}
	return false
}

// Replaces reports whether a command stores values of its own, whatever its keys held before.
func (s *Spec) Replaces() bool {
	switch s.Name {
	case "set", "setex", "psetex", "mset", "msetex", "restore":
		return true
	}
	return false
}

// Deletes reports whether a command leaves none of its keys.
func (s *Spec) Deletes() bool { return s.Name == "del" || s.Name == "unlink" || s.Name == "getdel" }

// DropsExpiry reports whether a command keeps its key's value, and takes away its expiry.
func (s *Spec) DropsExpiry(args [][]byte) bool {
	return s.Name == "persist" || s.Name == "getex" && len(args) == 3 && bytes.EqualFold(args[2], []byte("persist"))
}

// offset reads an argument, kept small enough that arithmetic on it is safe.
func offset(arg []byte) int64 {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil {
		return 0
	}
	return min(max(n, 0), 1<<48)
}
