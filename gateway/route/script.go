package route

import (
	"bytes"

	"example.com/leasehold/gateway/resp"
)

// ScriptMark starts every error that a tenant's script returns or raises. A
// script can say anything after it has written, so such an error is passed on
// without the mark and never acted on.
const ScriptMark = "LHSCRIPT "

// ScriptStopped starts the error of a run that stopped itself at a limit.
const ScriptStopped = "ERR script stopped"

// GrowthMark starts the reply of a tenant's script that has added data, or was denied the room
// to. That is an array: the mark with the Added and Denied of a ScriptRun, the key that got most,
// and the script's own reply unless that is null.
const GrowthMark = "LHGREW "

// ScriptRun is what a run says of itself. A script can make it up, but only to its own tenant's cost.
type ScriptRun struct {
	// Added is the bytes that it stored, and Key where most of them went.
	Added int64
	Key   []byte
	// Denied is the size of a write for which it had no room.
	Denied  int64
	Stopped bool
}

// Grew is told of each run, unless it failed and had nothing to tell. The run's Key is valid only
// during the call, which must not block.
type Grew func(ScriptRun)

// unwrap returns the script's own reply.
func (grew Grew) unwrap(reply []byte, version resp.Version) []byte {
	run, own := parseRun(reply, version)
	run.Stopped = bytes.HasPrefix(own, []byte("-"+ScriptMark+ScriptStopped))
	if run.Stopped || run.Added+run.Denied > 0 || !resp.IsError(own) {
		grew(run)
	}
	return own
}

func parseRun(reply []byte, version resp.Version) (_ ScriptRun, own []byte) {
	if reply[0] != '*' || !bytes.HasPrefix(reply[len("*3\r\n"):], []byte("+"+GrowthMark)) {
		return ScriptRun{}, reply
	}
	parts := resp.Elements(reply)
	if len(parts) < 2 {
		return ScriptRun{}, reply
	}
	size := func(text []byte) int64 {
		n, _ := resp.ParseInt(text)
		return min(max(n, 0), 1<<40)
	}
	added, denied, _ := bytes.Cut(resp.Text(parts[0])[len(GrowthMark):], []byte(" "))
	run := ScriptRun{Added: size(added), Key: resp.Text(parts[1]), Denied: size(denied)}
	switch {
	case len(parts) == 2:
		return run, version.AppendNull(nil)
	case resp.IsError(parts[2]) && !bytes.HasPrefix(parts[2][1:], []byte(ScriptMark)):
		// A script can imitate the mark, and so must not get an unmarked error past it.
		return run, append([]byte("-"+ScriptMark), parts[2][1:]...)
	}
	return run, parts[2]
}
