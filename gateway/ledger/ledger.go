// Package ledger is the state that gateways share about a tenant. It lives in
// database 0 of the tenant's home cluster, out of the tenant's reach, under keys
// that carry the format's version:
//
//	PREFIX scripts     hash: SHA-1 to source, and "bytes" to their total size
//	PREFIX evictable   sorted set: the SHA-1s that only EVAL added, by age
//	PREFIX clients     hash: gateway to its connections, each field expiring
//
// Failures come back as error replies that are fit for the tenant.
package ledger

import (
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// Ledger is one tenant's ledger. It is safe for concurrent use.
type Ledger struct {
	prefix string
	line   func() *route.Line
}

// New returns a tenant's ledger, reached through the lines that line returns,
// which must be signed in as the gateway user.
func New(tenant snapshot.TenantID, line func() *route.Line) *Ledger {
	return &Ledger{prefix: tenant.LedgerPrefix(), line: line}
}

func (l *Ledger) do(words ...string) []byte {
	line := l.line()
	keys := line.Map()
	to := keys.Target(keys.Place([]byte(l.prefix)))
	to.Cluster = keys.Home
	return line.Do(route.Call{Wire: resp.AppendCommand(nil, words...), To: to})[0]
}

func failure(reply []byte) []byte {
	if resp.IsError(reply) {
		return reply
	}
	return nil
}

// PutClients records a gateway's description of its connections, until ttl has
// passed or the gateway replaces it.
func (l *Ledger) PutClients(gateway string, description []byte, ttl time.Duration) (failed []byte) {
	millis := strconv.FormatInt(ttl.Milliseconds(), 10)
	return failure(l.do("HSETEX", l.prefix+"clients", "PX", millis, "FIELDS", "1", gateway, string(description)))
}

// DropClients records that a gateway has no connections.
func (l *Ledger) DropClients(gateway string) (failed []byte) {
	return failure(l.do("HDEL", l.prefix+"clients", gateway))
}

// OtherClients returns the descriptions of every gateway but one.
func (l *Ledger) OtherClients(gateway string) (descriptions [][]byte, failed []byte) {
	reply := l.do("HGETALL", l.prefix+"clients")
	for pairs := resp.Elements(reply); len(pairs) >= 2; pairs = pairs[2:] {
		if string(resp.Text(pairs[0])) != gateway {
			descriptions = append(descriptions, resp.Text(pairs[1]))
		}
	}
	return descriptions, failure(reply)
}
