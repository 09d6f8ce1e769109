package failures

import (
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// wantFlushStopped sends what a library does that ignores the error of its SELECT.
func (p platform) wantFlushStopped(tenant api.CreatedTenant, database, refusal string) {
	p.t.Helper()
	for _, opening := range []string{"", "MULTI"} {
		c := p.signIn(tenant)
		if opening != "" {
			c.Want("+OK", opening)
		}
		c.SendRaw(wire.Encode("SELECT", database) + wire.Encode("EXEC") + wire.Encode("FLUSHDB"))
		c.Want(refusal)
		c.WantClosed()
	}
	c := p.signIn(tenant)
	c.Want("-ERR the script cannot have database...", "EVAL", "pcall(redis.call, 'select', "+database+") return redis.call('del', KEYS[1])", "1", "job")
	c.Want(refusal, "MOVE", "job", database)
	c.Want(`"queued"`, "GET", "job")
}

func TestAClientThatCannotHaveItsDatabaseDoesNotCarryOnInAnother(t *testing.T) {
	p := start(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, Settings: devstack.Settings{"databases": "12"}})
	tenant := p.tenantLike(api.NewTenant{Quota: api.QuotaPatch{Databases: new(int64(8))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(patient)), NotifyKeyspaceEvents: new("Ex")}})
	c := p.signIn(tenant)
	c.Want("+OK", "SET", "job", "queued")
	p.wantFlushStopped(tenant, "8", "-ERR DB index is out of range of the tenant's quota...")

	// Half of the cluster's numbers are kept for other tenants.
	for database := 1; database <= 4; database++ {
		c.Want("+OK", "SELECT", strconv.Itoa(database))
	}
	p.wantFlushStopped(tenant, "5", "-ERR cluster alpha has no database to spare...")
	p.signIn(p.tenant(patient)).Want("+PONG", "PING")

	devtest.Check(t, p.Tenantd.Kill())
	p.wantFlushStopped(tenant, "6", "-UNAVAILABLE the first use of a database...")
	c = p.signIn(tenant)
	c.Want("+OK", "SELECT", "4")
	c.Want("+OK", "CONFIG", "SET", "notify-keyspace-events", "xE")
	c.Want("-UNAVAILABLE ...", "CONFIG", "SET", "notify-keyspace-events", "Eg")
}

func TestATransactionThatIsRefusedAfterItsSelectEndsTheConnection(t *testing.T) {
	p := start(t, unwatched(0))
	tenant := p.tenant(patient)
	for refused, code := range map[string]string{"SET b v": "CROSSSLOT", "SETRANGE a 500000000 v": "ERR", "MONITOR": "NOPERM"} {
		c := p.signIn(tenant)
		c.SendRaw(strings.ReplaceAll("MULTI;SELECT 1;SET a v;"+refused+";EXEC;FLUSHDB;", ";", "\r\n"))
		for _, reply := range []string{"+OK", "+QUEUED", "+QUEUED", "-" + code + " ...", "-EXECABORT ..."} {
			c.Want(reply)
		}
		c.WantClosed()
	}
}

func TestATransactionThatOutgrowsTheQuotaIsRefusedAsItIsQueued(t *testing.T) {
	p := start(t, standalone())
	c := p.signIn(p.tenantLike(api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(4 << 20))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(patient))}}))
	c.Want("+OK", "MULTI")
	c.Want("+QUEUED", "SET", "a", strings.Repeat("v", 3<<20))
	c.Want("-OOM ...", "SET", "b", strings.Repeat("v", 3<<20))
	c.Want("-EXECABORT Transaction discarded because of: OOM ...", "EXEC")
}

func TestWaitCountsTheReplicasThatHaveTheClientsWrites(t *testing.T) {
	p := start(t, unwatched(1))
	tenant, lagging := p.tenant(patient), p.cluster.Primaries()[0]
	for _, primary := range p.cluster.Primaries() {
		awaitInfo(t, p.cluster.Replicas(primary)[0], "replication", "master_link_status:up")
	}
	c, here, elsewhere := p.signIn(tenant), p.keyOn(lagging, "here"), p.keyOn(p.another(lagging), "elsewhere")
	// Redisson takes a lock so.
	c.Want(":1", "EVAL", "return redis.call('hincrby', KEYS[1], 'owner', 1)", "1", here)
	awaitReply(t, c, ":1", "WAIT", "0", "10")
	c.Want(":1", "WAIT", "2", "50")

	replica := p.cluster.Replicas(lagging)[0]
	devtest.Check(t, replica.Pause())
	c.Want("+OK", "SET", elsewhere, "v")
	c.Want(":1", "WAIT", "1", "0")
	c.Want(":1", "DEL", here)
	c.Want(":0", "WAIT", "1", "100")
	c.Want(":0", "WAIT", "0", "10")
	c.Send("WAIT", "1", "0")
	devtest.Check(t, replica.Resume())
	c.Want(":1")
	c.Want(":1", "DBSIZE")

	// Other nodes still have their replicas, whichever is the tenant's own.
	for _, primary := range p.cluster.Primaries()[:2] {
		devtest.Check(t, p.cluster.Replicas(primary)[0].Kill())
		awaitInfo(t, primary, "replication", "connected_slaves:0")
		c.Want("+OK", "SET", p.keyOn(primary, "alone"), "v")
		for _, wanted := range []string{"0", "1", "1"} {
			c.Want(":0", "WAIT", wanted, "20")
		}
	}
}

func TestEventsAndDatabasesGoOnAfterAFailoverWithoutTheControlPlane(t *testing.T) {
	p := start(t, devstack.ClusterOptions{Replicas: 1})
	tenant, victim := p.tenantLike(api.NewTenant{Policy: api.PolicyPatch{TimeoutMS: new(int64(patient)), NotifyKeyspaceEvents: new("Kg")}}), p.cluster.Primaries()[0]
	c, listener, key, replica := p.signIn(tenant), p.signIn(tenant), p.keyOn(victim, "k"), p.cluster.Replicas(victim)[0]
	c.Want("+OK", "SELECT", "3")
	c.Want("+OK", "SET", key, "v")
	c.Want(":1", "WAIT", "1", "0")
	listener.Want(`*["subscribe"...`, "SUBSCRIBE", "__keyspace@3__:"+key)
	awaitUsers(t, victim, replica)
	devtest.Check(t, p.Tenantd.Kill())

	c.Want(":1", "INCR", "{"+key+"}unconfirmed")
	devtest.Check(t, victim.Kill())
	awaitReply(t, c, `"v"`, "GET", key)
	c.Want(":0", "WAIT", "1", "20")
	c.Want(":0", "WAIT", "1", "20")
	listener.Want(`*["subscribe"...`, "SUBSCRIBE", "__keyspace@3__:"+key) // It is confirmed once the gateway listens everywhere.
	c.Want(":1", "DEL", key)
	listener.Want(`*["message" "__keyspace@3__:` + key + `" "del"]`)
}

func TestADatabaseThatALoweredQuotaHasTakenAwayEndsTheConnection(t *testing.T) {
	p := start(t, standalone())
	tenant := p.tenantLike(api.NewTenant{Quota: api.QuotaPatch{Databases: new(int64(32))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(patient))}})
	p.signIn(tenant).Want("+OK", "SELECT", "20")
	_, err := p.API.UpdateTenant(t.Context(), tenant.Name, api.TenantPatch{Quota: api.QuotaPatch{Databases: new(int64(16))}})
	devtest.Check(t, err)
	c := p.signIn(tenant)
	c.Want("-ERR DB index is out of range", "SELECT", "21")
	c.Want("-ERR DB index is out of range of the tenant's quota...", "SELECT", "20")
	c.WantClosed()
}
