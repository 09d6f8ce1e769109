// Package script keeps each tenant's own Lua scripts, valid on every node and
// gateway. A node only ever runs a script inside a wrapper, which confines its
// PUBLISH to the tenant's channels, marks every error that it produces, and says
// how much data it added.
package script

import (
	"bytes"
	"crypto/sha1"
	_ "embed"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"example.com/leasehold/gateway/guard"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
)

//go:embed wrapper.lua
var wrapperSource string

// Script is a script that is known to compile. It is safe for concurrent use.
type Script struct {
	// SHA and Source are as the tenant knows them.
	SHA    string
	Source []byte

	wrapped    []byte
	wrappedSHA string

	trial sync.Mutex
	tried atomic.Bool
	// growth follows what runs add, upwards at once and downwards slowly.
	growth atomic.Int64
}

// Tried reports whether a run on this gateway has ended.
func (s *Script) Tried() bool { return s.tried.Load() }

// Try waits for any other first run, and returns what ends the caller's. A first
// run is alone, so it shows what the script costs before many are under way.
func (s *Script) Try() (end func()) {
	if s.trial.Lock(); s.Tried() {
		s.trial.Unlock()
		return func() {}
	}
	return func() {
		s.tried.Store(true)
		s.trial.Unlock()
	}
}

// Growth returns what a run is likely to add to the tenant's data.
func (s *Script) Growth() int64 { return s.growth.Load() }

// Grew records what a run added.
func (s *Script) Grew(bytes int64) {
	last := s.growth.Load()
	s.growth.Store(max(bytes, last-last/16))
}

// Room is how much a run may add to the tenant's data.
type Room string

// The degrees of room. Valkey lets a script that has begun to write go on when it
// is out of memory, so that it is not left half done.
const (
	AnyRoom      Room = ""
	RoomToFinish Room = "finish"
	NoRoom       Room = "none"
)

// UpTo stops a run's writes once they have stored more than bytes.
func (r Room) UpTo(bytes int64) Room { return r + Room(strconv.FormatInt(bytes, 10)) }

// SHA returns the name by which EVALSHA calls source.
func SHA(source []byte) string {
	sum := sha1.Sum(source)
	return hex.EncodeToString(sum[:])
}

// cutShebang separates a first line such as "#!lua flags=no-writes", which must
// stay first, from the code.
func cutShebang(source []byte) (shebang, code []byte) {
	if !bytes.HasPrefix(source, []byte("#!")) {
		return nil, source
	}
	end := bytes.IndexByte(source, '\n') + 1
	if end == 0 {
		end = len(source) // the engine will refuse it
	}
	return source[:end], source[end:]
}

// compileOnly returns a script that compiles source and runs none of it. Code
// that compiles on its own is balanced, so it cannot close the wrapper's
// function and carry on outside.
func compileOnly(source []byte) []byte {
	shebang, code := cutShebang(source)
	return slices.Concat(shebang, []byte("do return end; "), code)
}

// wrap returns source, which must compile, as it runs for a tenant.
func wrap(tenant snapshot.TenantID, source []byte) *Script {
	shebang, code := cutShebang(source)
	var opening strings.Builder
	for line := range strings.Lines(wrapperSource) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "--") {
			opening.WriteString(line + " ")
		}
	}
	filled := strings.NewReplacer(
		"$PREFIX", tenant.ChannelPrefix(),
		"$CHANNELS", string(pubsub.Channels),
		"$SHARD_CHANNELS", string(pubsub.ShardChannels),
		"$MARK", route.ScriptMark,
		"$GREW", route.GrowthMark,
		"$REPEATS", strconv.Itoa(guard.MaxRepeats),
		"$WRITES", writes(),
		"$LINE", strconv.Itoa(1+bytes.Count(shebang, []byte("\n"))),
	).Replace(opening.String())
	wrapped := slices.Concat(shebang, []byte(filled), code, []byte("\nend)"))
	return &Script{SHA: SHA(source), Source: bytes.Clone(source), wrapped: wrapped, wrappedSHA: SHA(wrapped)}
}

// writes lists the commands that write, as " name:K" where K is what the wrapper
// must know: that it cannot grow data (-) or only creeps (~), that it stores its
// arguments (+) and much more in a new key (?), or the position of the key that it
// may grow by any amount (1, 2, or $ for the one after STORE).
var writes = sync.OnceValue(func() string {
	var list strings.Builder
	for _, spec := range command.Commands().All() {
		kind := "-"
		switch name := spec.Name; {
		case !spec.Writes || !spec.Offered():
			continue
		case spec.Creeps():
			kind = "~"
		case slices.Contains([]string{"xadd", "zadd", "zincrby", "geoadd"}, name):
			kind = "?"
		case name == "bitop" || spec.Grows && strings.HasPrefix(name, "xgroup|"):
			kind = "2"
		case name == "sort" || strings.HasPrefix(name, "georadius"):
			kind = "$"
		case strings.HasSuffix(name, "store") || slices.Contains([]string{"setrange", "setbit", "bitfield", "pfmerge"}, name):
			kind = "1"
		case spec.Grows:
			kind = "+"
		}
		list.WriteString(" " + spec.Name + ":" + kind)
	}
	return list.String()
})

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
func (s *Script) Invoke(readOnly bool, args [][]byte, room Room) Invocation {
	run := Invocation{script: s, count: 3 + len(args), tail: resp.AppendBulk(resp.AppendBulks(nil, args...), room)}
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
