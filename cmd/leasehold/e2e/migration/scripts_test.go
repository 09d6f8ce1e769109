package migration

import (
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/migrate"
)

const incrementArgument = "return redis.call('incr', ARGV[1])"

func TestAScriptThatIsHeldAtASwitchKeepsToTheRulesOfTheNewMode(t *testing.T) {
	t.Parallel()
	s := startTrapped(t, "solo", "alpha", "beta")
	n := newTenant(t, s.Stack, "solo")
	n.signIn(0).Want(":1", "EVAL", incrementArgument, "1", "{own}", "other")
	n.move("alpha", "beta")

	const refused = "-CROSSSLOT The script cannot use the key 'other'"
	eval := func(args ...string) string {
		return wire.Encode(append([]string{"EVAL", incrementArgument}, args...)...)
	}
	transaction := func(commands ...string) string {
		return wire.Encode("MULTI") + strings.Join(commands, "") + wire.Encode("EXEC")
	}
	keyless := wire.Encode("EVAL", "return redis.call('incr', '{own}b')", "0")
	held := []struct {
		request string
		replies int
		// These begin the last reply after the switch, and after the rollback.
		want [2]string
	}{
		{eval("1", "{own}", "other"), 1, [2]string{refused, ":"}},
		{eval("0", "other"), 1, [2]string{refused, ":"}},
		{eval("1", "{own}", "{own}a"), 1, [2]string{":1", ":2"}},
		{transaction(eval("1", "{own}", "other")), 3, [2]string{"*[" + refused, "*[:"}},
		{transaction(keyless, wire.Encode("GET", "{own}b"), keyless), 5, [2]string{`*[:1 "1" :2]`, `*[:3 "3" :4]`}},
	}
	n.signIn(0).Want(":0", "EVAL", "return redis.call('exists', '{own}b')", "0")
	for round, step := range words("switch rollback") {
		var clients []*wire.Conn
		for range held {
			clients = append(clients, n.signIn(0))
		}
		s.arm(t, migrate.StepFenced)
		stepped := make(chan error, 1)
		go func() {
			_, err := n.try(step)
			stepped <- err
		}()
		_, _, release := s.await(t)
		for i, h := range held {
			clients[i].SendRaw(h.request)
		}
		release()
		devtest.Check(t, <-stepped)
		for i, h := range held {
			for range h.replies - 1 {
				clients[i].Next()
			}
			if got := clients[i].Next().String(); !strings.HasPrefix(got, h.want[round]) {
				t.Errorf("across the %s, %q got %s", step, h.request, got)
			}
		}
		if round == 0 {
			n.await("switched")
		}
	}
	n.signIn(0).Want(`"4"`, "GET", "other")
}

func TestAScriptOnAnAdoptedRedisClusterKeepsToOneHashTag(t *testing.T) {
	t.Parallel()
	stack := platform(t, "solo")
	source := external(t, stack, devstack.ClusterOptions{Name: "redis-cluster", Redis: true, Primaries: 1})
	c := newTenant(t, stack, source.Name).signIn(0)
	c.Want(":1", "EVAL", incrementArgument, "1", "{own}", "{own}a")
	c.Want(":1", "EVAL", incrementArgument, "0", "other")
	c.Want("-CROSSSLOT The script cannot use the key...", "EVAL", incrementArgument, "1", "{own}", "other")
}
