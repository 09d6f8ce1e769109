package command

import (
	"strconv"
	"time"
)

// Forever is the wait of a command that blocks without a timeout.
const Forever = 100 * 365 * 24 * time.Hour

// timeout returns the position of a Blocking command's timeout and its unit, or
// 0 for a stream read without BLOCK.
func (s *Spec) timeout(args [][]byte) (index int, unit time.Duration) {
	switch s.Name {
	case "blmpop", "bzmpop":
		return 1, time.Second
	case "xread", "xreadgroup":
		index, _ = StreamOptions(args)
		return index, time.Millisecond
	}
	return len(args) - 1, time.Second
}

// Wait returns how long a Blocking command may wait for data. It is 0 only
// for a stream read without BLOCK.
func (s *Spec) Wait(args [][]byte) time.Duration {
	index, unit := s.timeout(args)
	if index == 0 {
		return 0
	}
	// The engine reads more forms of number than Go does. One that is not
	// understood here must not end up blocking a shared connection.
	count, err := strconv.ParseFloat(string(args[index]), 64)
	wait := count * float64(unit)
	if err != nil || !(wait > 0 && wait < float64(Forever)) {
		return Forever
	}
	return max(time.Duration(wait), time.Millisecond)
}

// SetWait replaces the timeout among the arguments of a command that waits, with
// one of at least a millisecond.
func (s *Spec) SetWait(args [][]byte, wait time.Duration) {
	index, unit := s.timeout(args)
	args[index] = strconv.AppendFloat(nil, float64(wait.Milliseconds()+1)/float64(unit.Milliseconds()), 'f', -1, 64)
}
