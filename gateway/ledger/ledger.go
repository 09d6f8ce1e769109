// Package ledger is the state that gateways share about a tenant. It lives in
// snapshot.LedgerDatabase of the tenant's home cluster, out of the tenant's reach,
// under keys that carry the format's version:
//
//	PREFIX scripts     hash: SHA-1 to source, and "bytes" to their total size
//	PREFIX evictable   sorted set: the SHA-1s that only EVAL added, by age
//	PREFIX banned      hash: the SHA-1s that are refused, each field expiring
//	PREFIX clients     hash: gateway to its connections, each field expiring
//	PREFIX leases      hash: gateway to its shares of the quotas, each field expiring
//	PREFIX credit      hash: the last reading of memory and its big keys, the next one's meter and candidates, and the credit left
//	PREFIX holders     hash: gateway to its write credit, each field expiring
//	PREFIX suspects    set: candidates for big keys, which the next reading measures
//	PREFIX turns       hash: node to the time from which slow work may have it again, each field expiring
//	PREFIX stalling    hash: the commands that are refused, each field expiring
//	PREFIX stats       hash: the counts that INFO shows, over all gateways
//	PREFIX gauges      hash: each gateway's part of INFO's other figures, and the serial of its last counts, each field expiring
//	PREFIX slowlog     hash: the latest slow commands, by ID, and how many each writer has sent, in a field that expires
//	PREFIX samples     hash: uses of sampled keys that have yet to be merged, by their time, each field expiring
//	PREFIX curve       hash: the gateway that merges them, and its latest hit-rate curve, each field expiring
//	PREFIX format      hash: "version" to the later format that has taken over, if one has
//
// Gateways of two formats cannot damage each other's keys, but each would hand out
// the whole quota. So whoever first uses a later format writes the last key, and a
// gateway that finds it does without the ledger, as it does while that is away.
//
// A failure that a tenant may see comes back as an error reply fit for it.
package ledger

import (
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// Ledger is one tenant's ledger. It is safe for concurrent use.
type Ledger struct {
	prefix string
	router func() *route.Router
	log    *slog.Logger
	// format is the later one that the ledger was last found in, or 0.
	format atomic.Int64
	// quotaFailure is the last call for a quota that failed, and missedReport the last for a report. Either may be nil.
	quotaFailure, reportFailure atomic.Pointer[failedCall]
}

type failedCall struct{ began, ended time.Time }

// New returns a tenant's ledger, reached through the routers that router returns,
// which must lead to its home cluster alone, as the gateway user.
func New(tenant snapshot.TenantID, router func() *route.Router, log *slog.Logger) *Ledger {
	return &Ledger{prefix: tenant.LedgerPrefix(), router: router, log: log}
}

func (l *Ledger) do(words ...string) []byte { return l.doLate(0, words...) }

// doLate is do for a client's command that has already used so much of its deadline.
func (l *Ledger) doLate(late time.Duration, words ...string) []byte {
	if format := l.format.Load(); format != 0 {
		return resp.Errorf("UNAVAILABLE %s", tooNew(format))
	}
	router := l.router()
	router.Late = late
	return router.Do(route.Call{Wire: resp.AppendCommand(nil, words...), To: l.target(router.Map())})[0]
}

func (l *Ledger) target(home *route.Map) route.Target {
	return home.Target(home.Place([]byte(l.prefix)))
}

// Away reports whether a call for a quota has failed within the last second, and
// the ledger's node has not come back since.
func (l *Ledger) Away() bool { return l.awaySince(l.quotaFailure.Load()) }

func (l *Ledger) awaySince(missed *failedCall) bool {
	if missed == nil || time.Since(missed.ended) >= time.Second {
		return false
	}
	home := l.router().Map()
	return home.Recovered(l.target(home)).Before(missed.began)
}

// evalForQuota runs a script for a quota, which can do without the ledger but cannot
// wait for it. It returns the elements of the reply, or nil.
func (l *Ledger) evalForQuota(script guardedScript, names []string, args ...string) [][]byte {
	return l.tryScript(&l.quotaFailure, script, names, args)
}

// evalForReport is promptly for INFO and the hit-rate curve. Its failures are kept apart, because a report
// that waited behind a slow command must not make the quotas do without the ledger.
func (l *Ledger) evalForReport(script guardedScript, names []string, args ...string) [][]byte {
	if l.Away() {
		return nil
	}
	return l.tryScript(&l.reportFailure, script, names, args)
}

// tryScript runs a script unless missed holds a recent failure, and records its own failure there.
func (l *Ledger) tryScript(missed *atomic.Pointer[failedCall], script guardedScript, names []string, args []string) [][]byte {
	const patience = 250 * time.Millisecond
	if l.awaySince(missed.Load()) {
		return nil
	}
	router, began := l.router(), time.Now()
	router.Follow(&snapshot.Policy{TimeoutMS: patience.Milliseconds()})
	reply := l.eval(router, script, names, args)
	if resp.IsError(reply) && missed == &l.quotaFailure {
		l.log.Warn("the ledger is away, so this gateway keeps to its own share of the quotas", "error", string(resp.Text(reply)))
	}
	if resp.IsError(reply) || l.formatTooNew(reply) {
		missed.Store(&failedCall{began, time.Now()})
	}
	return resp.Elements(reply)
}

// evalForClient runs a script that a client's command cannot do without, so it waits as long as that command may.
// late is the part of the tenant's deadline that is already used. It returns the elements of the reply, or nil.
func (l *Ledger) evalForClient(late time.Duration, script guardedScript, names []string, args ...string) [][]byte {
	router := l.router()
	router.Late = late
	reply := l.eval(router, script, names, args)
	if resp.IsError(reply) || l.formatTooNew(reply) {
		return nil
	}
	return resp.Elements(reply)
}

func (l *Ledger) eval(router *route.Router, script guardedScript, names, args []string) []byte {
	keys := make([]string, len(names), len(names)+1)
	for i, name := range names {
		keys[i] = l.prefix + name
	}
	keys = append(keys, l.prefix+"format")
	return router.Do(route.Eval(l.target(router.Map()), script.source(), keys, args...))[0]
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func millis(d time.Duration) string { return decimal(d.Milliseconds()) }

func integer(reply []byte) int64 {
	n, _ := resp.Integer(reply)
	return n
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
