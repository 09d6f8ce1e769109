package command

import (
	"strconv"
	"time"
)

// Forever is the wait of a command that blocks without a timeout.
const Forever = 100 * 365 * 24 * time.Hour

// Wait returns how long a Blocking command may wait for data. It is 0 only
// for a stream read without BLOCK.
func (s *Spec) Wait(args [][]byte) time.Duration {
	timeout, unit := args[len(args)-1], time.Second
	switch s.Name {
	case "blmpop", "bzmpop":
		timeout = args[1]
	case "xread", "xreadgroup":
		if timeout, _ = StreamOptions(args); timeout == nil {
			return 0
		}
		unit = time.Millisecond
	}
	// The engine reads more forms of number than Go does. One that is not
	// understood here must not end up blocking a shared connection.
	count, err := strconv.ParseFloat(string(timeout), 64)
	wait := count * float64(unit)
	if err != nil || !(wait > 0 && wait < float64(Forever)) {
		return Forever
	}
	return max(time.Duration(wait), time.Millisecond)
}
