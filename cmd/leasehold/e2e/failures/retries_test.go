package failures

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/chaos"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// Each client checks every reply, and that its counter is between the INCRs that
// were acknowledged and those that may have run.
func TestCutConnectionsRepeatNoWriteAndCrossNoReply(t *testing.T) {
	p := start(t, standalone())
	node, tenants := p.cluster.Primaries()[0], []api.CreatedTenant{p.tenant(patient), p.tenant(patient)}
	var clients []*chaos.Client
	for i := range 8 {
		clients = append(clients, p.traffic(tenants[i%2], fmt.Sprint("tag", i/2), false))
	}
	cuts := 0
	devtest.Eventually(t, func() error {
		// Commands pile up behind the pause, so that the cut finds some under way.
		devtest.Check(t, node.Pause())
		time.Sleep(15 * time.Millisecond)
		devtest.Check(t, node.Resume())
		devtest.Check(t, node.Do(t.Context(), "CLIENT", "KILL", "TYPE", "normal").Error())
		time.Sleep(20 * time.Millisecond)
		cuts++
		if lost := p.metric("errors_total", `code="TIMEOUT"`); cuts < 60 || lost < 10 {
			return fmt.Errorf("%d cuts caught only %v commands", cuts, lost)
		}
		return nil
	})
	for _, client := range clients {
		devtest.Eventually(t, client.Progress())
	}
}

func TestReadIsRetriedAfterItsConnectionBreaksAndWriteIsNot(t *testing.T) {
	p := start(t, standalone())
	node, tenant := p.cluster.Primaries()[0], p.tenant(endless)
	reader, writer := p.signIn(tenant), p.signIn(tenant)
	for range 20 { // which earns retries
		writer.Want("+OK", "SET", "k", "1")
	}

	// The paused write holds up the read behind it, if that gets there within 20 ms.
	devtest.Eventually(t, func() error {
		devtest.Check(t, node.Do(t.Context(), "CLIENT", "PAUSE", "60000", "WRITE").Error())
		writer.Send("INCR", "k")
		time.Sleep(2 * time.Millisecond)
		reader.Send("GET", "k")
		awaitBlocked(t, node, "incr")
		devtest.Check(t, node.Do(t.Context(), "CLIENT", "KILL", "TYPE", "normal").Error())
		devtest.Check(t, node.Do(t.Context(), "CLIENT", "UNPAUSE").Error())
		writer.Want("-TIMEOUT the connection to the node broke...")
		reader.Want(`"1"`)
		if p.metric("retries_total") == 0 {
			return errors.New("no read was cut")
		}
		if all, its := p.metric("retries_total"), p.metric("node_retries_total", probe.Label("node", node.Addr)); its != all {
			return fmt.Errorf("the node has %v of %v retries", its, all)
		}
		return nil
	})
	writer.Want(`"1"`, "GET", "k")
}

// awaitBlocked waits until a node holds back a command.
func awaitBlocked(t *testing.T, node *devstack.Node, command string) {
	t.Helper()
	blocked := regexp.MustCompile(` flags=\w*b.* cmd=` + command + ` `)
	devtest.Eventually(t, func() error {
		if list, _ := node.Do(t.Context(), "CLIENT", "LIST").ToString(); !blocked.MatchString(list) {
			return fmt.Errorf("no %s is held back among:\n%s", command, list)
		}
		return nil
	})
}

// A replica whose primary is gone refuses every read and still answers probes, so
// only the budget holds retries back.
func TestRetriesAddAtMostATenthDuringAnOutage(t *testing.T) {
	const clients, rounds = 10, 100
	p := start(t, standalone())
	ctx, node, tenant := t.Context(), p.cluster.Primaries()[0], p.tenant(patient)
	var conns []*wire.Conn
	for range clients {
		conns = append(conns, p.signIn(tenant))
		conns[len(conns)-1].Want("nil", "GET", "k")
	}
	nobody := devtest.PlainValkey(t)
	devtest.Check(t, nobody.Kill())
	host, port, err := net.SplitHostPort(nobody.Addr)
	devtest.Check(t, err)
	devtest.Check(t, node.Do(ctx, "CONFIG", "SET", "replica-serve-stale-data", "no").Error())
	devtest.Check(t, node.Do(ctx, "REPLICAOF", host, port).Error())

	wide := append([]string{"MGET"}, slices.Repeat([]string{"k"}, 30)...)
	for range rounds {
		for _, conn := range conns {
			conn.Send(wide...)
		}
		for _, conn := range conns {
			conn.Want("-UNAVAILABLE...")
		}
	}
	stats, err := node.Do(ctx, "INFO", "commandstats").ToString()
	devtest.Check(t, err)
	match := regexp.MustCompile(`cmdstat_mget:.*rejected_calls=(\d+)`).FindStringSubmatch(stats)
	if match == nil {
		t.Fatalf("the node got no MGET: %s", stats)
	}
	got, err := strconv.Atoi(match[1])
	devtest.Check(t, err)
	const asked = clients * rounds
	if retries := got - asked; retries < 1 || retries > (asked+clients)/10 {
		t.Errorf("the node got %d commands for %d", got, asked)
	}
}
