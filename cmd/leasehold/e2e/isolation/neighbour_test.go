package isolation

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command/example"
)

// neighbour is a tenant with a marker in all that it holds. It has keys and
// channels that are named with the marker, and others with the examples' names.
type neighbour struct {
	*tenant
	marker string
	// prefix is a hash tag that the neighbour and the other tenant have on one node.
	prefix string
	// scripts holds the SHA-1 of a script with the marker, and then of the examples' script.
	scripts []string
	keys    map[string]string

	client, subscriber, tracker, watcher, blocked *wire.Conn
}

func newNeighbour(t *testing.T, other *tenant) *neighbour {
	t.Helper()
	n := &neighbour{tenant: newTenant(t, other.Mode, 3, "Eg"), marker: "marker" + rand.Text()}
	n.client, n.subscriber, n.tracker, n.watcher, n.blocked = n.connect(t), n.connect(t), n.connect(t), n.connect(t), n.connect(t)
	for _, c := range []*wire.Conn{n.client, n.subscriber, n.tracker, n.watcher, n.blocked} {
		c.Want("+OK", "CLIENT", "SETNAME", n.marker)
	}
	n.fill(t, other)
	n.keys = contents(t, n.client)

	n.tracker.Want("+OK", "CLIENT", "TRACKING", "ON")
	for key := range selectedContents(t, n.client) {
		n.tracker.Want(":1", "EXISTS", key)
		if n.client.Do("TYPE", key).Text == "stream" { // A stream is never cached.
			n.tracker.Want(`>["invalidate" *["` + key + `"]]`)
		}
		if strings.HasPrefix(key, n.prefix) {
			n.watcher.Want("+OK", "WATCH", key)
		}
	}
	for _, name := range []string{n.marker, "a", "b", "c"} {
		n.subscriber.Want(">[...", "SUBSCRIBE", name)
		n.subscriber.Want(">[...", "SSUBSCRIBE", name)
	}
	n.subscriber.Want(">[...", "PSUBSCRIBE", n.marker+"?")
	n.subscriber.Want(">[...", "PSUBSCRIBE", "*")
	n.blocked.Send("BLPOP", n.prefix+"listb", "0")
	return n
}

// fill stores the scripts, and keys on every node.
func (n *neighbour) fill(t *testing.T, other *tenant) {
	t.Helper()
	filled := make(map[string]bool)
	for i := 0; n.prefix == "" || len(filled) < len(n.Databases())/len(n.Placement.Databases[0].Numbers()); i++ {
		if i == 1000 {
			t.Fatalf("hash tags reach %d nodes, and the tenants share %q", len(filled), n.prefix)
		}
		tag := fmt.Sprintf("{%d}", i)
		node := n.Holder(t, tag).Node
		if !filled[node.Addr] {
			n.client.Want("+OK", "SET", tag+n.marker, n.marker, "EX", "100000")
			filled[node.Addr] = true
		}
		if n.prefix == "" && other.Holder(t, tag).Node == node {
			n.prefix = tag
		}
	}

	n.scripts = []string{
		n.client.Want(`"...`, "SCRIPT", "LOAD", "return '"+n.marker+"'").Text,
		succeed(t, n.client, example.Seed(n.prefix+n.marker)...)[0].Text,
	}
	for line := range strings.Lines(`SELECT 1
		MSET @stringa % @hasha % @% %
		SELECT 0
		MSET @stringa % @stringb % @numbera % @numberb % @new % @missing %
		HSET @hasha a % % %
		HSET @hashb a % % %
		RPUSH @lista % %
		SADD @seta %
		SADD @setb %
		ZADD @zseta 1 %
		ZADD @zsetb 1 %
		GEOADD @geoa 15 37 %
		PFADD @hlla %
		XADD @streama 1-1 % %
		XGROUP CREATE @streama readers 0
		XREADGROUP GROUP readers % STREAMS @streama >`) {
		succeed(t, n.client, strings.Fields(strings.NewReplacer("@", n.prefix, "%", n.marker).Replace(line)))
	}
}

// showsIn reports whether a reply holds the marker, or a name of the neighbour's.
func (n *neighbour) showsIn(reply wire.Value) bool {
	secrets := []string{n.marker, n.Name, n.credential.Secret}
	for _, db := range n.Placement.Databases {
		secrets = append(secrets, db.ReadWrite.Name, db.ReadOnly.Name, db.Housekeeping.Name)
	}
	text := reply.String()
	return slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) })
}

// wantUndisturbed checks everything that the neighbour holds. Each waiting client
// is sent something of the neighbour's own, and must have got nothing before it.
func (n *neighbour) wantUndisturbed(t *testing.T) {
	t.Helper()
	wantContents(t, n.client, n.keys)
	n.client.Want("*[:1 :1]", "SCRIPT", "EXISTS", n.scripts[0], n.scripts[1])
	n.client.Want(`"`+n.marker+`"`, "EVALSHA", n.scripts[0], "0")

	n.watcher.Want("+OK", "MULTI")
	n.watcher.Want("+QUEUED", "GET", n.prefix+"stringa")
	n.watcher.Want(`*["`+n.marker+`"]`, "EXEC")

	n.client.Want(":1", "RPUSH", n.prefix+"listb", "own")
	n.blocked.Want(`*["` + n.prefix + `listb" "own"]`)
	n.subscriber.Want(`>["pmessage" "*" "__keyevent@0__:del" "` + n.prefix + `listb"]`)

	// A client publishes on the home cluster, and a script where its keys are.
	for _, publish := range [][]string{{"PUBLISH", "last", "own"}, inLua(n.prefix, []string{"PUBLISH", "last", "own"})} {
		succeed(t, n.client, publish)
		n.subscriber.Want(`>["pmessage" "*" "last" "own"]`)
	}

	last := n.prefix + n.marker + "stringa"
	n.client.Want("+OK", "SET", last, "own")
	for {
		push := n.tracker.Want(`>["invalidate" *["...`)
		for _, key := range push.Items[1].Texts() {
			if key == last {
				return
			}
			t.Errorf("%s was invalidated", key)
		}
	}
}
