package ledger

import (
	_ "embed"
	"time"
)

//go:embed timeslice.lua
var timeSliceScript guardedScript

const banCommandScript = `#!lua flags=allow-oom
return {redis.call('hsetex', KEYS[1], 'px', ARGV[2], 'fields', 1, ARGV[1], 1)}`

// TimeSliceRequest asks when a tenant's slow work may next run on a node. For each node the ledger stores that
// time, which is never more than Savings in the past.
type TimeSliceRequest struct {
	Node    string
	Savings time.Duration
	// Debt moves the stored time forward in any case, as if that had been done DebtAge ago. A negative Debt moves
	// it back.
	Debt, DebtAge time.Duration
	// Length moves the stored time forward if the slice is granted. It is granted if the wait is within Patience.
	Length, Patience time.Duration
	// Commands are the IDs of commands to check for bans.
	Commands []string
}

// TimeSlice is the answer to a TimeSliceRequest.
type TimeSlice struct {
	Granted bool
	// Wait is the time until the slice starts. It is negative if that time has passed.
	Wait time.Duration
	// Banned is how much longer one of the commands is refused, or 0.
	Banned time.Duration
}

// RequestTimeSlice asks for time on a node. It returns false if the ledger is away.
func (l *Ledger) RequestTimeSlice(r TimeSliceRequest) (TimeSlice, bool) {
	micros := func(d time.Duration) string { return decimal(d.Microseconds()) }
	args := append([]string{r.Node, micros(r.Savings), micros(r.Debt), micros(r.DebtAge), micros(r.Length), micros(r.Patience)}, r.Commands...)
	fields := l.evalForQuota(timeSliceScript, []string{"turns", "stalling"}, args...)
	if len(fields) != 3 {
		return TimeSlice{}, false
	}
	return TimeSlice{
		Granted: integer(fields[0]) == 1, Wait: time.Duration(integer(fields[1])) * time.Microsecond, Banned: time.Duration(integer(fields[2])) * time.Millisecond,
	}, true
}

// BanCommand has RequestTimeSlice refuse a command for the time d. It returns false if the ledger is away.
func (l *Ledger) BanCommand(id string, d time.Duration) bool {
	return len(l.evalForQuota(banCommandScript, []string{"stalling"}, id, millis(d))) == 1
}
