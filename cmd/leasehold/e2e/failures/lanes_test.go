package failures

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

// holdWrites makes a node stall each connection at its next write, and serve the others.
func holdWrites(t *testing.T, node *devstack.Node) (release func()) {
	t.Helper()
	devtest.Check(t, node.Do(t.Context(), "CLIENT", "PAUSE", "60000", "WRITE").Error())
	return func() { devtest.Check(t, node.Do(t.Context(), "CLIENT", "UNPAUSE").Error()) }
}

// clog is longer than a connection may be stalled before new commands avoid it.
const clog = 50 * time.Millisecond

func TestStalledConnectionHoldsUpOnlyItsOwnClientAndKeepsItsOrder(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"small": 3, "large": 300 << 10} {
		t.Run(name, func(t *testing.T) {
			p := start(t, standalone())
			node, tenant := p.cluster.Primaries()[0], p.tenant(endless)
			stalled, other := p.signIn(tenant), p.signIn(tenant)
			stalled.Want("+OK", "SET", "k", strings.Repeat("v", size+1))
			stalled.Want("+OK", "SET", "k", "before")

			release := holdWrites(t, node)
			stalled.Send("SET", "k", strings.Repeat("v", size))
			awaitBlocked(t, node, "set")
			if name == "small" { // a large command never shares with small ones
				time.Sleep(clog)
			}
			stalled.Send("STRLEN", "k")
			other.Want(`"before"`, "GET", "k")
			release()
			stalled.Want("+OK")
			stalled.Want(":" + strconv.Itoa(size))
		})
	}
}

func TestWriteThatTimedOutIsNotOvertakenByItsClientsNextCommand(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		write          []string
		timeout, after string
	}{
		{[]string{"SET", "k", "new"}, "-TIMEOUT...", `"new"`},
		{[]string{"FLUSHDB"}, "-TIMEOUT the flush stopped...", "nil"},
	} {
		t.Run(test.write[0], func(t *testing.T) {
			p := start(t, standalone())
			node, tenant := p.cluster.Primaries()[0], p.tenant(patient)
			client := p.signIn(tenant)
			client.Want("+OK", "SET", "k", "old")
			p.follow(tenant, api.PolicyPatch{TimeoutMS: new(int64(500))})

			release := holdWrites(t, node)
			client.Want(test.timeout, test.write...)
			client.Want("-TIMEOUT...", "GET", "k") // on another connection it would have read "old"
			release()
			awaitReply(t, client, test.after, "GET", "k")
		})
	}
}
