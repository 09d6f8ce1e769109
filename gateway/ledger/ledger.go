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
	// format is the later format that the ledger was last found in, or 0.
	format atomic.Int64
	// quotaFailure is the last failed call of evalForQuota, and reportFailure that of evalForReport. Either may be
	// nil.
	quotaFailure, reportFailure atomic.Pointer[failedCall]
}

type failedCall struct{ began, ended time.Time }

// New returns a tenant's ledger. The routers that router returns must lead to the tenant's home cluster alone, as
// the gateway user.
func New(tenant snapshot.TenantID, router func() *route.Router, log *slog.Logger) *Ledger {
	return &Ledger{prefix: tenant.LedgerPrefix(), router: router, log: log}
}

func (l *Ledger) do(words ...string) []byte { return l.doLate(0, words...) }

// doLate is do for a client's command that has already used the time late of its deadline.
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

// evalForQuota runs a script for a quota, which can do without the ledger but cannot wait long for it. It returns
// the elements of the reply, or nil.
func (l *Ledger) evalForQuota(script guardedScript, names []string, args ...string) [][]byte {
	return l.tryScript(&l.quotaFailure, script, names, args)
}

// evalForReport is evalForQuota for INFO's figures and the hit-rate curve. Its failures are recorded apart,
// because a report that waited behind a slow command must not make the quotas do without the ledger.
func (l *Ledger) evalForReport(script guardedScript, names []string, args ...string) [][]byte {
	if l.Away() {
		return nil
	}
	return l.tryScript(&l.reportFailure, script, names, args)
}

// quotaTimeout is the deadline of evalForQuota and evalForReport.
const quotaTimeout = 250 * time.Millisecond

// tryScript runs a script unless missed holds a recent failure, and records its own failure there.
func (l *Ledger) tryScript(missed *atomic.Pointer[failedCall], script guardedScript, names []string, args []string) [][]byte {
	if l.awaySince(missed.Load()) {
		return nil
	}
	router, began := l.router(), time.Now()
	router.Follow(&snapshot.Policy{TimeoutMS: quotaTimeout.Milliseconds()})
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
