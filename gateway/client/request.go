package client

import (
	"slices"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// request is one command, and how its last attempt ended.
type request struct {
	// cmd is for the next attempt. valkey-go recycles it once it is answered,
	// so words are a copy.
	cmd   valkey.Completed
	words []string
	// name is in upper case.
	name                      string
	reads, blocks, subscribes bool

	sent    int
	outcome outcome
	result  valkey.ValkeyResult
}

func newRequest(cmd valkey.Completed) *request {
	words := slices.Clone(cmd.Commands())
	return &request{
		cmd: cmd, words: words, name: strings.ToUpper(words[0]),
		reads: cmd.IsReadOnly() && !cmd.NoReply(), blocks: cmd.IsBlock(), subscribes: cmd.NoReply(),
	}
}

func (r *request) end(o outcome, result valkey.ValkeyResult) {
	r.outcome, r.result = o, o.explain(result)
}

// refuse ends a request that err keeps from being sent. A retry keeps the error
// that it would have been for, which says more.
func (r *request) refuse(err error) {
	if r.sent == 0 {
		r.end(unsent(err), valkey.NewErrorResult(err))
	}
}

// repeatable reports whether another attempt is safe, and could end otherwise.
func (r *request) repeatable() bool {
	switch r.outcome {
	case overQuota, unavailable:
		// A script can write and then return any error, the gateway's included.
		return r.reads || !r.subscribes && !r.scripted()
	case timedOut, disconnected:
		return r.reads
	}
	return false
}

func (r *request) scripted() bool {
	return strings.HasPrefix(r.name, "EVAL") || strings.HasPrefix(r.name, "FCALL")
}

func (r *request) rebuild(b valkey.Builder) {
	if cmd := b.Arbitrary(r.words...); r.blocks {
		r.cmd = cmd.Blocking()
	} else {
		r.cmd = cmd.Build()
	}
}

// keys returns the arguments that may be keys: for most commands, the first. Keys
// that only a table of all commands would find are left for the gateway to throttle.
func (r *request) keys() []string {
	args := r.words[1:]
	switch r.name {
	case "MGET", "DEL", "UNLINK", "EXISTS", "TOUCH":
		return args
	case "MSET", "MSETNX":
		var keys []string
		for pair := range slices.Chunk(args, 2) {
			keys = append(keys, pair[0])
		}
		return keys
	}
	if !r.scripted() {
		return args[:min(len(args), 1)]
	}
	if len(args) > 2 {
		if n, err := strconv.Atoi(args[1]); err == nil && n > 0 && n <= len(args)-2 {
			return args[2 : 2+n]
		}
	}
	return nil
}
