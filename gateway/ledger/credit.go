package ledger

import (
	_ "embed"
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

//go:embed credit.lua
var creditScript guardedScript

// publishScript stores a measurement and refills the pool of credit. It does nothing if another gateway has been
// elected since. doc.go describes the fields.
const publishScript = `#!lua flags=allow-oom
local state = redis.call('hmget', KEYS[1], 'meter', 'term', 'out')
if state[1] ~= ARGV[1] then return {} end
local pool = math.max(ARGV[2] - state[3], ARGV[3] + 0)
redis.call('hset', KEYS[1], 'pool', pool, 'issued', pool, 'began', state[2], 'author', ARGV[1], 'reading', ARGV[4], 'notes', ARGV[5], 'big', ARGV[6])
redis.call('hdel', KEYS[1], 'meter', 'unread')
return {}`

const (
	// meterTerm is how long an elected gateway has to publish its measurement, before another can be elected.
	meterTerm = 3 * time.Second
	// MaxCandidates is the most keys that a gateway may name in one request.
	MaxCandidates = 1024
)

// CreditRequest asks for write credit, which is bytes by which a tenant may grow.
type CreditRequest struct {
	// Held is the gateway's credit that is unspent, or spent on writes in flight. Asked is how much more it wants.
	// If Asked is negative, the gateway gives that much back.
	Held, Asked int64
	// Least is the smallest grant that is of use. If gateways each kept a part of what a large write needs, they
	// would keep each other waiting.
	Least int64
	// Debt is what writes have added beyond the gateway's credit since the last request.
	Debt int64
	// TTL is how long the credit counts as the gateway's, unless it asks again.
	TTL time.Duration
	// A new measurement is due if the last began more than MaxAge ago. If Eager is true, one is also due if half
	// of the last one's credit has been granted, or this request cannot be met in full.
	MaxAge time.Duration
	Eager  bool
	// Candidates are keys for the next measurement to measure one by one.
	Candidates []string
}

// Credit is the answer to a CreditRequest.
type Credit struct {
	Granted int64
	// Gateways is the number of gateways that hold credit, including this one.
	Gateways int
	// Measurement is the last published one, or empty. Age is the time since it began.
	Measurement []byte
	Age         time.Duration
	// Metering is how long another gateway has been taking the next measurement, or 0.
	Metering time.Duration
	// Election is not nil if this gateway must take the next measurement, and then call Publish.
	Election *Election
}

// Election is what the elected gateway starts its measurement from.
type Election struct {
	// OthersCredit is the credit that other gateways hold.
	OthersCredit int64
	// Notes are what the last measurement left. They are empty if this gateway took it.
	Notes      []byte
	Candidates []string
}

// RequestCredit asks for write credit. It returns false if the ledger is away.
func (l *Ledger) RequestCredit(gateway string, r CreditRequest) (Credit, bool) {
	args := append([]string{
		gateway, decimal(r.Held), decimal(r.Asked), strconv.FormatBool(r.Eager),
		millis(r.MaxAge), millis(r.TTL), millis(meterTerm), decimal(MaxCandidates), decimal(r.Debt), decimal(r.Least),
	}, r.Candidates...)
	fields := l.evalForQuota(creditScript, []string{"credit", "holders", "suspects"}, args...)
	if len(fields) != 6 {
		return Credit{}, false
	}
	credit := Credit{
		Granted: integer(fields[0]), Gateways: int(integer(fields[1])), Measurement: resp.Text(fields[3]),
		Age: time.Duration(integer(fields[2])) * time.Millisecond, Metering: time.Duration(integer(fields[4])) * time.Millisecond,
	}
	if elected := resp.Elements(fields[5]); len(elected) == 3 {
		credit.Election = &Election{OthersCredit: integer(elected[0]), Notes: resp.Text(elected[1])}
		for _, key := range resp.Texts(elected[2]) {
			credit.Election.Candidates = append(credit.Election.Candidates, string(key))
		}
	}
	return credit, true
}

// Publish stores the elected gateway's measurement, and ends its term. The credit that can then be granted is room
// less the credit that is outstanding, but at least minCredit. big are the keys whose hashes BigKeys returns.
func (l *Ledger) Publish(gateway string, room, minCredit int64, measurement, notes []byte, big [][]byte) {
	l.evalForQuota(publishScript, []string{"credit"}, gateway, decimal(room), decimal(minCredit), string(measurement), string(notes), packHashes(big))
}
