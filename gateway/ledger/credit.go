package ledger

import (
	_ "embed"
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

//go:embed credit.lua
var creditScript guardedScript

// publishScript does nothing for a meter whose term has passed to another.
const publishScript = `#!lua flags=allow-oom
local state = redis.call('hmget', KEYS[1], 'meter', 'term', 'out')
if state[1] ~= ARGV[1] then return {} end
local pool = math.max(ARGV[2] - state[3], ARGV[3] + 0)
redis.call('hset', KEYS[1], 'pool', pool, 'issued', pool, 'began', state[2], 'author', ARGV[1], 'reading', ARGV[4], 'notes', ARGV[5], 'big', ARGV[6])
redis.call('hdel', KEYS[1], 'meter', 'unread')
return {}`

const (
	// meterTerm is how long an elected gateway has to publish its reading.
	meterTerm = 3 * time.Second
	// MaxCandidates is the most keys that a gateway may name in one request.
	MaxCandidates = 1024
)

// CreditRequest asks for write credit, which is bytes by which a tenant may grow.
type CreditRequest struct {
	// Held is the gateway's credit that is unspent, or spent on writes under way.
	// Asked is how much more it wants, or below 0 how much it gives back.
	Held, Asked int64
	// Least is the least that is of use. Gateways that each kept part of what a
	// large write needs would keep each other waiting.
	Least int64
	// Debt is what writes took beyond the credit, since the last request.
	Debt int64
	// Lapse is how long the credit stays the gateway's if it is not heard from.
	Lapse time.Duration
	// A new reading is due if the last began more than Oldest ago, or if the
	// gateway is Eager and half of what that reading allowed is out.
	Oldest time.Duration
	Eager  bool
	// Candidates are keys for the next reading to measure one by one.
	Candidates []string
}

// Credit is the answer to a CreditRequest.
type Credit struct {
	Granted int64
	// Gateways counts those that hold credit, this one included.
	Gateways int
	// Reading is the last one, or empty, and Age the time since it began.
	Reading []byte
	Age     time.Duration
	// Metering is how long another gateway has been taking the next, or 0.
	Metering time.Duration
	// Election is not nil where this gateway is to take it, and then Publish.
	Election *Election
}

// Election is what a meter starts from.
type Election struct {
	// Elsewhere is the credit that other gateways hold.
	Elsewhere int64
	// Notes are what the last meter left, and empty if that was this gateway.
	Notes      []byte
	Candidates []string
}

// Credit serves a request, and returns false where the ledger is away.
func (l *Ledger) Credit(gateway string, r CreditRequest) (Credit, bool) {
	args := append([]string{
		gateway, decimal(r.Held), decimal(r.Asked), strconv.FormatBool(r.Eager),
		millis(r.Oldest), millis(r.Lapse), millis(meterTerm), decimal(MaxCandidates), decimal(r.Debt), decimal(r.Least),
	}, r.Candidates...)
	fields := l.evalForQuota(creditScript, []string{"credit", "holders", "suspects"}, args...)
	if len(fields) != 6 {
		return Credit{}, false
	}
	credit := Credit{
		Granted: integer(fields[0]), Gateways: int(integer(fields[1])), Reading: resp.Text(fields[3]),
		Age: time.Duration(integer(fields[2])) * time.Millisecond, Metering: time.Duration(integer(fields[4])) * time.Millisecond,
	}
	if elected := resp.Elements(fields[5]); len(elected) == 3 {
		credit.Election = &Election{Elsewhere: integer(elected[0]), Notes: resp.Text(elected[1])}
		for _, key := range resp.Texts(elected[2]) {
			credit.Election.Candidates = append(credit.Election.Candidates, string(key))
		}
	}
	return credit, true
}

// Publish ends a gateway's term as meter. The credit that can then be leased is
// room less what is out, and at least floor. big are the keys for BigKeys.
func (l *Ledger) Publish(gateway string, room, floor int64, reading, notes []byte, big [][]byte) {
	l.evalForQuota(publishScript, []string{"credit"}, gateway, decimal(room), decimal(floor), string(reading), string(notes), packHashes(big))
}
