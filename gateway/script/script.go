package script

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"strconv"
	"sync/atomic"

	"example.com/leasehold/gateway/resp"
)

// Script is a script that is known to compile. It is safe for concurrent use.
type Script struct {
	// SHA and Source are as the tenant knows them.
	SHA    string
	Source []byte

	// head is the rewritten script, which is followed by the runtime of one variant. The variant confined checks each
	// key's hash tag, and free does not.
	head           []byte
	free, confined variant
	databases      databaseUse

	// growth follows what runs add, upwards at once and downwards slowly.
	growth atomic.Int64
}

type variant struct {
	runtime []byte
	sha     string // of the head and the runtime
}

func (s *Script) variant(reach Reach) variant {
	if reach.kind == allTags {
		return s.free
	}
	return s.confined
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
func (s *Script) Small() bool { return len(s.head)+len(s.free.runtime) <= 12<<10 }

// text returns a variant as a node gets it.
func (s *Script) text(v variant) []byte { return slices.Concat(s.head, v.runtime) }

// Invocation is a script with the arguments of one run.
type Invocation struct {
	script       *Script
	suffix       string // of the command's name
	count        int
	declaresKeys bool
	databases    int
	args, limits []byte
}

// Invoke binds the script to args, which begin with the number of keys and are
// not kept.
func (s *Script) Invoke(readOnly bool, args [][]byte, limits RunLimits) Invocation {
	keys, _ := resp.ParseInt(args[0])
	run := Invocation{script: s, count: 3 + len(args), declaresKeys: keys > 0, databases: limits.Databases, args: resp.AppendBulks(nil, args...), limits: limits.argument()}
	if readOnly {
		run.suffix = "_RO"
	}
	return run
}

// Whole returns the command that carries the script, which any node can run.
func (i Invocation) Whole(reach Reach) []byte {
	return invocation(i, "EVAL", reach, i.script.head, i.script.variant(reach).runtime)
}

// ByHash returns the command that names the script, which a node may not have.
func (i Invocation) ByHash(reach Reach) []byte {
	return invocation(i, "EVALSHA", reach, i.script.variant(reach).sha, "")
}

// Size returns about how long Whole is, or else ByHash.
func (i Invocation) Size(whole bool) int {
	size := framing + len(i.args) + len(i.limits)
	if whole {
		size += len(i.script.head) + len(i.script.confined.runtime)
	}
	return size
}

// framing is more than the bytes that a command has around its words.
const framing = 96

// invocation returns a command whose second word is in two parts.
func invocation[T resp.Bytes](i Invocation, name string, reach Reach, head, rest T) []byte {
	argument := reach.appendTo(i.limits)
	wire := resp.AppendArray(make([]byte, 0, framing+len(head)+len(rest)+len(i.args)+len(argument)), i.count)
	wire = append(resp.AppendBulk(wire, name+i.suffix), '$')
	wire = append(strconv.AppendInt(wire, int64(len(head)+len(rest)), 10), "\r\n"...)
	wire = append(append(append(wire, head...), rest...), "\r\n"...)
	return resp.AppendBulk(append(wire, i.args...), argument)
}

// ParseName returns a client's name for a script in its one form, or "" for what
// cannot be one.
func ParseName(arg []byte) string {
	if len(arg) != 2*sha1.Size {
		return ""
	}
	return string(bytes.ToLower(arg))
}

// Name returns the name of the script that arg names, or is the source of.
func Name(arg []byte, byHash bool) string {
	if byHash {
		return ParseName(arg)
	}
	return SHA(arg)
}
