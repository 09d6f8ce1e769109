package quotas

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const (
	lendingNode   = 48 * mib
	borrowerQuota = 3 * mib
	// usualTimeout is the default, within which an owner must not be refused.
	usualTimeout = 1000
)

// lendingPlatform starts two gateways before small clusters. solo and spare are standalone, and alpha has two primaries.
func lendingPlatform(t *testing.T, names ...string) *devstack.Stack {
	t.Helper()
	options := devstack.StackOptions{Gateways: 2}
	for _, name := range names {
		cluster := devstack.ClusterOptions{Name: name, Kind: snapshot.KindStandalone, MaxMemory: lendingNode, Settings: patient}
		if name == "alpha" {
			cluster.Kind, cluster.Primaries = snapshot.KindCluster, 2
		}
		options.Clusters = append(options.Clusters, cluster)
	}
	return devtest.Stack(t, options)
}

func newBorrower(t *testing.T, stack *devstack.Stack, cluster string, policy api.PolicyPatch) *tenant {
	t.Helper()
	return newTenant(t, stack, cluster, api.QuotaPatch{MemoryBytes: new(int64(borrowerQuota)), BurstMemoryBytes: new(int64(1 << 30))}, policy)
}

// fullness returns the part of maxmemory that a cluster's fullest node uses.
func fullness(t *testing.T, cluster *devstack.Cluster) (most float64) {
	t.Helper()
	for _, node := range cluster.Primaries() {
		info, err := node.Do(t.Context(), "INFO", "memory").ToString()
		devtest.Check(t, err)
		most = max(most, float64(probe.InfoNumber(t, info, "used_memory"))/lendingNode)
	}
	return most
}

// fillByBorrowing has two new tenants write as much as a cluster's nodes could hold, through the first gateway.
func fillByBorrowing(t *testing.T, stack *devstack.Stack, cluster string, s shape) (borrowers []*tenant) {
	t.Helper()
	for range 2 {
		n := newBorrower(t, stack, cluster, api.PolicyPatch{})
		fill, _ := s.upTo(int64(len(stack.Cluster(cluster).Primaries()))*lendingNode/2, "")
		n.flood(t, fill, 0)
		borrowers = append(borrowers, n)
	}
	if full := fullness(t, stack.Cluster(cluster)); full < 0.75 {
		t.Fatalf("borrowers fill only %.2f of the node", full)
	}
	return borrowers
}

// wantOwnQuota fails if a borrower was left with less than its quota, by more than a reading can be off.
func wantOwnQuota(t *testing.T, borrowers ...*tenant) {
	t.Helper()
	for _, n := range borrowers {
		if use := n.use(t); use < borrowerQuota-borrowerQuota/50 {
			t.Errorf("a borrower is left with %d bytes, and its quota is %d", use, borrowerQuota)
		}
	}
}

// writeWholeQuota fails if an owner is refused, or loses a key.
func (n *tenant) writeWholeQuota(t *testing.T, s shape, gateways ...int) {
	t.Helper()
	fill, keys := s.upTo(n.Quota.MemoryBytes, "")
	n.flood(t, fill, gateways...)
	n.signIn(t, gateways[0]).Want(":"+strconv.Itoa(keys), "DBSIZE")
}

func borrowedByInfo(t *testing.T, c *wire.Conn) int64 {
	t.Helper()
	return probe.InfoNumber(t, c.Do("INFO", "memory").Text, "borrowed_memory")
}

func TestAnOwnerWritesItsWholeQuotaFlatOutOnANodeFilledByBorrowers(t *testing.T) {
	t.Parallel()
	stopControlPlane := func(t *testing.T, stack *devstack.Stack) {
		devtest.Check(t, stack.Tenantd.Kill())
		devtest.Check(t, stack.Postgres.Stop())
	}
	for _, c := range []struct {
		name, cluster   string
		borrowed, owned shape
		quota           int64
		meanwhile       func(*testing.T, *devstack.Stack)
		gateways        []int
	}{
		{"large values against small", "solo", shape{"", filler(100), 200, true}, shape{"", filler(500 * kib), mib/2 + 72, false}, 27 * mib, nil, []int{0, 1, 0, 1}},
		{"tiny keys without the control plane", "solo", smallValues, tinyKeys, 27 * mib, stopControlPlane, []int{0, 1}},
		{"sharded, without the control plane or the borrowers' gateway", "alpha", smallValues, smallValues, 50 * mib, func(t *testing.T, stack *devstack.Stack) {
			stopControlPlane(t, stack)
			devtest.Check(t, stack.Gateways[0].Kill())
		}, []int{1, 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			stack := lendingPlatform(t, c.cluster)
			borrowers := fillByBorrowing(t, stack, c.cluster, c.borrowed)
			// The owner is created, and then raised, on the full node.
			owner := newTenant(t, stack, c.cluster, api.QuotaPatch{MemoryBytes: new(int64(mib))}, ownerPolicy)
			owner.change(t, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(c.quota)}})
			if c.meanwhile != nil {
				c.meanwhile(t, stack)
			}
			owner.writeWholeQuota(t, c.owned, c.gateways...)
			wantOwnQuota(t, borrowers...)
			wantBelowMaxmemory(t, stack.Clusters[0].Primaries()...)
		})
	}
}

func TestAGatewayOfAnotherPoolTakesMemoryBackAndLetsNoBorrowerIn(t *testing.T) {
	t.Parallel()
	stack := lendingPlatform(t, "solo")
	borrowers := fillByBorrowing(t, stack, "solo", smallValues)
	devtest.Must(stack.API.CreatePool(t.Context(), api.NewPool{Name: "other", URL: "redis://other.test:6380"}))(t)
	owner := newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(27 * mib))}, noEviction)
	devtest.Must(stack.API.AssignTenant(t.Context(), owner.Name, api.Assignment{Pools: []string{"other"}}))(t)
	devtest.Eventually(t, func() error {
		usage, err := stack.API.GetUsage(t.Context(), borrowers[0].Name)
		if err == nil && usage.BorrowedMemoryBytes == 0 {
			err = errors.New("tenantd has not heard of the loan")
		}
		return err
	})
	for _, gateway := range stack.Gateways {
		devtest.Check(t, gateway.Kill())
	}
	other, err := stack.StartGateway(t.Context(), "--pool", "other")
	devtest.Check(t, err)
	if _, err := borrowers[0].trySignIn(t, other); err == nil {
		t.Error("a borrower's client signed in to a pool that does not serve it")
	}
	// One of them no longer may borrow, and has no gateway of its own to hear that.
	borrowers[0].change(t, api.TenantPatch{Quota: api.QuotaPatch{BurstMemoryBytes: new(int64(borrowerQuota))}})
	fill, _ := smallValues.upTo(owner.Quota.MemoryBytes, "")
	_, err = fill.send(wire.SignIn(t, other.Addr, owner.Credential, 2))
	devtest.Check(t, err)
	wantOwnQuota(t, borrowers...)
	wantBelowMaxmemory(t, stack.Clusters[0].Primaries()...)
}

func TestMigrationsWorkOnANodeFilledByBorrowers(t *testing.T) {
	t.Parallel()
	stack := lendingPlatform(t, "solo", "spare")
	move := func(n *tenant, to string) {
		t.Helper()
		settings := api.MigrationPatch{Auto: new(true), SoakSeconds: new(int64(0)), KeysPerSecond: new(int64(0)), BytesPerSecond: new(int64(0))}
		started, err := stack.API.CreateMigration(t.Context(), api.NewMigration{Tenant: n.Name, To: []string{to}, MigrationPatch: settings})
		devtest.Check(t, err)
		devtest.Eventually(t, func() error {
			m, err := stack.API.GetMigration(t.Context(), started.ID)
			if err == nil && (m.Phase != "done" || m.Cleaning) {
				err = fmt.Errorf("the migration is at %+v", m)
			}
			return err
		})
		n.placed = probe.Locate(t, stack, n.Name)
	}
	owner := newTenant(t, stack, "spare", api.QuotaPatch{MemoryBytes: new(int64(27 * mib))}, noEviction)
	owner.writeWholeQuota(t, mediumValues, 0)
	borrowers, before := fillByBorrowing(t, stack, "solo", smallValues), owner.use(t)
	if move(owner, "solo"); owner.use(t) < before-before/100 {
		t.Errorf("the owner held %d bytes, and now %d", before, owner.use(t))
	}
	wantOwnQuota(t, borrowers...)

	// A borrower takes only its quota along, which is all that is reserved for it there.
	if move(borrowers[0], "spare"); borrowers[0].use(t) > borrowerQuota*5/4 {
		t.Errorf("the borrower took %d bytes along", borrowers[0].use(t))
	}
	wantOwnQuota(t, borrowers...)
	wantBelowMaxmemory(t, stack.Cluster("solo").Primaries()...)
}

func TestBorrowing(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone, Settings: patient}}})
	const held = 6 * borrowerQuota
	fill, keys := smallValues.upTo(held, "")
	name := func(i int) string { return fmt.Sprintf("%020d", i) }
	// borrow returns a tenant that holds six times its quota, in keys that expire.
	borrow := func(t *testing.T, policy api.PolicyPatch) (*tenant, *wire.Conn) {
		n := newBorrower(t, stack, "solo", policy)
		n.flood(t, fill, 0, 1)
		c := n.signIn(t, 0)
		c.Want(":"+strconv.Itoa(keys), "DBSIZE")
		return n, c
	}
	// Counting bytes holds the node up, and eviction with it, so this first waits for the number of keys to fall.
	wantShrunk := func(t *testing.T, n *tenant, bytes int64) {
		t.Helper()
		devtest.EventuallyWithin(t, 2*time.Minute, func() error {
			if left := int64(n.placed.Databases()[0].Keys(t)); left*smallValues.bytes > bytes+bytes/10 {
				return fmt.Errorf("%d keys are left", left)
			}
			return nil
		})
		wantSettled(t, n.placed.Databases(), bytes)
	}
	wantLastingWithinQuota := func(t *testing.T, n *tenant) {
		t.Helper()
		const script = `local use = 0
			for _, key in ipairs(redis.call('keys', '*')) do
			  if redis.call('pttl', key) == -1 then use = use + redis.call('memory', 'usage', key) + 32 end
			end
			return use`
		db := n.placed.Databases()[0]
		lasting, err := db.Node.DoIn(t.Context(), db.Number, "EVAL", script, "0").AsInt64()
		if devtest.Check(t, err); lasting > borrowerQuota*13/10 || lasting < borrowerQuota/2 {
			t.Errorf("keys without an expiry take %.2f of the quota", float64(lasting)/borrowerQuota)
		}
	}
	all := newCases(t)
	defer all.wait()

	all.run("shows in INFO and usage, and ends with the burst quota", func(t *testing.T) {
		n, c := borrow(t, api.PolicyPatch{})
		devtest.Eventually(t, func() error {
			usage, err := stack.API.GetUsage(t.Context(), n.Name)
			if inInfo := borrowedByInfo(t, c); err == nil && (inInfo < (held-borrowerQuota)*9/10 || usage.BorrowedMemoryBytes != inInfo) {
				err = fmt.Errorf("INFO has %d bytes borrowed, and the API %d", inInfo, usage.BorrowedMemoryBytes)
			}
			return err
		})
		for _, ceiling := range []int64{3 * borrowerQuota, borrowerQuota} {
			n.change(t, api.TenantPatch{Quota: api.QuotaPatch{BurstMemoryBytes: new(ceiling)}})
			wantShrunk(t, n, ceiling)
		}
		wantOwnQuota(t, n)
	})

	all.run("stops at the burst quota", func(t *testing.T) {
		n := newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(borrowerQuota)), BurstMemoryBytes: new(int64(2 * borrowerQuota))}, api.PolicyPatch{})
		defer watchUse(t, n.placed.Databases(), 2*borrowerQuota)()
		n.flood(t, fill, 0, 1)
		wantSettled(t, n.placed.Databases(), 2*borrowerQuota)
	})

	all.run("is not for a tenant that evicts nothing", func(t *testing.T) {
		n, refusable := newBorrower(t, stack, "solo", noEviction), fill
		defer watchUse(t, n.placed.Databases(), borrowerQuota)()
		if refusable.mayFill = true; n.flood(t, refusable, 0, 1) == 0 {
			t.Error("no write was refused")
		}
	})

	for way, command := range map[string]func(i int) []string{
		"SET":            func(i int) []string { return []string{"SET", name(i), smallValues.value} },
		"PERSIST":        func(i int) []string { return []string{"PERSIST", name(i)} },
		"GETEX":          func(i int) []string { return []string{"GETEX", name(i), "persist"} },
		"BITOP in place": func(i int) []string { return []string{"BITOP", "OR", name(i), name(i)} },
		"a script": func(i int) []string {
			return []string{"EVAL", "for i = 0, 4999 do redis.call('persist', ('%020d'):format(ARGV[1] + i)) end", "0", strconv.Itoa(i % 3 * 5000)}
		},
	} {
		all.run("holds no key that loses its expiry by "+way, func(t *testing.T) {
			n, _ := borrow(t, api.PolicyPatch{Eviction: new(snapshot.EvictVolatileLRU), TimeoutMS: new(int64(5000))})
			steps := keys / 3
			if way == "a script" {
				steps = 6
			}
			n.flood(t, load{steps: steps, depth: 16, mayFill: true, step: func(i int) [][]string { return [][]string{command(i)} }}, 0, 1)
			wantLastingWithinQuota(t, n)
		})
	}

	all.run("ends under the policy that it began with", func(t *testing.T) {
		n, c := borrow(t, api.PolicyPatch{Eviction: new(snapshot.EvictLRU)})
		n.change(t, api.TenantPatch{Policy: noEviction})
		wantShrunk(t, n, borrowerQuota)
		devtest.Eventually(t, func() error {
			if reply := c.Do("SET", "more"+strconv.Itoa(rand.Int()), filler(100*kib)); !fails(reply, "OOM") {
				return fmt.Errorf("a write got %s", reply)
			}
			return nil
		})
		wantOwnQuota(t, n)
	})
}
