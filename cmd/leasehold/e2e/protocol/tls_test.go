package protocol

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// connectTLS signs in to the first gateway, trusting only the given authority.
func (a *app) connectTLS(trusted *devstack.Certificates) *wire.Conn {
	a.Helper()
	conn, err := tls.Dial("tcp", a.gateways[0].Addr, trusted.ClientConfig())
	a.check(err)
	c := wire.Over(a.T, conn)
	c.Want(a.either("*", "%")+"[...", "HELLO", a.either("2", "3"), "AUTH", "default", a.tenant.Credential.Secret)
	return c
}

func (a *app) overwrite(path string, sources ...string) {
	a.Helper()
	var content []byte
	for _, source := range sources {
		text, err := os.ReadFile(source)
		a.check(err)
		content = append(content, text...)
	}
	a.check(os.WriteFile(path, content, 0o600))
}

func TestTLSOnBothSides(t *testing.T) {
	t.Parallel()
	front, back := devtest.Certificates(t), devtest.Certificates(t)
	stack := devtest.Stack(t, devstack.StackOptions{
		GatewayTLS: front, ClusterTLS: back,
		Clusters: []devstack.ClusterOptions{{Name: "alpha", Primaries: 2}, {Name: "solo-1", Kind: snapshot.KindStandalone}},
	})

	for _, tenant := range []api.NewTenant{{Mode: single}, {Mode: sharded}} {
		for _, protocol := range []int{2, 3} {
			t.Run(fmt.Sprintf("every kind of connection works/%s/RESP%d", tenant.Mode, protocol), func(t *testing.T) {
				useEveryKindOfConnection(appOn(t, stack, tenant, protocol), front)
			})
		}
	}

	t.Run("a client without TLS is not served", func(t *testing.T) {
		a := appOn(t, stack, api.NewTenant{}, 2)
		c := wire.Dial(t, a.gateways[0].Addr)
		c.Send("AUTH", a.tenant.Credential.Secret)
		c.WantClosed()
	})

	t.Run("the authorities of nodes are reloaded", func(t *testing.T) {
		a := appOn(t, stack, api.NewTenant{Mode: single}, 2)
		c, node, renewed := a.connectTLS(front), stack.Cluster("solo-1").Primaries()[0], devtest.Certificates(t)
		c.Want("+OK", "SET", "k", "v")
		// The admin's open connection outlives the change.
		a.ask(node, "CONFIG", "SET", "tls-cert-file", renewed.CertFile, "tls-key-file", renewed.KeyFile)

		// The tenant has no connection in RESP3 yet, so this needs a new one.
		a.protocol = 3
		fresh := a.connectTLS(front)
		fresh.Want("-UNAVAILABLE ...", "GET", "k")
		c.Want(`"v"`, "GET", "k")
		a.overwrite(back.CAFile, back.CAFile, renewed.CAFile)
		a.await(fresh, `"v"`, "GET", "k")
	})

	t.Run("the certificate for clients is reloaded", func(t *testing.T) {
		a := appOn(t, stack, api.NewTenant{}, 3)
		open, renewed := a.connectTLS(front), devtest.Certificates(t)
		// Half way, the files are not a pair, and the last good one still serves.
		a.overwrite(front.CertFile, renewed.CertFile)
		a.connectTLS(front).Want("+OK", "SET", "k", "v")
		a.overwrite(front.KeyFile, renewed.KeyFile)
		a.connectTLS(renewed).Want(`"v"`, "GET", "k")
		open.Want(`"v"`, "GET", "k")

		_, err := tls.Dial("tcp", a.gateways[0].Addr, front.ClientConfig())
		if _, refused := errors.AsType[*tls.CertificateVerificationError](err); !refused {
			t.Fatalf("a client that trusts only the old authority got: %v", err)
		}
	})
}

func useEveryKindOfConnection(a *app, trusted *devstack.Certificates) {
	c, other := a.connectTLS(trusted), a.connectTLS(trusted)
	large := strings.Repeat("0123456789", 100_000)
	c.Want("+OK", "MSET", "large", large, "a", "1", "b", "2")
	if got := c.Do("GET", "large").Text; got != large {
		a.Fatalf("%d of %d bytes came back", len(got), len(large))
	}
	c.Want(":3", "DBSIZE")
	c.Want(":2", "EVAL", counting, "1", "a")
	c.Want("+OK", "WATCH", "a")
	transact(c, "INCR a").Want("*[:3]")

	// The end of a block interrupts a read, which TLS must survive.
	c.Want(a.nullArray(), "BLPOP", "list", "0.01")
	c.SendRaw(pipeline("BLPOP list 0", "ECHO behind"))
	other.Want(":1", "RPUSH", "list", "v")
	c.Want(`*["list" "v"]`)
	c.Want(`"behind"`)

	c.Want(a.push(`"subscribe" "news" :1`), "SUBSCRIBE", "news")
	other.Want(":1", "PUBLISH", "news", "secret")
	c.Want(a.push(`"message" "news" "secret"`))
	c.Want("+OK", "QUIT")
	c.WantClosed()
}
