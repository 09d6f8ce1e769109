package ledger

import (
	"time"

	"example.com/leasehold/gateway/resp"
)

// PutClients records a gateway's description of its connections, until ttl has
// passed or the gateway replaces it.
func (l *Ledger) PutClients(gateway string, description []byte, ttl time.Duration) (failed []byte) {
	return failure(l.do("HSETEX", l.prefix+"clients", "PX", millis(ttl), "FIELDS", "1", gateway, string(description)))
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
