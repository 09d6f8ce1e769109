package tenantd_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/store"
)

// awaitSlow waits until a tenant's slow commands are these, in any order.
func (d *daemon) awaitSlow(tenant string, want ...string) {
	d.t.Helper()
	slices.Sort(want)
	devtest.Eventually(d.t, func() error {
		commands, err := d.ListSlowCommands(d.t.Context(), tenant)
		var got []string
		for _, c := range commands.Items {
			if c.Command != "CLIENT SETNAME" && c.Command != "PING" { // the test client's own
				got = append(got, fmt.Sprint(c.Command, " ", c.Name(), " ", c.Cut))
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

func TestSlowCommandsAreAttributedOnceAndWithoutValues(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Settings: devstack.Settings{
		"commandlog-execution-slower-than": "0", "commandlog-slow-execution-max-len": "1024",
	}})
	d, node := start(t, tenantd.Config{}, c), c.Nodes()[0]
	cart := d.create(single("cart"))
	d.create(single("other"))
	as := func(commands ...[]string) {
		do := signIn(t, node, c.Admin, cart.Placement.Databases[0].Number)
		for _, command := range append([][]string{{"CLIENT", "SETNAME", cart.ID.ClientName()}}, commands...) {
			devtest.Check(t, do(command...))
		}
	}
	long, many := strings.Repeat("k", 200), slices.Repeat([]string{"hunter2"}, 40)
	as([]string{"set", binaryKey, "hunter2"}, []string{"GETRANGE", long, "0", "1"},
		[]string{"EVAL", "return 'hunter2'", "0", "hunter2"},
		append([]string{"EVAL", "return 'hunter2'", "41", "first"}, many...), append([]string{"RPUSH", "list"}, many...))
	want := []string{"SET " + binaryKey + " false", "GETRANGE " + long[:128] + " true", "EVAL  false", "EVAL first false", "RPUSH list false"}
	d.awaitSlow("cart", want...)

	d.stop()
	d = d.peer()
	as([]string{"DEL", "after the lease"})
	want = append(want, "DEL after the lease false")
	d.awaitSlow("cart", want...)

	devtest.Check(t, node.Restart(t.Context()))
	as([]string{"DEL", "after the restart"})
	d.awaitSlow("cart", append(want, "DEL after the restart false")...)
	d.awaitSlow("other")
	conn := d.postgres()
	d.awaitRow(conn, `SELECT count(*)::text FROM slow_commands WHERE position('hunter2' IN key) > 0`, "0")

	as(slices.Repeat([][]string{{"DEL", "flood"}}, 2*store.MaxSlowCommands)...)
	d.awaitRow(conn, `SELECT count(*) || ' ' || count(*) FILTER (WHERE key <> 'flood') FROM slow_commands`, "128 0")
	d.remove("cart", "deleted")
	d.awaitRow(conn, `SELECT count(*)::text FROM slow_commands`, "0")
}
