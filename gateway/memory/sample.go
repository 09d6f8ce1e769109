package memory

import (
	"cmp"
	"slices"
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// sampleCall is one planned call of sample.lua.
type sampleCall struct {
	// args are the arguments that every call has, and more are those that depend on the kind of call.
	args, more []string
	// into is where the described keys go, and so also tells the kind of call.
	into *[]keyInfo
}

// plan prepares the calls that measure a database. Unless scanFrom is 0, they include a page of the scan for keys
// of at least that size.
func (u *dbUsage) plan(samples int, volatile bool, scanFrom int64) {
	add := func(into *[]keyInfo, how string, count, depth int, more ...string) {
		args := []string{how, decimal(count), decimal(depth), strconv.FormatBool(volatile), decimal(maxNameBytes)}
		u.calls = append(u.calls, sampleCall{args, more, into})
	}
	var names []string
	for name := range u.listed {
		names = append(names, name)
	}
	for chunk := range slices.Chunk(names, callKeys) {
		add(&u.measured, "named", 0, max(shallowElements, deepElements/len(names)), chunk...)
	}
	// If nearly all keys are listed, random draws would miss the others. So the script is told how many are
	// listed, and describes every key of a database that has few more.
	for ; samples > 0; samples -= callKeys {
		add(&u.sampled, "random", min(samples, callKeys), shallowElements, decimal(min(len(names), callKeys)))
	}
	if scanFrom > 0 {
		add(&u.scanned, "scan", callKeys, shallowElements, cmp.Or(u.BigScanCursor, "0"), decimal(scanFrom))
	}
}

// runSampleCalls makes the planned calls. Nodes work in parallel, but each gets one call at a time, so that it
// serves other clients between them.
func runSampleCalls(router *route.Router, usages []*dbUsage) {
	for {
		var calls []route.Call
		var asked []*dbUsage
		for _, u := range usages {
			// A node's databases are next to each other.
			if len(u.calls) > 0 && !u.failed() && (len(asked) == 0 || asked[len(asked)-1].Node != u.Node) {
				args := slices.Concat(u.calls[0].args, u.calls[0].more)
				calls, asked = append(calls, u.eval(router, sampleScript, args...)), append(asked, u)
			}
		}
		if len(calls) == 0 {
			return
		}
		for i, reply := range router.Do(calls...) {
			asked[i].readSampleReply(reply)
			asked[i].shareFailure()
		}
	}
}

// shareFailure fails the node's other databases if the node did not answer for this one, so that they do not each
// wait for the timeout.
func (u *dbUsage) shareFailure() {
	if !u.failed() || !route.Unanswered(u.failure) {
		return
	}
	for _, other := range u.node.dbs {
		if !other.failed() && len(other.calls) > 0 {
			other.failure = u.failure
		}
	}
}

// readSampleReply applies the reply to the first of the planned calls. sample.lua describes its format.
func (u *dbUsage) readSampleReply(reply []byte) {
	fields := resp.Elements(reply)
	if len(fields) < 5 {
		u.failure = reply
		return
	}
	u.Keys, _ = resp.Integer(fields[0])
	if u.Keys == 0 { // Most of a tenant's databases are empty on most nodes.
		u.calls, u.BigScanCursor = nil, ""
		return
	}
	looked, _ := resp.Integer(fields[3])
	call := &u.calls[0]
	into := call.into
	switch into {
	case &u.measured:
		if looked < int64(len(call.more)) {
			call.more = call.more[looked:] // The call ran out of time, and is repeated for the remaining keys.
		} else {
			u.calls = u.calls[1:]
		}
	case &u.sampled:
		expired, _ := resp.Integer(fields[4])
		u.advanceSample(looked, expired)
	case &u.scanned:
		u.calls, u.BigScanCursor = u.calls[1:], string(resp.Text(fields[1]))
	}
	if ttl, _ := resp.Integer(fields[2]); ttl >= 0 {
		u.steadyMS = min(u.steadyMS, ttl)
	}
	for rest := fields[5:]; len(rest) >= 4; rest = rest[4:] {
		key := keyInfo{name: string(resp.Text(rest[0])), named: !resp.IsNull(rest[0]), weight: 1}
		key.bytes, _ = resp.Integer(rest[1])
		key.idle, _ = resp.Integer(rest[2])
		key.entries, _ = resp.Integer(rest[3])
		key.bytes += snapshot.KeyOverhead
		switch {
		case u.isStray != nil && key.named && u.isStray([]byte(key.name)):
			if into == &u.sampled {
				u.straysSampled++
			}
		case into == &u.measured || !key.named || !u.listed[key.name]: // A listed key is counted only once.
			*into = append(*into, key)
		}
	}
}

// advanceSample counts a call that drew random keys, and decides which calls are still to be made.
func (u *dbUsage) advanceSample(looked, expired int64) {
	u.drawn, u.expired, u.unsampled = u.drawn+looked, u.expired+expired, looked == 0
	switch {
	case u.unsampled:
		u.calls, u.steadyMS = nil, 0
	case u.drawn < min(minNodeSamples, u.Keys):
		// The call ran out of time, and is repeated. So few keys must not stand for all the others.
	case u.Keys <= minNodeSamples: // Every key has been described.
		u.calls = nil
	default:
		u.calls = u.calls[1:]
	}
}
