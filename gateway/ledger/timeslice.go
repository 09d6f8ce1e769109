package ledger

import (
	_ "embed"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/resp"
)

//go:embed timeslice.lua
var timeSliceScript guardedScript

const (
	banCommandScript = `#!lua flags=allow-oom
return {redis.call('hsetex', KEYS[1], 'px', ARGV[2], 'fields', 1, ARGV[1], 1)}`
	bigKeysScript = `#!lua flags=no-writes
return {redis.call('hget', KEYS[1], 'big') or ''}`
)

// TurnRequest asks when a tenant's slow work may next have a node. The ledger keeps that
// time, which is never more than Savings ago.
type TurnRequest struct {
	Node    string
	Savings time.Duration
	// Debt moves it on in any case, as if that had been done DebtAge ago. Below 0 it moves it back.
	Debt, DebtAge time.Duration
	// Length moves it on if the turn is granted, which it is if the wait is within Patience.
	Length, Patience time.Duration
	// Commands are the IDs of those that the turn is for.
	Commands []string
}

// Turn is the answer to a TurnRequest.
type Turn struct {
	Granted bool
	// Wait is the time until the turn, and below 0 where that has passed.
	Wait time.Duration
	// Banned is how much longer one of the commands is refused, or 0.
	Banned time.Duration
}

// Turn serves a request, and returns false where the ledger is away.
func (l *Ledger) Turn(r TurnRequest) (Turn, bool) {
	micros := func(d time.Duration) string { return decimal(d.Microseconds()) }
	args := append([]string{r.Node, micros(r.Savings), micros(r.Debt), micros(r.DebtAge), micros(r.Length), micros(r.Patience)}, r.Commands...)
	fields := l.evalForQuota(timeSliceScript, []string{"turns", "stalling"}, args...)
	if len(fields) != 3 {
		return Turn{}, false
	}
	return Turn{
		Granted: integer(fields[0]) == 1, Wait: time.Duration(integer(fields[1])) * time.Microsecond, Banned: time.Duration(integer(fields[2])) * time.Millisecond,
	}, true
}

// BanCommand has Turn refuse a command for a while, and returns false where the ledger is away.
func (l *Ledger) BanCommand(id string, d time.Duration) bool {
	return len(l.evalForQuota(banCommandScript, []string{"stalling"}, id, millis(d))) == 1
}

// KeyHash stands for a key in BigKeys.
func KeyHash(key []byte) uint64 { return xxhash.Sum64(key) }

const hashBytes = 8

func packHashes(keys [][]byte) string {
	packed := make([]byte, 0, hashBytes*len(keys))
	for _, key := range keys {
		packed = binary.BigEndian.AppendUint64(packed, KeyHash(key))
	}
	return string(packed)
}

// BigKeys returns the hashes of those that the last meter published, and false where the ledger is away.
func (l *Ledger) BigKeys() (hashes []uint64, answered bool) {
	fields := l.evalForQuota(bigKeysScript, []string{"credit"})
	if len(fields) != 1 {
		return nil, false
	}
	for hash := range slices.Chunk(resp.Text(fields[0]), hashBytes) {
		if len(hash) == hashBytes {
			hashes = append(hashes, binary.BigEndian.Uint64(hash))
		}
	}
	return hashes, true
}
