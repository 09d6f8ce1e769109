package differential

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command/example"
	"example.com/leasehold/internal/snapshot"
)

// transcript sends bytes and a QUIT on a new connection, and returns all that
// comes back. It suits requests that get no reply, or several.
func transcript(t wire.T, addr, raw string) (replies []string) {
	t.Helper()
	c := wire.Dial(t, addr)
	c.SendRaw(raw + wire.Encode("QUIT"))
	for {
		reply, err := c.TryRead()
		if failure, ok := errors.AsType[*net.OpError](err); errors.Is(err, io.EOF) || ok && !failure.Timeout() {
			return replies
		} else if err != nil {
			t.Fatalf("%q: after %q: %v", raw, replies, err)
		}
		replies = append(replies, anonymous(reply).String())
	}
}

func (p *pair) sameTranscript(t wire.T, raw string) {
	t.Helper()
	if got, want := transcript(t, p.gateway, raw), transcript(t, p.plain, raw); !slices.Equal(got, want) {
		t.Fatalf("%.2000q\ngateway: %.200q\nValkey:  %.200q", raw, got, want)
	}
}

func (p *pair) signIn() string {
	return wire.Encode("AUTH", p.tenant.Credential.Username, p.tenant.Credential.Secret)
}

func TestRandomChangesOfConnectionStateGetValkeysReplies(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		rapid.Check(t, func(t *rapid.T) {
			salt := rapid.Uint64().Draw(t, "salt")
			seeds := rapid.SliceOfN(rapid.Uint64(), 1, 30).Draw(t, "steps")
			raw := p.signIn()
			for _, seed := range seeds {
				raw += generator{p, rand.New(rand.NewPCG(salt, seed))}.connectionStep()
			}
			p.sameTranscript(t, raw)
		})
	})
}

// connectionStep returns requests that change the connection, or show its state.
func (g generator) connectionStep() (raw string) {
	switch g.rand.IntN(8) {
	case 0:
		return wire.Encode("RESET") + g.requestBeforeSignIn() + g.signIn()
	case 1:
		raw = wire.Encode("MULTI")
		for range g.rand.IntN(4) {
			raw += g.connectionRequest(false)
		}
		return raw + wire.Encode(choose(g.rand, "EXEC", "EXEC", "DISCARD", "RESET")) + g.signIn()
	}
	return g.connectionRequest(true) + g.connectionRequest(true)
}

// requestBeforeSignIn leaves out those that Valkey answers with NOAUTH, and the
// gateway with what is wrong with them.
func (g generator) requestBeforeSignIn() string {
	for {
		request := g.connectionWords(true)
		if spec := specOf(request); spec != nil && spec.Accepts(len(request)) {
			return wire.Encode(request...)
		}
	}
}

func (g generator) connectionRequest(outsideMulti bool) string {
	request := g.connectionWords(outsideMulti)
	if g.chance(4) {
		return strings.Join(request, " ") + "\r\n"
	}
	if g.chance(8) && !strings.HasSuffix(strings.ToLower(request[0]), "subscribe") {
		request = example.Spoil(g.rand, request, 1)
	}
	return wire.Encode(request...)
}

func (g generator) connectionWords(outsideMulti bool) []string {
	// With one channel of each kind, UNSUBSCRIBE has no order to choose.
	lines := []string{
		"PING", "PING a", "ECHO a", "SELECT 0", "SELECT 1", "GET missing", "NOTHING a", "CLIENT nothing", "CLIENT", "CLIENT GETNAME", "CLIENT SETNAME a",
		"CLIENT SETINFO lib-name a", "CLIENT SETINFO nothing a", "CLIENT TRACKING OFF", "CLIENT CACHING YES", "CLIENT TRACKINGINFO",
		"HELLO", "HELLO 4", "HELLO x", "HELLO 3 SETNAME", "HELLO 3 AUTH a", "ACL WHOAMI", "AUTH a b c", "UNWATCH", "ROLE",
		"CLIENT REPLY ON",
	}
	if outsideMulti {
		lines = append(lines, "HELLO 2", "HELLO 3", "HELLO 3", "HELLO 3 SETNAME b", "CLIENT REPLY ON", "CLIENT REPLY SKIP", "CLIENT REPLY OFF",
			"CLIENT REPLY nothing", "SUBSCRIBE a", "SUBSCRIBE a a", "PSUBSCRIBE a*", "SSUBSCRIBE a", "UNSUBSCRIBE", "UNSUBSCRIBE a b",
			"PUNSUBSCRIBE", "SUNSUBSCRIBE", "EXEC", "DISCARD")
	}
	request := strings.Fields(choose(g.rand, lines...))
	request[0] = g.anyCase(request[0])
	return request
}

func TestSigningInGetsValkeysReplies(t *testing.T) {
	p := newPair(t, snapshot.ModeSingle)
	names := strings.NewReplacer("USER", p.tenant.Credential.Username, "SECRET", p.tenant.Credential.Secret, "; ", "\r\n")
	for _, lines := range []string{
		"GET k; PING; MULTI; EXEC; HELLO; HELLO 3; RESET; ACL LIST; CLIENT SETINFO lib-name a",
		"CLUSTER INFO; AUTH SECRET; CLUSTER INFO", "AUTH SECRET; CLIENT REPLY OFF; SUBSCRIBE a; PING; UNSUBSCRIBE; CLIENT REPLY ON",
		"AUTH SECRET; CLIENT REPLY SKIP; RESET; PING", "AUTH SECRET; CLIENT REPLY OFF; RESET; PING",
		"AUTH SECRET; PING", "AUTH default SECRET; PING", "AUTH USER SECRET; ACL WHOAMI; RESET; PING",
		"AUTH wrong; PING", "AUTH USER SECRET; AUTH USER wrong; ACL WHOAMI",
		"HELLO 3 AUTH USER wrong SETNAME a; GET k; AUTH SECRET; GET k; CLIENT GETNAME",
		"HELLO 3 SETNAME a AUTH default SECRET; GET k; CLIENT GETNAME",
		"HELLO 3 AUTH USER SECRET SETNAME 'a b'; GET k",
		"AUTH USER SECRET; MULTI; AUTH USER SECRET; PING; EXEC",
		"AUTH SECRET; SELECT 1; SET k one; HELLO 3 AUTH USER SECRET; GET k; RESET; AUTH SECRET; GET k",
		"AUTH SECRET; HELLO 3; CLIENT TRACKING ON OPTIN; CLIENT CACHING YES; CLIENT TRACKINGINFO; CLIENT TRACKINGINFO; PING; CLIENT TRACKINGINFO",
		"AUTH SECRET; MULTI; SET k v; QUIT; EXEC", "AUTH SECRET; CLIENT REPLY OFF; SET k v; CLIENT REPLY ON; GETDEL k",
	} {
		p.sameTranscript(t, names.Replace(lines)+"\r\n")
	}
}

func TestAMalformedRequestGetsItsOwnErrorBeforeSignIn(t *testing.T) {
	c := wire.Dial(t, devtest.SharedStack(t).Gateways[0].Addr)
	c.Want("-ERR unknown command 'NOTHING'...", "NOTHING")
	c.Want("-ERR unknown subcommand 'nothing'...", "CLIENT", "nothing")
	c.Want("-ERR wrong number of arguments for 'get' command", "GET")
	c.Want("-NOAUTH Authentication required.", "GET", "k")
}

func TestARefusedCommandGetsItsErrorInATransactionAndWhileSubscribed(t *testing.T) {
	c := newPair(t, snapshot.ModeSingle).connect(t, 2).gateway
	c.Want("+OK", "MULTI")
	c.Want("-ERR This instance has cluster support disabled", "CLUSTER", "LINKS")
	c.Want("-EXECABORT...", "EXEC")
	c.Want(`*["subscribe" "a" :1]`, "SUBSCRIBE", "a")
	c.Want("-ERR This instance has cluster support disabled", "CLUSTER", "LINKS")
}

// Valkey drops the byte 0xff, and never answers a line with a NUL in it.
func TestAnInlineRequestCanHoldAnyByte(t *testing.T) {
	c := newPair(t, snapshot.ModeSingle).connect(t, 2).gateway
	c.SendRaw("ECHO a\x00\xffb\n\x00PING\n")
	c.Want(`"a\x00\xffb"`)
	c.Want("-ERR unknown command...")
}

func TestInlineRequestsAreSplitAsValkeySplitsThem(t *testing.T) {
	p := newPair(t, snapshot.ModeSingle)
	for _, line := range []string{"", "\r", "  PING  ", `ECHO "a\x41\n\q" `, `ECHO 'a\'b\n'`, `ECHO "open`, `ECHO ""`, `ECHO 'a\'`, `ECHO "a\"`} {
		p.sameTranscript(t, p.signIn()+line+"\n")
	}
	pieces := []string{" ", " ", "\t", "\r", "\v", "\f", `"`, `"`, `'`, `'`, `\`, `\x`, "4", "1", "n", "a", "\xfe"}
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range 10 {
			line := choose(random, "ECHO ", "PUBSUB NUMSUB ")
			for range random.IntN(8) {
				line += choose(random, pieces...)
			}
			p.sameTranscript(t, p.signIn()+line+choose(random, "\n", "\r\n"))
		}
	})
}
