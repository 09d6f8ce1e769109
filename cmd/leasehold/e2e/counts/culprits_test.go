package counts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// describedCredential adds a credential, which is described as "for NAME".
func (n tenant) describedCredential(name string) api.IssuedCredential {
	n.t.Helper()
	return devtest.Must(n.stack.API.CreateCredential(n.t.Context(), n.Name, api.NewCredential{Description: "for " + name}))(n.t)
}

// application signs in with a name, and a credential of its own.
func (n tenant) application(name string) *wire.Conn {
	n.t.Helper()
	c := wire.SignIn(n.t, n.stack.Gateways[0].Addr, n.describedCredential(name), 2)
	c.Want("+OK", "CLIENT", "SETNAME", name)
	return c
}

// who returns the name of a sender that is fully described, and otherwise all that is known of it.
func who(s *api.Sender) string {
	if s != nil && strings.HasPrefix(s.Address, "127.0.0.1:") && s.CredentialID != "" && s.CredentialDescription == "for "+s.Name {
		return s.Name
	}
	return fmt.Sprint(s)
}

// awaitLines waits until list gives these lines, in any order.
func awaitLines(t *testing.T, list func() []string, want ...string) {
	t.Helper()
	slices.Sort(want)
	devtest.Eventually(t, func() error {
		if got := slices.Sorted(slices.Values(list())); !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func (n tenant) refused() (lines []string) {
	for _, r := range get(n, api.Client.ListRefusedCommands).Items {
		var clients []string
		for _, client := range r.Clients {
			clients = append(clients, who(&client))
		}
		slices.Sort(clients)
		lines = append(lines, fmt.Sprint(r.Count, " ", r.Command, " ", r.Reason, " ", clients, " ", r.ClientsCut, " ", r.Remedy[:14]))
	}
	return lines
}

func TestAThrottledKeyAndTheRateQuotaHaveARowEach(t *testing.T) {
	n := shared(t, api.NewTenant{Quota: api.QuotaPatch{OpsPerSecond: new(int64(100))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(1000))}})
	devtest.LimitKey(t, n.stack.API, n.Name, "hot", 0)
	web, batch := n.application("web"), n.application("batch")
	send(web, "GET hot", "GET hot")
	send(batch, "GET hot", "EXISTS"+strings.Repeat(" k", 10_000), "GET cold", "GET cold")
	awaitLines(t, n.refused, "3 get hot_key [batch web] false Cache this key", "2 get ops_quota [batch] false Send fewer com")

	used := get(n, api.Client.GetCommandUsage)
	if !slices.Equal(used.Items[:1], []api.CommandCount{{Command: "exists", Calls: 1, Operations: 10_000}}) ||
		!slices.Contains(used.Items, api.CommandCount{Command: "get", Calls: 5, Errors: 5, Waits: 2}) {
		t.Errorf("the commands are %+v", used.Items)
	}
	if r := used.Reasons; len(r) != 2 || r[0].Reason != "ops_quota" || r[0].Errors != 2 || r[0].Waits != 2 || r[1].Errors != 3 || r[1].Waits != 0 {
		t.Errorf("the reasons are %+v", r)
	}
}

func TestConnectionsOverTheQuotaAreListedWithTheirClient(t *testing.T) {
	n := shared(t, api.NewTenant{Quota: api.QuotaPatch{Connections: new(int64(1))}})
	n.signIn()
	credential := n.describedCredential("leaky")
	for range 3 {
		wire.Dial(t, n.stack.Gateways[0].Addr).Want("-ERR max number of clients reached", "HELLO", "2", "AUTH", "default", credential.Secret, "SETNAME", "leaky")
	}
	awaitLines(t, n.refused, "3 hello connection_quota [leaky] false Make the appli")
}

func TestNoRefusalIsLostAmongManyKindsAndClients(t *testing.T) {
	n := shared(t, api.NewTenant{})
	c := n.signIn()
	const kinds, clients = 50, 12
	for i := range clients {
		send(c, fmt.Sprint("CLIENT SETNAME c", i), "SHUTDOWN")
	}
	for i := range kinds {
		send(c, "no"+strings.Repeat("x", i%25)+strings.Repeat("y", i/25))
	}
	devtest.Eventually(t, func() error {
		var total int64
		for _, r := range get(n, api.Client.ListRefusedCommands).Items {
			if r.Command != "shutdown" || len(r.Clients) == 10 && r.ClientsCut {
				total += r.Count
			}
		}
		if total != kinds+clients {
			return fmt.Errorf("got %q", n.refused())
		}
		return nil
	})
}

func TestSlowCommandsNameTheirClients(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{
		{Name: "solo", Kind: snapshot.KindStandalone, Settings: devstack.Settings{"busy-reply-threshold": "30000"}},
	}})
	n := newTenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle, Quota: api.QuotaPatch{OpsPerSecond: new(int64(1_000_000))}})
	for _, name := range []string{"web", "batch"} {
		n.application(name).Want(":1", "EVAL", slowScript, "1", name+":key")
	}
	awaitLines(t, func() (lines []string) {
		for _, c := range get(n, api.Client.ListSlowCommands).Items {
			if strings.HasSuffix(c.Name(), ":key") {
				lines = append(lines, c.Name()+" "+who(c.Client))
			}
		}
		return slices.Compact(lines)
	}, "web:key web", "batch:key batch")
}

func (n tenant) flushes() (lines []string) {
	for _, f := range get(n, api.Client.ListFlushes).Items {
		line := fmt.Sprint(f.Count, " ", f.Command, " ", who(&f.Client), " ", f.Failed)
		if f.Database != nil {
			line += fmt.Sprint(" ", *f.Database)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestEachFlushThatRanIsRecorded(t *testing.T) {
	for _, mode := range []snapshot.Mode{snapshot.ModeSingle, snapshot.ModeSharded} {
		t.Run(string(mode), func(t *testing.T) {
			n := shared(t, api.NewTenant{Mode: mode, Policy: api.PolicyPatch{SplitTransactions: new(true)}})
			c := n.application("cron")
			send(c, "FLUSHDB nonsense", "MULTI", "FLUSHDB", "DISCARD", "EVAL redis.call('FLUSHDB') 0")
			send(c, "WATCH k", "SET k v", "MULTI", "FLUSHDB", "EXEC")
			send(c, "FLUSHALL", "MULTI", "SELECT 2", "FLUSHDB", "EXEC", "SELECT 1", "FLUSHDB ASYNC")
			_, err := n.stack.API.CreateFault(t.Context(), api.NewFault{Kind: snapshot.FaultOutage, FaultScope: api.FaultScope{Tenant: n.Name}, DurationSeconds: 60})
			devtest.Check(t, err)
			send(c, "FLUSHALL")
			awaitLines(t, n.flushes, "1 FLUSHALL cron false", "1 FLUSHDB cron false 2", "1 FLUSHDB cron false 1", "1 FLUSHALL cron true")
		})
	}
}

func TestFlushesOutlastTenantdsAbsenceAndALoopHidesNone(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone}}})
	n := newTenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle})
	loop, once := n.application("loop"), n.application("once")
	devtest.Check(t, stack.Tenantd.Kill())
	const loops = 500
	for range loops {
		loop.Want("+OK", "FLUSHDB")
	}
	once.Want("+OK", "FLUSHALL")
	devtest.Check(t, stack.Tenantd.Restart(t.Context()))
	devtest.Eventually(t, func() error {
		record := get(n, api.Client.ListFlushes)
		total := record.Omitted
		for _, f := range record.Items {
			total += f.Count
		}
		if total != loops+1 || len(record.Items) > 101 || who(&record.Items[0].Client) != "once" {
			return fmt.Errorf("%d flushes are counted: %q", total, n.flushes())
		}
		return nil
	})
}
