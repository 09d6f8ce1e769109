package present

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/store"
)

func Migration(m store.Migration) api.Migration {
	p, parity := m.Progress, m.Progress.Parity
	moved, _, _ := m.Source.Partitions.Moves(m.Target.Partitions)
	keys := Whole(parity.Keys, ReportedKey).Items
	if m.Phase.Ended() {
		if p.InSync, p.LagKeys, p.LagMS, p.SecondsLeft, p.SyncedAt = false, 0, 0, nil, nil; !m.Active {
			p.Problem = ""
		}
	}
	return api.Migration{
		ID: m.ID, Tenant: m.TenantName, Phase: m.Phase, Strategy: m.Strategy,
		From: m.Source.Partitions.Clusters(), To: m.Target.Partitions.Clusters(), Mode: m.Target.Mode, Partitions: moved,
		MigrationSettings: m.Settings, Pending: m.Request, Refusal: m.Refusal, Cleaning: m.Active && m.Phase.Ended(),
		AcceptedLoss: m.AcceptedLoss, Overdue: m.Overdue() || m.Paused, Paused: m.Paused,
		Progress: api.Progress{
			InSync: p.InSync, Problem: p.Problem, Percent: p.Percent, SecondsLeft: p.SecondsLeft, Keys: p.Keys, KeysCopied: p.KeysCopied, ChangesCopied: p.ChangesCopied, BytesCopied: p.BytesCopied, LagKeys: p.LagKeys, LagMS: p.LagMS, RateFactor: p.RateFactor,
			Parity:  api.Parity{Passed: parity.Passed, CheckedAt: parity.CheckedAt, Compared: parity.Compared, Differing: parity.Differing, Repaired: parity.Repaired, Keys: keys, Missing: parity.Missing, SampledReads: parity.Reads.Reads, DifferingReads: parity.Reads.Differing},
			PauseMS: p.PauseMS, SyncedAt: p.SyncedAt,
		},
		CreatedAt: m.CreatedAt.UTC(), SwitchedAt: UTC(m.SwitchedAt), SoakEndsAt: UTC(m.SoakEnd()), EndedAt: UTC(m.EndedAt),
		Revised: Revision(m.ID, m.Settings),
	}
}

// Revision sums up an object's id and settings. What tenantd only observes is left
// out, or an update would fail for no fault of its caller's.
func Revision(settings ...any) api.Revised {
	text, _ := json.Marshal(settings) // they are plain data
	return api.Revised{Revision: fmt.Sprintf("%016x", xxhash.Sum64(text))}
}

func UTC(t *time.Time) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.UTC())
}

func Tenant(t store.Tenant) api.Tenant {
	return api.Tenant{
		Name: t.Name, Team: t.Team, Description: t.Description, Mode: t.Mode, NextMode: t.NextMode, State: t.State, Clusters: t.Clusters(), Pools: t.Pools, Databases: t.Indexes(), Quota: check.ShownQuota(t.Quota), Policy: t.Policy, Suspended: t.Suspended, ScriptsSuspended: t.ScriptsSuspended, CreatedAt: t.CreatedAt.UTC(),
		Revised: Revision(t.ID, t.Description, t.Quota, t.Policy, t.Suspended, t.Pools),
	}
}
