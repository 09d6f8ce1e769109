package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/service"
	registry "example.com/leasehold/tenantd/store"
)

// controlPlane is tenantd's feed and registry in this process, on a real Postgres, with a
// goroutine for each gateway. There is no HTTP between them.
type controlPlane struct {
	*fleet
	db       *registry.Store
	feed     *feed.Feed
	ids      []snapshot.TenantID
	postgres int
	// sent counts the bytes of snapshots.
	sent atomic.Int64
}

func (f *fleet) control(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	postgres, err := host.StartPostgres(ctx)
	if err != nil {
		return nil, err
	}
	log := slog.New(slog.DiscardHandler)
	c := controlPlane{fleet: f, postgres: postgres.PID()}
	if c.db, err = registry.Open(ctx, postgres.URL(), log); err != nil {
		return nil, err
	}
	defer c.db.Close()
	key, err := auth.DeriveKey(auth.NewID(), "bench")
	if err != nil {
		return nil, err
	}
	keyring, err := provision.OpenKeyring(ctx, c.db, key, nil)
	if err == nil {
		c.ids, err = f.register(ctx, c.db)
	}
	if err == nil {
		c.feed, err = feed.Open(ctx, c.db, keyring, "redis://gateways.example:6380", snapshot.FeedHold, prometheus.NewRegistry(), log)
	}
	if err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { c.feed.Run(ctx); return nil })
	for i := range fleetGateways {
		group.Go(func() error { return ignoreStop(ctx, c.follow(ctx, i)) })
	}
	var verdicts []verdict
	group.Go(func() (err error) {
		defer stop()
		verdicts, err = c.measure(ctx, group, s)
		return err
	})
	err = group.Wait()
	return verdicts, err
}

func ignoreStop(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *controlPlane) measure(ctx context.Context, group *errgroup.Group, s settings) ([]verdict, error) {
	if err := c.db.Await(ctx, func() (bool, error) {
		gateways, err := c.db.Gateways(ctx)
		behind, errBehind := c.db.GatewaysBehind(ctx, 1)
		return len(gateways) == fleetGateways && behind == 0, errors.Join(err, errBehind)
	}); err != nil {
		return nil, err
	}
	fmt.Printf("\n%-44s %8d KiB\n", "a gateway's first snapshot", c.sent.Load()/fleetGateways>>10)
	var counted, late atomic.Int64
	for i := range fleetGateways {
		group.Go(func() error { return ignoreStop(ctx, c.report(ctx, i, &counted, &late)) })
		group.Go(func() error { return ignoreStop(ctx, c.sendHeartbeats(ctx, i)) })
	}
	if err := sleep(ctx, usage.MaxPause); err != nil {
		return nil, err
	}
	const window = 2 * (usage.MaxPause + usage.ReportEvery)
	ours, theirs, errBefore := c.cpu()
	before := counted.Load()
	late.Store(0)
	if err := sleep(ctx, window); err != nil {
		return nil, err
	}
	oursAfter, theirsAfter, errAfter := c.cpu()
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return nil, err
	}
	entries := float64(counted.Load() - before)
	fmt.Printf("%-44s %8.0f a second\n", "tenants' entries in reports", entries/window.Seconds())
	fmt.Printf("%-44s %8.2f cores\n", "tenantd, with the gateways' encoding", (oursAfter-ours)/window.Seconds())
	fmt.Printf("%-44s %8.2f cores\n", "Postgres", (theirsAfter-theirs)/window.Seconds())
	verdicts := []verdict{{what: "simulated usage that was counted over 5 s late", value: 100 * float64(late.Load()) / entries, bound: under, limit: 1, unit: "%"}}

	for _, change := range []struct {
		what string
		make func(registry.Tx, snapshot.TenantID) error
	}{
		{"a new credential", func(tx registry.Tx, id snapshot.TenantID) error { return addCredential(ctx, tx, id) }},
		{"a new memory quota", func(tx registry.Tx, id snapshot.TenantID) error {
			t, err := tx.TenantByID(ctx, id)
			t.Quota.MemoryBytes += 1 << 20
			return cmp.Or(err, tx.UpdateTenant(ctx, t))
		}},
	} {
		took, before := make([]float64, s.Rounds), c.sent.Load()
		for i := range took {
			var err error
			if took[i], err = c.spread(ctx, func(tx registry.Tx) error { return change.make(tx, c.ids[i%len(c.ids)]) }); err != nil {
				return nil, err
			}
		}
		fmt.Printf("%-44s %8.0f ms, %d bytes each\n", change.what+" at every gateway", median(took), (c.sent.Load()-before)/int64(s.Rounds*fleetGateways))
		verdicts = append(verdicts, verdict{
			what: "time for " + change.what + " to reach 500 simulated gateways", value: median(took), bound: under, limit: float64(feed.GatewayWait.Milliseconds()), unit: " ms",
		})
	}
	return verdicts, nil
}

// spread returns the milliseconds from a write until the registry knows that every gateway has it.
func (c *controlPlane) spread(ctx context.Context, change func(registry.Tx) error) (float64, error) {
	began := time.Now()
	version, err := c.db.Write(ctx, change)
	if err == nil {
		err = c.db.Await(ctx, func() (bool, error) {
			behind, err := c.db.GatewaysBehind(ctx, version)
			return behind == 0, err
		})
	}
	return millis(time.Since(began)), err
}

// follow decodes and merges updates as a gateway does.
func (c *controlPlane) follow(ctx context.Context, gateway int) error {
	for applied := new(snapshot.Snapshot); ; {
		body, err := c.feed.Poll(ctx, registry.Poll{Gateway: fmt.Sprint(gateway), Pool: c.pools[gateway%fleetPools].Name, Applied: applied.Version}, feed.GatewayHistory{}, true)
		if body != nil {
			var update snapshot.Update
			if c.sent.Add(int64(len(body))); err == nil {
				err = json.Unmarshal(body, &update)
			}
			if err == nil {
				applied, err = update.After(applied)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (c *controlPlane) sendHeartbeats(ctx context.Context, gateway int) error {
	heartbeat := snapshot.Heartbeat{Gateway: fmt.Sprint(gateway), Name: fmt.Sprint(gateway), Pool: c.pools[gateway%fleetPools].Name}
	for rest := rand.N(snapshot.HeartbeatEvery); ; rest = snapshot.HeartbeatEvery {
		if err := cmp.Or(sleep(ctx, rest), c.db.RecordHeartbeat(ctx, heartbeat)); err != nil {
			return err
		}
	}
}

// report sends a gateway's usage reports, as if every tenant of its pool were busy on it. It counts the
// reports' entries in counted, and in late those that took longer than a real gateway would wait.
func (c *controlPlane) report(ctx context.Context, gateway int, counted, late *atomic.Int64) error {
	var entries []usage.Tenant
	for i, t := range c.tenants {
		if t.pool == gateway%fleetPools {
			entries = append(entries, usage.Tenant{
				ID: c.ids[i], Seconds: 1, Connections: 10,
				Counts:    usage.Counts{Commands: 1000, Operations: 1000, ReceivedBytes: 1e5, SentBytes: 1e5, Hits: 800, Misses: 100, Latency: usage.Latencies{0, 0, 900, 100}},
				ByCommand: []usage.CommandCounts{{Command: "get", Calls: 900, Operations: 900}, {Command: "set", Calls: 100, Operations: 100}},
			})
		}
	}
	operations, serial := service.New(service.Config{Store: c.db}), int64(0)
	for round, at := rand.N(1<<10), time.Now().Add(rand.N(usage.ReportEvery)); ; {
		step := usage.Pause(round, fleetGateways/fleetPools) + usage.ReportEvery
		round, at = round+int(step/usage.ReportEvery), at.Add(step)
		if err := sleep(ctx, time.Until(at)); err != nil {
			return err
		}
		for tenants := range slices.Chunk(entries, usage.MaxTenants) {
			serial++
			if err := operations.Gateways.RecordReport(ctx, usage.Report{Gateway: fmt.Sprint(gateway), Serial: serial, Tenants: tenants}); err != nil {
				return err
			}
		}
		if counted.Add(int64(len(entries))); time.Since(at) > 5*time.Second {
			late.Add(int64(len(entries)))
		}
	}
}

// cpu returns the seconds that this process has used, and Postgres's.
func (c *controlPlane) cpu() (ours, theirs float64, err error) {
	processes, err := procfs.AllProcs()
	for _, process := range processes {
		switch stat, err := process.Stat(); {
		case err != nil: // it has ended
		case stat.PID == os.Getpid():
			ours = stat.CPUTime()
		case stat.PID == c.postgres || stat.PPID == c.postgres:
			theirs += stat.CPUTime()
		}
	}
	return ours, theirs, err
}
