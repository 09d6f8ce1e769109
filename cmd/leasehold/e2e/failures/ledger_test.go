package failures

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func (p platform) ledgerOf(tenant api.CreatedTenant) *devstack.Node {
	p.t.Helper()
	return p.owner(probe.Locate(p.t, p.Stack, tenant.Name).ID.LedgerPrefix())
}

func TestLosingTheLedgerStopsNoWriteElsewhereAndKeepsTheRate(t *testing.T) {
	const quota = 200
	t.Parallel()
	for name, harm := range harms() {
		t.Run(name, func(t *testing.T) {
			p := start(t, unwatched(0))
			second, err := p.StartGateway(t.Context())
			devtest.Check(t, err)
			tenant := p.tenantLike(api.NewTenant{Quota: api.QuotaPatch{OpsPerSecond: new(int64(quota))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(patient))}})
			ledger := p.ledgerOf(tenant)
			key, value := p.keyOn(p.another(ledger), "key"), strings.Repeat("v", 4<<10)
			clients := []*wire.Conn{p.signIn(tenant), wire.SignIn(t, second.Addr, tenant.Credential, 2)}
			// flood writes as fast as it can through each gateway, which uses up any credit.
			flood := func(d time.Duration) (perSecond float64) {
				var written atomic.Int64
				var running sync.WaitGroup
				began := time.Now()
				for _, client := range clients {
					running.Go(func() {
						for time.Since(began) < d {
							err := client.TryWrite(wire.Encode("SET", key, value))
							reply, readErr := client.TryRead()
							if err != nil || readErr != nil || reply.String() != "+OK" {
								t.Errorf("a write got %s, %v, %v", reply, err, readErr)
								return
							}
							written.Add(1)
						}
					})
				}
				running.Wait()
				return float64(written.Load()) / time.Since(began).Seconds()
			}

			flood(2 * time.Second)
			devtest.Check(t, harm(ledger.Process))
			if rate := flood(6 * time.Second); rate > 2*quota {
				t.Errorf("%.0f writes a second, on a quota of %d", rate, quota)
			}
			p.signIn(tenant).Want("+OK", "SET", key, "from a new client")
		})
	}
}

// The tenant has no credit yet, and asking the ledger for some takes its whole deadline.
func TestFirstWriteDoesNotWaitForASilentLedger(t *testing.T) {
	p := start(t, unwatched(0))
	tenant := p.tenant(endless / 2)
	ledger, client := p.ledgerOf(tenant), p.signIn(tenant)
	key := p.keyOn(p.another(ledger), "key")
	devtest.Check(t, ledger.Pause())
	client.Want("+OK", "SET", key, "v")
}

func TestNewScriptDoesNotWaitForASilentLedger(t *testing.T) {
	p := start(t, unwatched(0))
	tenant := p.tenant(endless)
	ledger, client := p.ledgerOf(tenant), p.signIn(tenant)
	key := p.keyOn(p.another(ledger), "key")
	client.Want(":1", "EVAL", "return redis.call('INCR', KEYS[1])", "1", key)
	devtest.Check(t, ledger.Pause())
	client.Want(":3", "EVAL", "return redis.call('INCRBY', KEYS[1], 2)", "1", key)
}
