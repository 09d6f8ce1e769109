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

// RateTTL is how long a gateway keeps its share of a rate, unless it asks again.
const RateTTL = time.Second

// ShareRequest is all that a gateway asks for of a tenant's rates and connections. It replaces the gateway's last
// request.
type ShareRequest struct {
	Rates []RateRequest `json:"rates"`
	// Quota bounds the connections on all gateways together. This gateway has Held connections, which it keeps in
	// any case, and asks for Joining more. It also gets up to Spare more while plenty are free.
	Quota   int64 `json:"quota"`
	Held    int64 `json:"held"`
	Joining int64 `json:"joining"`
	Spare   int64 `json:"spare"`
	// TTL is how long the connections count, unless the gateway asks again.
	TTL time.Duration `json:"-"`
}

// RateRequest asks for a share of one rate. Quota and Demand are per second.
type RateRequest struct {
	Name   string  `json:"name"`
	Quota  float64 `json:"quota"`
	Demand float64 `json:"demand"`
}

// Share is the answer to a ShareRequest.
type Share struct {
	// Gateways is the number of gateways that hold a share, including this one.
	Gateways    int
	Connections int64
	// Rates are in the order of the request's.
	Rates []float64
}

// RequestShare returns a gateway's share of the rates and connections. It returns false if the ledger is away.
func (l *Ledger) RequestShare(gateway string, request ShareRequest) (Share, bool) {
	if request.Rates == nil {
		request.Rates = []RateRequest{} // Lua cannot iterate over a JSON null.
	}
	text, err := json.Marshal(request)
	if err != nil {
		return Share{}, false
	}
	fields := l.evalForQuota(sharesScript, []string{"leases"}, gateway, string(text), millis(RateTTL), millis(request.TTL))
	if len(fields) != 2+len(request.Rates) {
		return Share{}, false
	}
	share := Share{Gateways: int(integer(fields[0])), Connections: integer(fields[1]), Rates: make([]float64, len(request.Rates))}
	for i := range share.Rates {
		if share.Rates[i], err = strconv.ParseFloat(string(resp.Text(fields[2+i])), 64); err != nil {
			return Share{}, false
		}
	}
	return share, true
}
