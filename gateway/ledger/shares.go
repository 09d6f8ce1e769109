package ledger

import (
	_ "embed"
	"encoding/json"
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

//go:embed shares.lua
var sharesScript guardedScript

// RateLapse is how long a gateway's share of a rate stays its own, unless it asks again.
const RateLapse = time.Second

// Claim is all that a gateway asks of a tenant's rates and connections. It
// replaces the gateway's last.
type Claim struct {
	Rates []RateClaim `json:"rates"`
	// Quota bounds the connections on all gateways. This one has Held, which it
	// keeps in any case, and asks for Joining more. It also gets up to Spare
	// while there are plenty.
	Quota   int64 `json:"quota"`
	Held    int64 `json:"held"`
	Joining int64 `json:"joining"`
	Spare   int64 `json:"spare"`
	// Lapse is how long the connections count if the gateway is not heard from.
	Lapse time.Duration `json:"-"`
}

// RateClaim asks for part of one rate.
type RateClaim struct {
	Name   string  `json:"name"`
	Quota  float64 `json:"quota"`
	Demand float64 `json:"demand"`
}

// Lease is the answer to a Claim.
type Lease struct {
	// Gateways counts those that hold a lease, this one included.
	Gateways    int
	Connections int64
	// Rates are in the order of the claim's.
	Rates []float64
}

// Lease returns a gateway's part, and false where the ledger is away.
func (l *Ledger) Lease(gateway string, claim Claim) (Lease, bool) {
	if claim.Rates == nil {
		claim.Rates = []RateClaim{} // Lua cannot walk a null
	}
	text, err := json.Marshal(claim)
	if err != nil {
		return Lease{}, false
	}
	fields := l.evalForQuota(sharesScript, []string{"leases"}, gateway, string(text), millis(RateLapse), millis(claim.Lapse))
	if len(fields) != 2+len(claim.Rates) {
		return Lease{}, false
	}
	lease := Lease{Gateways: int(integer(fields[0])), Connections: integer(fields[1]), Rates: make([]float64, len(claim.Rates))}
	for i := range lease.Rates {
		if lease.Rates[i], err = strconv.ParseFloat(string(resp.Text(fields[2+i])), 64); err != nil {
			return Lease{}, false
		}
	}
	return lease, true
}
