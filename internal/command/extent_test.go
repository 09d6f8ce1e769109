package command

import (
	"bytes"
	"testing"
)

func TestExtentIsTheLengthThatACommandPadsTo(t *testing.T) {
	for line, want := range map[string]int64{
		"SETRANGE k 10 abc":                         13,
		"SETRANGE k 10 ":                            0,
		"SETRANGE k 9223372036854775807 a":          1<<48 + 1,
		"SETBIT k 7 1":                              1,
		"SETBIT k 8 0":                              2,
		"SETBIT k -8 1":                             1,
		"BITFIELD k GET u8 8000":                    0,
		"BITFIELD k SET u8 1 1":                     2,
		"BITFIELD k set i16 #10 1":                  22,
		"BITFIELD k GET u8 8000 INCRBY u4 #3 1":     2,
		"BITFIELD k OVERFLOW SAT INCRBY u8 80 1":    11,
		"BITFIELD k SET u8 800 1 SET u8 0 1":        101,
		"BITFIELD k SET i64 #9223372036854775807 1": 1<<51 + 8,
		"BITFIELD k SET u8 800":                     0,
		"APPEND k 100":                              0,
	} {
		args := bytes.Split([]byte(line), []byte(" "))
		spec, _ := Commands().Find(args)
		if got := spec.Extent(args); got != want {
			t.Errorf("%s: got %d, want %d", line, got, want)
		}
	}
}
