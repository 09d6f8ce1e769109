package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	switchWrites = 10_000
	// followEvery is the time between looks at a migration.
	followEvery = 20 * time.Millisecond
)

// moving is a tenant on alpha, of a platform that also has beta.
type moving struct {
	platform
	at endpoint
	// id is that of its latest migration.
	id string
}

func startMoving(ctx context.Context, host *devstack.Host, s settings, keys int) (m moving, err error) {
	m.Stack, err = host.StartStack(ctx, devstack.StackOptions{
		Binary: s.Binary, GatewayFlags: s.GatewayFlag,
		Clusters: []devstack.ClusterOptions{{Name: "alpha", MaxMemory: 1 << 30}, {Name: "beta", MaxMemory: 1 << 30}},
	})
	if err == nil {
		m.at, err = m.addTenant(ctx, api.NewTenant{Name: "moving", Clusters: []string{"alpha"}, Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 30))}})
	}
	if err == nil {
		err = store(ctx, m.at, workingPrefix, keys)
	}
	return m, err
}

func flatOut() api.MigrationPatch {
	return api.MigrationPatch{KeysPerSecond: new(int64(0)), BytesPerSecond: new(int64(0))}
}

func (m *moving) start(ctx context.Context, settings api.MigrationPatch) error {
	created, err := m.API.CreateMigration(ctx, api.NewMigration{Tenant: "moving", To: []string{"beta"}, MigrationPatch: settings})
	m.id = created.ID
	return err
}

func (m *moving) until(ctx context.Context, reached func(api.Migration) bool) (api.Migration, error) {
	ctx, cancel := context.WithTimeout(ctx, turnLimit)
	defer cancel()
	for {
		now, err := m.API.GetMigration(ctx, m.id)
		if err != nil || reached(now) {
			return now, err
		}
		if err := sleep(ctx, followEvery); err != nil {
			return now, fmt.Errorf("the migration is still at %+v: %w", now, err)
		}
	}
}

func inSync(m api.Migration) bool { return m.Progress.InSync }

// cancel returns once the copies are gone.
func (m *moving) cancel(ctx context.Context) error {
	cancelled, err := m.API.CancelMigration(ctx, m.id, api.Step{})
	if err == nil && cancelled.Cleaning {
		err = errors.New("the copies of a cancelled migration are still there")
	}
	return err
}

// switchPause measures the longest wait for a reply across a migration's switch. A tenant takes
// switchWrites SETs a second on one connection, which does not wait for replies. In each round the
// tenant is switched from three primaries to three others, and rolled back, with default settings. The
// load runs from at least a second before each step until a second after it.
func switchPause(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	m, err := startMoving(ctx, host, s, workingKeys)
	if err == nil {
		err = m.start(ctx, api.MigrationPatch{})
	}
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d SETs a second of %d bytes, on %d keys\n\n", switchWrites, valueBytes, workingKeys)
	fmt.Printf("%-18s %18s %18s %8s\n", "", "longest wait ms", "fence to commit ms", "errors")
	var longest float64
	var failed int64
	for turn := range 2 * s.Rounds {
		step, load := []string{"switch", "rollback"}[turn%2], stream{to: m.at, perSecond: switchWrites, command: set(workingPrefix, uniform(workingKeys))}
		var after api.Migration
		if err := load.during(ctx, func(ctx context.Context) (err error) {
			if _, err = m.until(ctx, inSync); err == nil {
				err = sleep(ctx, time.Second)
			}
			if err == nil {
				_, err = devstack.StepMigration(ctx, m.API, m.id, step, api.Step{})
			}
			if err == nil {
				err = sleep(ctx, time.Second)
			}
			if err == nil {
				after, err = m.API.GetMigration(ctx, m.id)
			}
			return err
		}); err != nil {
			return nil, err
		}
		wait := millis(slices.Max(load.latencies))
		fmt.Printf("%-18s %18.1f %18.1f %8d\n", fmt.Sprintf("round %d %s", turn/2+1, step), wait, after.Progress.PauseMS, load.refused.Load())
		longest, failed = max(longest, wait), failed+load.refused.Load()
	}
	return []verdict{
		{what: "longest wait for a reply across a switch", value: longest, limit: 100, bound: under, unit: " ms"},
		{what: "errors across a switch", value: float64(failed)},
	}, nil
}

// backfill moves an idle tenant from three primaries to three others with no rate limit, at two sizes.
// The rate is taken from the request until the last key is copied. The values compress well, which makes
// their dumps small.
//
// It also compares tenantd's peak resident memory at the two sizes, which includes the parity check.
// Each size has a new tenantd, since a process's peak cannot be reset.
func backfill(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	const few, many = 100_000, 1_000_000
	m, err := startMoving(ctx, host, s, 0)
	if err != nil {
		return nil, err
	}
	fmt.Printf("keys of %d bytes, from three primaries to three\n\n", valueBytes)
	fmt.Printf("%-10s %12s %16s %18s\n", "keys", "keys/s", "until ready s", "tenantd peak MiB")
	var rates, peaks []float64
	for _, keys := range []int{few, many} {
		if err := cmp.Or(store(ctx, m.at, workingPrefix, keys), m.Tenantd.Restart(ctx)); err != nil {
			return nil, err
		}
		began := time.Now()
		if err := m.start(ctx, flatOut()); err != nil {
			return nil, err
		}
		if _, err := m.until(ctx, func(m api.Migration) bool { return m.Progress.KeysCopied >= int64(keys) }); err != nil {
			return nil, err
		}
		rate := float64(keys) / time.Since(began).Seconds()
		if _, err := m.until(ctx, inSync); err != nil {
			return nil, err
		}
		ready := time.Since(began).Seconds()
		peak, err := peakMiB(m.Tenantd.PID())
		if err == nil && keys == few {
			err = m.cancel(ctx)
		}
		if err != nil {
			return nil, err
		}
		fmt.Printf("%-10d %12.0f %16.1f %18.1f\n", keys, rate, ready, peak)
		rates, peaks = append(rates, rate), append(peaks, peak)
	}
	return []verdict{
		{what: "backfill of a million keys", value: rates[1], limit: 50_000, bound: atLeast, unit: " keys/s"},
		// The limit allows a few percent for the garbage collector's timing. Ten bytes for each key would exceed it.
		{what: "tenantd's peak memory for a million keys, against 100,000", value: peaks[1] / peaks[0], limit: 1.15, unit: "×"},
	}, nil
}

func peakMiB(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, fmt.Errorf("read peak memory: %w", err)
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / (1 << 20), err
}
