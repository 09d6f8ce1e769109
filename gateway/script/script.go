// Package script keeps each tenant's own Lua scripts, valid on every node and
// gateway. A node only ever runs a script inside a wrapper, which confines its
// PUBLISH to the tenant's channels and marks every error that it produces.
package script

import (
	"bytes"
	"crypto/sha1"
	_ "embed"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

//go:embed wrapper.lua
var wrapperSource string

// Script is a script that is known to compile. It never changes.
type Script struct {
	// SHA and Source are as the tenant knows them.
	SHA    string
	Source []byte

	wrapped    []byte
	wrappedSHA string
}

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
		"$LINE", strconv.Itoa(1+bytes.Count(shebang, []byte("\n"))),
	).Replace(opening.String())
	wrapped := slices.Concat(shebang, []byte(filled), code, []byte("\nend)"))
	return &Script{SHA: SHA(source), Source: bytes.Clone(source), wrapped: wrapped, wrappedSHA: SHA(wrapped)}
}

// Small reports whether sending the whole script costs less than a round trip.
func (s *Script) Small() bool { return len(s.wrapped) <= 8<<10 }

// Invocation is a script with the arguments of one run.
type Invocation struct {
	script *Script
	suffix string // of the command's name
	count  int
	tail   []byte
}

// Invoke binds the script to args, which begin with the number of keys and are
// not kept.
func (s *Script) Invoke(readOnly bool, args [][]byte) Invocation {
	run := Invocation{script: s, count: 2 + len(args), tail: resp.AppendBulks(nil, args...)}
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
