package protocol

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestHelloWithCredentialsOpensEitherProtocolOnOnePort(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		credential := a.tenant.Credential
		other := wire.SignIn(a.T, a.gateways[0].Addr, credential, 5-a.protocol)
		other.Want(":1", "HSET", "h", "f", "v")
		for _, user := range []string{credential.Username, "default"} {
			c := wire.Dial(a.T, a.gateways[0].Addr)
			c.SendRaw(pipeline(fmt.Sprintf("HELLO %d AUTH %s %s SETNAME app", a.protocol, user, credential.Secret),
				"CLIENT SETINFO LIB-NAME test", "CLIENT MAINT_NOTIFICATIONS ON", "CLUSTER SLOTS", "CLIENT GETNAME", "HGETALL h"))
			other.Send("HGETALL", "h")
			c.Want(a.either("*", "%") + fmt.Sprintf(`["server" "redis" "version" "7.4.0" "proto" :%d ...`, a.protocol))
			c.Want("+OK")
			c.Want("-ERR unknown subcommand...")
			c.Want("-ERR This instance has cluster support disabled")
			c.Want(`"app"`)
			c.Want(a.either("*", "%") + `["f" "v"]`)
			other.Want(a.either("%", "*") + `["f" "v"]`)
		}
	})
}

func TestUserDatabaseAndProtocolAreRestoredAfterABackendConnectionDrops(t *testing.T) {
	t.Parallel()
	everyWayAnew(t, func(a *app) {
		credential, err := a.stack.API.CreateCredential(a.Context(), a.tenant.Name, api.NewCredential{ReadOnly: true})
		a.check(err)
		c, reader, where := a.connect(0), wire.SignIn(a.T, a.gateways[0].Addr, credential, a.protocol), a.locate("h")
		hash := a.either("*", "%") + `["f" "v"]`
		c.Want(":1", "HSET", "h", "f", "v")
		reader.Want(hash, "HGETALL", "h")

		a.cut(where)
		// A command that races the cut may be told that its outcome is unknown.
		for _, client := range []*wire.Conn{c, reader} {
			if reply := client.Do("EXISTS", "h").String(); reply != ":1" && !strings.HasPrefix(reply, "-TIMEOUT") {
				a.Fatalf("got %s", reply)
			}
			client.Want(hash, "HGETALL", "h")
		}
		const write = "return redis.call('hset', KEYS[1], 'f', 'w')"
		reader.Want("-...", "EVAL", write, "1", "h")
		c.Want(`"v"`, "HGET", "h", "f")
		c.Want(":0", "EVAL", write, "1", "h")
	})
}

func TestNestedRepliesPassThroughWhole(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c := a.connect(0)
		const nested = "return {1, {{}, {redis.status_reply('FINE'), {redis.error_reply('MOVED 1 nowhere')}}, false}, '*2\\r\\n', ''}"
		const want = `*[:1 *[*[] *[+FINE *[-MOVED 1 nowhere]] nil] "*2\r\n" ""]`
		c.Want(want, "EVAL", nested, "1", "k")
		transact(c, "SET k v", "LPOP k", "EVALSHA "+sha(nested)+" 1 k").
			Want("*[+OK -WRONGTYPE Operation against a key holding the wrong kind of value " + want + "]")

		c.Want(a.either(`*[*["a" *["1.5"]] *[:1] "12345678901234567890" "text"]`, `*[%["a" *[,1.5]] ~[:1] (12345678901234567890 =txt:text]`), "EVAL",
			"return {{map={a={{double=1.5}}}}, {set={[1]=true}}, {big_number='12345678901234567890'}, {verbatim_string={format='txt', string='text'}}}", "0")
		c.Want(strings.Repeat("*[", 100)+":1"+strings.Repeat("]", 100), "EVAL", "local v = 1 for i = 1, 100 do v = {v} end return v", "0")

		large := strings.Repeat("$5\r\n-ERR\r\n", 30_000)
		c.Want("+OK", "SET", "large", large)
		c.Want(fmt.Sprintf(`*[%q nil "v"]`, large), "MGET", "large", "none", "k")
	})
}

func TestLateReplyReachesNobody(t *testing.T) {
	everyWay(t, func(a *app) {
		late, other, where := a.connect(0), a.connect(0), a.locate("k")
		late.Want("+OK", "MSET", "{k}a", "for the first", "{k}b", "for the second")
		a.setPolicy(api.PolicyPatch{TimeoutMS: new(int64(200))})
		resume := a.stall(where.node)
		late.SendRaw(pipeline("INCR {k}n", "GET {k}a"))
		late.Want("-TIMEOUT ...")
		late.Want("-TIMEOUT ...")
		a.setPolicy(api.PolicyPatch{TimeoutMS: new(int64(20_000))})

		other.Send("GET", "{k}b")
		late.Send("STRLEN", "{k}a")
		resume()
		other.Want(`"for the second"`)
		late.Want(":13")
		other.Want("+PONG", "PING")
		late.Want("+PONG", "PING")
	})
}

func TestReplyDoesNotWaitForAStalledCommandBehindIt(t *testing.T) {
	a := newApp(t, sharded, 2)
	healthy, stalled := a.tagOn("alpha"), a.tagOn("beta")
	c := a.connect(0)
	c.Want("+OK", "MSET", healthy, "v", stalled, "v")
	a.setPolicy(api.PolicyPatch{TimeoutMS: new(int64(60_000))})
	resume := a.stall(a.locate(stalled).node)
	c.SendRaw(pipeline("GET "+healthy, "DEL "+stalled))
	c.Want(`"v"`)
	resume()
	c.Want(":1")
}

func TestPipelinedRoundsOnOneKeyAnswerInOrder(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		const rounds = 1000
		c := a.connect(0)
		var commands []string
		for i := range rounds {
			commands = append(commands, "SET k "+strconv.Itoa(i), "GET k", "DEL k", "GET k")
		}
		c.SendRaw(pipeline(commands...))
		for i := range rounds {
			c.Want("+OK")
			c.Want(strconv.Quote(strconv.Itoa(i)))
			c.Want(":1")
			c.Want("nil")
		}
	})
}

func TestClientsThatVanishFreeTheirBackendConnections(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		states := [][]string{
			{"MULTI", "SET k v"}, {"WATCH k"}, {"WATCH k", "MULTI", "SET k v"}, {"SUBSCRIBE news"},
		}
		where := a.locate("k")
		var clients []*wire.Conn
		for range 3 {
			for _, commands := range states {
				c := a.connect(0)
				_, err := exchange(c, commands...)
				a.check(err)
				clients = append(clients, c)
			}
			blocked := a.connect(0)
			blocked.Send("BLPOP", "k", "0")
			clients = append(clients, blocked)
		}
		a.awaitBlocked(where, 3)
		a.awaitDedicated(3 * (3 + len(a.tenant.Clusters)))

		for i, c := range clients {
			if socket, ok := c.Conn.(*net.TCPConn); ok && i%2 == 0 {
				a.check(socket.SetLinger(0)) // a reset, in place of an orderly close
			}
			a.check(c.Close())
		}
		a.awaitDedicated(0)
		a.awaitBlocked(where, 0)
		a.connect(0).Want(":0", "EXISTS", "k")
	})
}
