package main

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"

	"example.com/leasehold/gateway/resp"
)

// The working set is the keys that loads read and overwrite.
const (
	workingPrefix = "working:"
	workingKeys   = 10_000
)

// command appends a load's next command to dst.
type command func(dst []byte) []byte

// numbers gives the number of each next key. Those made here are safe for
// concurrent use.
type numbers func() int

func counting() numbers {
	var n atomic.Int64
	return func() int { return int(n.Add(1)) - 1 }
}

func uniform(n int) numbers { return func() int { return rand.IntN(n) } }

func inOrder(list []int) numbers {
	i := counting()
	return func() int { return list[i()] }
}

// withScan gives one draw in every n to a sequential pass, which starts at first and never ends.
func withScan(usual numbers, n, first int) numbers {
	drawn, passed := counting(), counting()
	return func() int {
		if drawn()%n < n-1 {
			return usual()
		}
		return first + passed()
	}
}

func fixed(args ...string) command {
	wire := resp.AppendCommand(nil, args...)
	return func(dst []byte) []byte { return append(dst, wire...) }
}

// onKey runs the named command on keys that are prefix and a number.
func onKey(name, prefix string, next numbers, args ...string) command {
	head, tail := resp.AppendBulk(resp.AppendArray(nil, 2+len(args)), name), resp.AppendBulks(nil, args...)
	return func(dst []byte) []byte {
		var room [64]byte
		key := strconv.AppendInt(append(room[:0], prefix...), int64(next()), 10)
		return append(resp.AppendBulk(append(dst, head...), key), tail...)
	}
}

func filler(bytes int) string { return strings.Repeat("x", bytes) }

func set(prefix string, next numbers) command { return onKey("SET", prefix, next, filler(valueBytes)) }

func randomGet() command { return onKey("GET", workingPrefix, uniform(workingKeys)) }
