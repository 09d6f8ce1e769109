package data_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestAnImportThatDoesNotFitEvictsNothing(t *testing.T) {
	t.Parallel()
	for _, eviction := range []snapshot.Eviction{snapshot.EvictLRU, snapshot.EvictNone} {
		t.Run(string(eviction), func(t *testing.T) {
			t.Parallel()
			source, tn := valkey(t), newTenant(t, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(4 * mib))}, Policy: api.PolicyPatch{Eviction: new(eviction)}})
			addStrings(t, tn.Conn, "own", 2000, 900)
			devtest.Eventually(t, func() error { return uses(t, tn.Conn, 3*mib/2) })

			// It would fit an empty tenant.
			addStrings(t, source.Conn, "k", 3000, 900)
			tn.refuses(source.save(), "the file is too large", "memory quota of 4.0 MiB", "No key")
			addStrings(t, source.Conn, "k", 6000, 900)
			tn.refuses(source.save(), "the file is too large", "--memory")
			tn.Want(":2000", "DBSIZE")

			tn.refuses(source.url(), "may not fit", "does not fit", "memory quota of 4.0 MiB", "imported so far")
			devtest.Eventually(t, func() error { return uses(t, tn.Conn, 7*mib/2) })
			mentions(t, tn.Do("INFO", "stats").Text, "evicted_keys:0\r\n")
			devtest.Equal(t, "own keys", len(tn.Do("KEYS", "own*").Items), 2000)

			if eviction == snapshot.EvictNone {
				tn.start("import", source.url(), "--allow-eviction").failure("does not fit", "OOM")
			} else if report := tn.data("import", source.url(), "--allow-eviction"); report.Evicted == 0 {
				t.Errorf("no eviction is reported: %+v", report)
			}
		})
	}
}

func uses(t *testing.T, c *wire.Conn, least int) error {
	var used int
	_, err := fmt.Sscanf(c.Do("INFO", "memory").Text, "# Memory\r\nused_memory:%d", &used)
	if devtest.Check(t, err); used < least {
		return fmt.Errorf("the tenant uses %d bytes, want %d", used, least)
	}
	return nil
}

func TestAnImportThatNearlyFillsItsTenantCanBeRepeated(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(4 * mib))}})
	addStrings(t, source.Conn, "k", 3500, 900)
	path := source.save()
	devtest.Equal(t, "imported", tn.data("import", path).Keys, 3500)
	devtest.Check(t, uses(t, tn.Conn, 34*mib/10))
	devtest.Equal(t, "kept", tn.data("import", path).Kept, 3500)
	devtest.Equal(t, "replaced", tn.data("import", path, "--replace").Keys, 3500)
	tn.Want(":3500", "DBSIZE")
}

func TestATransferLeavesTheTenantsClientsTheirPartOfTheRates(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{Quota: api.QuotaPatch{OpsPerSecond: new(int64(400))}})
	addStrings(t, source.Conn, "k", 5000, 10)
	importing := tn.start("import", source.url())
	tn.awaitKeys(1)
	first, began := tn.keys(), serverSeconds(tn.Conn)
	tn.awaitKeys(first + 800)
	// A slow machine can only lower the rate.
	if rate := float64(tn.keys()-first) / (serverSeconds(tn.Conn) - began); rate > 240 {
		t.Errorf("it took %.0f of 400 operations a second", rate)
	}
	devtest.Check(t, importing.Process.Kill())
	_ = importing.Wait() // It was killed.
}

func serverSeconds(c *wire.Conn) (seconds float64) {
	now := c.Do("TIME").Texts()
	_, _ = fmt.Sscan(fmt.Sprintf("%s.%06s", now[0], now[1]), &seconds) // The caller's check fails with 0.
	return seconds
}

func TestAValueOfSeveralSecondsOfTheQuotaIsCopied(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{Quota: api.QuotaPatch{BytesPerSecond: new(int64(mib))}})
	addStrings(t, source.Conn, "k", 2, 2*mib)
	devtest.Equal(t, "imported", tn.data("import", source.url(), "--rate-percent=100").Keys, 2)
	devtest.Equal(t, "exported", tn.data("export", filepath.Join(t.TempDir(), "dump.rdb"), "--rate-percent=100").Keys, 2)
}

func TestATransferGoesOnThroughRefusals(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{})
	addStrings(t, source.Conn, "k", 600, 10)
	addCollections(t, source.Conn, "large", 300, 4000)
	want := view{}.contents(t, source.Conn)
	var faults []string
	for _, command := range []string{"restore", "rpush", "dump", "scan"} {
		fault, err := tn.stack.API.CreateFault(t.Context(), api.NewFault{Kind: snapshot.FaultError, FaultScope: api.FaultScope{Tenant: tn.Name, Command: command}, Percent: new(float64(20)), DurationSeconds: 300})
		devtest.Check(t, err)
		faults = append(faults, fault.ID)
	}
	tn.data("import", source.url())
	path := tn.export()
	for _, id := range faults {
		devtest.Check(t, tn.stack.API.DeleteFault(t.Context(), id))
	}
	same(t, "the tenant", view{}.contents(t, tn.Conn), want)
	same(t, "its export", view{}.contents(t, valkey(t, "--dir", filepath.Dir(path)).Conn), want)
}

func TestATransferWaitsWhileItIsThrottled(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{})
	addStrings(t, source.Conn, "k", 100, 10)
	devtest.Must(tn.stack.API.SetKeyLimit(t.Context(), tn.Name, api.NewKeyLimit{Key: new("k7"), OpsPerSecond: 0}))(t)
	importing := tn.start("import", source.url(), "--json")
	tn.awaitKeys(99)
	tn.Want("-THROTTLED...", "GET", "k7")
	devtest.Check(t, tn.stack.API.DeleteKeyLimit(t.Context(), tn.Name, api.KeyRequest{Key: "k7"}))
	devtest.Equal(t, "imported", importing.report().Keys, 100)
	tn.Want(":100", "DBSIZE")
}
