package protocol

import (
	"fmt"
	"testing"

	"example.com/leasehold/tenantd/api"
)

// redirected returns how a subscriber to invalidations is told of a key.
func (a *app) redirected(key string) string {
	return a.either(fmt.Sprintf(`*["message" "__redis__:invalidate" *[%q]]`, key), invalidation(key))
}

func TestRedirectReachesASubscriberOnAnyGateway(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		for gateway := range a.gateways {
			target, writer := a.connect(gateway), a.connect(1)
			id := target.Do("CLIENT", "ID").Text
			target.Want(a.push(`"subscribe" "__redis__:invalidate" :1`), "SUBSCRIBE", "__redis__:invalidate")
			c := a.cachingClient(0, "REDIRECT", id)
			c.Want(":"+id, "CLIENT", "GETREDIR")
			for _, key := range []string{a.key("first"), a.key("second")} {
				c.read(key)
				a.beside().connect(0).Want(":1", "INCR", key)
				writer.Want(":...", "INCR", a.key("unread"))
				writer.Want(":...", "INCR", key)
				target.Want(a.redirected(key))
			}
			c.Want("+PONG", "PING")
			c.Want("+RESET", "RESET")
		}
	})
}

func TestRedirectToAConnectionThatHasGoneIsReported(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		for gateway := range a.gateways {
			target := a.connect(gateway)
			id := target.Do("CLIENT", "ID").Text
			target.Want(">[...", "SUBSCRIBE", "__redis__:invalidate")
			c := a.cachingClient(0, "REDIRECT", id)
			c.read(a.key("k"))
			target.Want("+OK", "QUIT")
			target.WantClosed()
			a.await(c.Conn, `*["__redis__:invalidate" :0]`, "PUBSUB", "NUMSUB", "__redis__:invalidate")
			a.connect(1).Want(":...", "INCR", a.key("k"))
			c.Want(`>["tracking-redir-broken" :` + id + "]")
		}
		a.connect(0).Want("-ERR The client ID you want redirect to does not exist", "CLIENT", "TRACKING", "ON", "REDIRECT", "1")
	})
}

func TestTrackingIsOfTheKeyInTheClientsDatabase(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		c, first, second := a.cachingClient(0), a.connect(1), a.connect(1)
		c.Want("+OK", "SELECT", "1")
		second.Want("+OK", "SELECT", "1")
		c.read(a.key("k"))
		first.Want(":1", "INCR", a.key("k"))
		c.wantSilence(second)
		first.Want(":1", "MOVE", a.key("k"), "1")
		c.Want(invalidation(a.key("k")))
	})
}

func TestBroadcastTellsOfEveryChangeUnderItsPrefixesWhileTheTenantHasTheEvents(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		a.wantWords(a.connect(0).Want("-NOPERM ...", "CLIENT", "TRACKING", "ON", "BCAST"), "admin", "notify_keyspace_events")
		a.setPolicy(api.PolicyPatch{NotifyKeyspaceEvents: new("A")})
		c, writer := a.cachingClient(0, "BCAST", "PREFIX", a.key("a"), "PREFIX", a.key("b")), a.connect(1)
		c.Want("-ERR Prefix ...", "CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", a.key("ab"))
		a.beside().connect(0).Want(":1", "INCR", a.key("a-theirs"))
		wantOnly(c, writer, a.key("a1"), a.key("c"))
		writer.Want("+OK", "SELECT", "4")
		wantOnly(c, writer, a.key("b"), a.key(""))
		writer.Want("+OK", "FLUSHDB")
		c.Want(invalidation(a.key("b")))

		a.setPolicy(api.PolicyPatch{NotifyKeyspaceEvents: new("Ex")})
		c.WantClosed()
	})
}
