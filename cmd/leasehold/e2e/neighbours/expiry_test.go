package neighbours

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// metered is a tenant on nodes of its own, whose data a test puts there directly.
type metered struct {
	t      *testing.T
	stack  *devstack.Stack
	tenant api.CreatedTenant
	client *wire.Conn
	// db holds the keys with the hash tag {a}.
	db probe.Database
}

// startMetered turns the nodes' own expiry off, so that only commands delete expired keys.
func startMetered(t *testing.T, kind snapshot.Kind, memoryBytes int64) *metered {
	t.Helper()
	name := map[snapshot.Kind]string{snapshot.KindStandalone: "solo", snapshot.KindCluster: "alpha"}[kind]
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{
		Name: name, Kind: kind, MaxMemory: 2 << 30,
		Settings: devstack.Settings{"enable-debug-command": "local", "busy-reply-threshold": "60000", "cluster-node-timeout": "60000"},
	}}})
	wanted := roomy(name)
	wanted.Quota.MemoryBytes = new(memoryBytes)
	m := &metered{t: t, stack: stack, tenant: devtest.Tenant(t, stack, wanted)}
	m.client, m.db = signIn(t, stack.Gateways[0], m.tenant), probe.Locate(t, stack, m.tenant.Name).Holder(t, "{a}")
	m.onNode("DEBUG", "SET-ACTIVE-EXPIRE", "0")
	return m
}

func (m *metered) onNode(words ...string) {
	m.t.Helper()
	devtest.Check(m.t, m.db.Node.DoIn(m.t.Context(), m.db.Number, words...).Error())
}

// each runs a statement on the node for i from 1 to count, in steps.
func (m *metered) each(count, step int, statement string) {
	m.t.Helper()
	for first := 1; first <= count; first += step {
		m.onNode("EVAL", fmt.Sprintf("for i = %d, %d do %s end return 1", first, min(count, first+step-1), statement), "0")
	}
}

// awaitUse writes, which makes the gateway take readings, until INFO shows use within bounds.
func (m *metered) awaitUse(least, most int64) {
	m.t.Helper()
	// The meter works in short steps, of which a busy machine takes few in a second.
	devtest.EventuallyWithin(m.t, 3*time.Minute, func() error {
		m.client.Want("+OK", "SET", "{a}written", "v")
		if use := probe.InfoNumber(m.t, m.client.Do("INFO", "memory").Text, "used_memory"); use < least || use > most {
			return fmt.Errorf("use is %d, want %d to %d", use, least, most)
		}
		return nil
	})
}

// perScript returns how much a count grows for each script on the node, until that has run some more.
func (m *metered) perScript(count func() int64) int64 {
	m.t.Helper()
	// Inside the database the meter's scripts are the only callers of DBSIZE, at least once each.
	scripts := func() int { return devtest.Calls(m.t, "dbsize", m.db.Node) }
	scriptsBefore, before := scripts(), count()
	devtest.Eventually(m.t, func() error {
		if m.client.Want("+OK", "SET", "{a}written", "v"); scripts() < scriptsBefore+8 {
			return fmt.Errorf("the meter has made %d calls", scripts()-scriptsBefore)
		}
		return nil
	})
	return (count() - before) / int64(scripts()-scriptsBefore)
}

func TestAMassExpiryIsLeftToTheNodesOwnSteps(t *testing.T) {
	t.Parallel()
	const expiring, lasting = 300_000, 20
	for _, kind := range []snapshot.Kind{snapshot.KindStandalone, snapshot.KindCluster} {
		t.Run(string(kind), func(t *testing.T) {
			m := startMetered(t, kind, 128<<20)
			gateway := m.stack.Gateways[0]
			neighbour := signIn(t, gateway, devtest.Tenant(t, m.stack, roomy(m.tenant.Clusters[0])))
			// If these were taken as a sample of all, the tenant would seem to be far over its quota.
			m.each(lasting, lasting, "redis.call('set', '{a}lasting:' .. i, string.rep('v', 50000))")
			m.each(expiring, 20_000, "redis.call('set', '{a}' .. i, 'v')")
			m.awaitUse(30*expiring, 128<<20)

			// The gateway would delete the first keys before the last had expired.
			devtest.Check(t, gateway.Pause())
			m.each(expiring, 20_000, "redis.call('pexpire', '{a}' .. i, 1)")
			devtest.Check(t, gateway.Resume())
			expired := func() int64 { return infoNumber(t, m.db.Node, "expired_keys") }
			if each := m.perScript(expired); each > 10_000 {
				t.Errorf("each of the meter's calls deleted %d expired keys", each)
			}

			drawn := devtest.Calls(t, "randomkey", m.db.Node)
			m.client.Want(`"{a}...`, "RANDOMKEY")
			if devtest.Calls(t, "randomkey", m.db.Node) > drawn {
				t.Error("the node was sent RANDOMKEY while nearly all keys had expired")
			}
			neighbour.Want("+OK", "SET", "{a}", "v")

			m.onNode("DEBUG", "SET-ACTIVE-EXPIRE", "1")
			m.awaitUse(lasting*50_000, 2*lasting*50_000)
			m.client.Want(":"+strconv.Itoa(lasting), append([]string{"EXISTS"}, numbered("{a}lasting:%d", 1, lasting+1)...)...)
			neighbour.Want(`"v"`, "GET", "{a}")
		})
	}
}

func TestKeysWithVeryLongNamesAreMeasuredAndEvictedAFewAtATime(t *testing.T) {
	t.Parallel()
	const keys, nameBytes = 60, 512 << 10
	m := startMetered(t, snapshot.KindStandalone, 128<<20)
	m.each(keys, 10, fmt.Sprintf("redis.call('set', i .. string.rep('k', %d), 'v')", nameBytes))
	m.awaitUse(keys*nameBytes*9/10, keys*nameBytes*3/2)
	measured := func() int64 { return int64(devtest.Calls(t, "memory|usage", m.db.Node)) }
	if each := m.perScript(measured); each > 16 {
		t.Errorf("each of the meter's calls looked at %d keys", each)
	}

	_, err := m.stack.API.UpdateTenant(t.Context(), m.tenant.Name, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(8 << 20))}})
	devtest.Check(t, err)
	m.awaitUse(0, 9<<20)
	if left := m.db.Keys(t); left < 5 || left > 20 {
		t.Errorf("%d keys are left, want about 12", left)
	}
}

func TestStreamsWithManyConsumersAreAllMeasuredAFewAtATime(t *testing.T) {
	t.Parallel()
	const streams = 48
	m := startMetered(t, snapshot.KindStandalone, 128<<20)
	m.each(streams, 1, `local key = 's' .. i
		for g = 1, 128 do
			redis.call('xgroup', 'create', key, g, '$', 'mkstream')
			for c = 1, 128 do redis.call('xgroup', 'createconsumer', key, g, c) end
		end`)
	one, err := m.db.Node.DoIn(t.Context(), m.db.Number, "MEMORY", "USAGE", "s1", "SAMPLES", "0").AsInt64()
	devtest.Check(t, err)
	// Writing to a big key makes the meter list it, if it has not yet come upon it.
	for _, key := range numbered("s%d", 1, streams+1) {
		m.client.Want(`"1-1"`, "XADD", key, "1-1", "field", strings.Repeat("v", 128<<10))
	}
	whole := streams * (one + 128<<10)
	m.awaitUse(whole*97/100, whole*110/100)
	measured := func() int64 { return int64(devtest.Calls(t, "memory|usage", m.db.Node)) }
	if each := m.perScript(measured); each > streams/2 {
		t.Errorf("each of the meter's calls looked at %d streams", each)
	}
	m.awaitUse(whole*97/100, whole*110/100)
}
