// Package script keeps each tenant's own Lua scripts, valid on every node and gateway.
//
// A node never runs a script as the tenant wrote it. The script is rewritten once, so that it
// stops itself at the tenant's limits on time and memory, and is sent with a runtime in Lua. That
// also confines its PUBLISH to the tenant's channels, marks every error that it produces, and says
// how much data it added. A script that keeps within the limits has the results, errors and line
// numbers that it has on Valkey.
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"sync/atomic"

	"example.com/leasehold/gateway/resp"
)

// Script is a script that is known to compile. It is safe for concurrent use.
type Script struct {
	// SHA and Source are as the tenant knows them.
	SHA    string
	Source []byte

	wrapped    []byte
	wrappedSHA string

	// growth follows what runs add, upwards at once and downwards slowly.
	growth atomic.Int64
}

// Growth returns what a run is likely to add to the tenant's data.
func (s *Script) Growth() int64 { return s.growth.Load() }

// Grew records what a run added.
func (s *Script) Grew(bytes int64) {
	last := s.growth.Load()
	s.growth.Store(max(bytes, last-last/16))
}

// SHA returns the name by which EVALSHA calls source.
func SHA(source []byte) string {
	sum := sha1.Sum(source)
	return hex.EncodeToString(sum[:])
}

// Small reports whether sending the whole script costs less than a round trip.
func (s *Script) Small() bool { return len(s.wrapped) <= 12<<10 }

// Invocation is a script with the arguments of one run.
type Invocation struct {
	script *Script
	suffix string // of the command's name
	count  int
	tail   []byte
}

// Invoke binds the script to args, which begin with the number of keys and are
// not kept.
func (s *Script) Invoke(readOnly bool, args [][]byte, limits RunLimits) Invocation {
	run := Invocation{script: s, count: 3 + len(args), tail: resp.AppendBulk(resp.AppendBulks(nil, args...), limits.argument())}
	if readOnly {
		run.suffix = "_RO"
	}
	return run
}

// Whole returns the command that carries the script, which any node can run.
func (i Invocation) Whole() []byte { return invocation(i, "EVAL", i.script.wrapped) }

// ByHash returns the command that names the script, which a node may not have.
func (i Invocation) ByHash() []byte { return invocation(i, "EVALSHA", i.script.wrappedSHA) }

func invocation[T resp.Bytes](i Invocation, name string, script T) []byte {
	const framing = 64
	wire := resp.AppendArray(make([]byte, 0, framing+len(script)+len(i.tail)), i.count)
	return append(resp.AppendBulk(resp.AppendBulk(wire, name+i.suffix), script), i.tail...)
}
