package neighbours

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

const (
	// looper never ends if its argument is "loop".
	looper   = "while ARGV[1] == 'loop' do pcall(type, 1) end return 1"
	harmless = "return 7"
	banned   = "-NOPERM this script stalled a node"
)

// unmetered returns a tenant whose scripts do not stop themselves before the last resorts are reached.
func unmetered(cluster string) api.NewTenant {
	tenant := roomy(cluster)
	tenant.Policy.MaxCommandMS = new(int64(60_000))
	return tenant
}

func sha(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }

// awaitReport waits until a script is the only one listed for a tenant.
func awaitReport(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant, source string, outcome api.RunawayOutcome) {
	t.Helper()
	devtest.Eventually(t, func() error {
		listed, err := stack.API.ListRunawayScripts(t.Context(), tenant.Name)
		if err == nil && (len(listed.Items) != 1 || listed.Items[0].SHA != sha(source) || listed.Items[0].Outcome != outcome) {
			err = fmt.Errorf("the runaway scripts are %+v", listed)
		}
		return err
	})
}

func wantInnocent(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant) {
	t.Helper()
	if listed, err := stack.API.ListRunawayScripts(t.Context(), tenant.Name); err != nil || len(listed.Items) > 0 {
		t.Errorf("the neighbour is blamed for %+v, %v", listed, err)
	}
}

func TestRunawayScriptIsKilledRefusedEverywhereAndReported(t *testing.T) {
	stack := devtest.SharedStack(t)
	near, far := stack.Gateways[0], anotherGateway(t, stack)
	loop, multi, exec := wire.Encode("EVAL", looper, "0", "loop"), wire.Encode("MULTI"), wire.Encode("EXEC")
	for name, c := range map[string]struct {
		timeoutMS int64
		pipeline  string
	}{
		"alone":                    {20_000, loop},
		"in a transaction":         {20_000, multi + loop + exec},
		"past its deadline":        {250, loop},
		"watched, past a deadline": {250, wire.Encode("WATCH", "k") + multi + loop + exec},
	} {
		t.Run(name, func(t *testing.T) {
			tenant, other := devtest.Tenant(t, stack, unmetered("solo-1")), devtest.Tenant(t, stack, unmetered("solo-1"))
			client, remote, neighbour := signIn(t, near, tenant), signIn(t, far, tenant), signIn(t, near, other)
			// These leave connections open, which a short deadline has no time to make.
			client.Want("+OK", "WATCH", "k")
			client.Want("+OK", "UNWATCH")
			client.Want(":1", "EVAL", looper, "0")
			remote.Want(":1", "EVAL", looper, "0")
			devtest.SetPolicy(t, stack, tenant, api.PolicyPatch{TimeoutMS: new(c.timeoutMS)})

			signIn(t, near, tenant).SendRaw(c.pipeline)
			awaitReport(t, stack, tenant, looper, "killed")
			devtest.SetPolicy(t, stack, tenant, api.PolicyPatch{TimeoutMS: new(int64(20_000))})
			neighbour.Want(":1", "EVAL", looper, "0")
			client.Want(banned+"...", "EVALSHA", sha(looper), "0")
			awaitReply(t, remote, banned, "EVAL", looper, "0")
			remote.Want(":7", "EVAL", harmless, "0")
			wantInnocent(t, stack, other)
		})
	}
}

func TestGatewayThatHasRunNoScriptRefusesABannedOneInATransaction(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, unmetered("alpha"))
	const killed = "-ERR Script killed by user with SCRIPT KILL. It kept its node busy for longer than busy-reply-threshold, and had written nothing"
	signIn(t, stack.Gateways[0], tenant).Want(killed, "EVAL", looper, "0", "loop")
	awaitReport(t, stack, tenant, looper, "killed")
	client := signIn(t, anotherGateway(t, stack), tenant)
	client.Want("+OK", "MULTI")
	client.Want("+QUEUED", "EVAL", looper, "0")
	client.Want("-EXECABORT Transaction discarded because of: "+banned[1:]+"...", "EXEC")
}

// Each copy that reached the node would stall it for half a second, which for all
// of them is longer than the test waits.
func TestCopiesOfARunawayDoNotEachStallTheNode(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant, other := devtest.Tenant(t, stack, unmetered("solo-2")), devtest.Tenant(t, stack, unmetered("solo-2"))
	var callers []*wire.Conn
	for i := range 100 {
		callers = append(callers, signIn(t, stack.Gateways[0], tenant))
		callers[i].Want(":1", "EVAL", looper, "0")
	}
	for _, caller := range callers {
		caller.Send("EVALSHA", sha(looper), "0", "loop")
	}
	for _, caller := range callers {
		caller.Want("-...")
	}
	awaitReport(t, stack, tenant, looper, "killed")
	neighbour := signIn(t, stack.Gateways[0], other)
	devtest.Eventually(t, func() error {
		for range 20 { // between two copies the node can serve others for an instant
			if reply := neighbour.Do("EVAL", harmless, "0"); reply.String() != ":7" {
				return fmt.Errorf("the neighbour got %s", reply)
			}
		}
		return nil
	})
	wantInnocent(t, stack, other)
}

func TestThirdRunawayHasAllOfTheTenantsScriptsRefused(t *testing.T) {
	stack := devtest.SharedStack(t)
	client := signIn(t, stack.Gateways[0], devtest.Tenant(t, stack, unmetered("solo-1")))
	for i := range 3 {
		client.Want("-ERR Script killed...", "EVAL", fmt.Sprint(looper, " -- ", i), "0", "loop")
	}
	client.Want("-NOPERM 3 scripts have stalled...", "EVAL", harmless, "0")
	client.Want("+OK", "SET", "k", "v")
}

func TestRunawayIsKilledAndRefusedWithTenantdStopped(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: devstack.DefaultClusters(0)[2:3]})
	tenant, other := devtest.Tenant(t, stack, unmetered("solo-1")), devtest.Tenant(t, stack, unmetered("solo-1"))
	devtest.Check(t, stack.Tenantd.Stop())
	signIn(t, stack.Gateways[0], tenant).Want("-ERR Script killed...", "EVAL", looper, "0", "loop")
	signIn(t, stack.Gateways[0], other).Want(":7", "EVAL", harmless, "0")
	awaitReply(t, signIn(t, stack.Gateways[1], tenant), banned, "EVAL", looper, "0")
	devtest.Check(t, stack.Tenantd.Restart(t.Context()))
	awaitReport(t, stack, tenant, looper, "killed")
}

func TestRunawayThatHasWrittenFailsItsNodeOverAndSuspendsOnlyItsTenant(t *testing.T) {
	t.Parallel()
	const writer = "redis.call('set', KEYS[1], 'x') while true do end"
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "alpha", Replicas: 1}}})
	tenant, other := devtest.Tenant(t, stack, unmetered("alpha")), devtest.Tenant(t, stack, unmetered("alpha"))
	stuck := probe.Locate(t, stack, tenant.Name).Holder(t, "k").Node
	defer func() { devtest.Check(t, stuck.Kill()) }()
	client, neighbour := signIn(t, stack.Gateways[0], tenant), signIn(t, stack.Gateways[0], other)
	neighbour.Want(":7", "EVAL", harmless, "1", "k")

	signIn(t, stack.Gateways[0], tenant).Send("EVAL", writer, "1", "k")
	stalled := false
	devtest.Eventually(t, func() error {
		switch reply := neighbour.Do("EVAL", harmless, "1", "k").String(); {
		case strings.HasPrefix(reply, "-UNAVAILABLE"):
			stalled = true
		case reply != ":7":
			t.Fatalf("the neighbour got %s", reply)
		case stalled:
			return nil
		}
		return errors.New("the neighbour's key has not been stalled and then served")
	})
	awaitReport(t, stack, tenant, writer, "failed_over")
	client.Want("-NOPERM scripts are off...", "EVAL", harmless, "1", "k")
	awaitReply(t, client, "nil", "GET", "k")
	neighbour.Want(":7", "EVAL", harmless, "1", "k")
	wantInnocent(t, stack, other)
}
