package present

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/store"
)

// Tenant converts a tenant. It leaves Health and Migration empty, since they need other rows.
func Tenant(t store.Tenant) api.Tenant {
	return api.Tenant{
		Name: t.Name, Team: t.Team, Description: t.Description, Mode: t.Mode, NextMode: t.NextMode, State: t.State,
		Clusters: t.Clusters(), Pools: t.Pools, Databases: t.Indexes(), Quota: check.ShownQuota(t.Quota), Policy: t.Policy,
		Suspended: t.Suspended, ScriptsSuspended: t.ScriptsSuspended, CreatedAt: t.CreatedAt.UTC(),
		Revised: Revision(t.ID, t.Description, t.Quota, t.Policy, t.Suspended, t.Pools),
	}
}

// Migration converts a migration. One that has ended shows no lag.
func Migration(m store.Migration) api.Migration {
	p, parity := m.Progress, m.Progress.Parity
	moved, _, _ := m.Source.Partitions.Moves(m.Target.Partitions)
	keys := Whole(parity.Keys, ReportedKey).Items
	if m.Phase.Ended() {
		p.InSync, p.LagKeys, p.LagMS, p.SecondsLeft, p.SyncedAt = false, 0, 0, nil, nil
		if !m.Active {
			p.Problem = ""
		}
	}
	return api.Migration{
		ID: m.ID, Tenant: m.TenantName, Phase: m.Phase, Strategy: m.Strategy,
		From: m.Source.Partitions.Clusters(), To: m.Target.Partitions.Clusters(), Mode: m.Target.Mode, Partitions: moved,
		MigrationSettings: m.Settings, Pending: m.Request, Refusal: m.Refusal, Cleaning: m.Active && m.Phase.Ended(),
		AcceptedLoss: m.AcceptedLoss, Overdue: m.Overdue() || m.Paused, Paused: m.Paused,
		Progress: api.Progress{
			InSync: p.InSync, Problem: p.Problem, Percent: p.Percent, SecondsLeft: p.SecondsLeft, Keys: p.Keys,
			KeysCopied: p.KeysCopied, ChangesCopied: p.ChangesCopied, BytesCopied: p.BytesCopied, LagKeys: p.LagKeys, LagMS: p.LagMS,
			RateFactor: p.RateFactor,
			Parity: api.Parity{
				Passed: parity.Passed, CheckedAt: parity.CheckedAt, Compared: parity.Compared, Differing: parity.Differing,
				Repaired: parity.Repaired, Keys: keys, Missing: parity.Missing, SampledReads: parity.Reads.Reads,
				DifferingReads: parity.Reads.Differing,
			},
			PauseMS: p.PauseMS, SyncedAt: p.SyncedAt,
		},
		CreatedAt: m.CreatedAt.UTC(), SwitchedAt: UTC(m.SwitchedAt), SoakEndsAt: UTC(m.SoakEnd()), EndedAt: UTC(m.EndedAt),
		Revised: Revision(m.ID, m.Settings),
	}
}

// Key converts a key's name. If the name is not UTF-8, the result also has its exact bytes. cut says that name is only the
// start.
func Key(name []byte, cut bool) api.Key {
	if utf8.Valid(name) {
		return api.Key{Text: string(name), Cut: cut}
	}
	return api.Key{Text: strings.ToValidUTF8(string(name), "\ufffd"), Base64: name, Cut: cut}
}

// ReportedKey converts a key from a gateway's report.
func ReportedKey(k usage.Key) api.Key {
	key := Key(k.Name, k.Cut)
	key.Database = k.Database
	return key
}

// Revision returns a hash of an object's id and settings. Callers leave out what tenantd only observes, or an update could
// be refused although nobody had changed the object.
func Revision(settings ...any) api.Revised {
	text, _ := json.Marshal(settings) // they are plain data
	return api.Revised{Revision: fmt.Sprintf("%016x", xxhash.Sum64(text))}
}

// UTC returns a copy of an optional time, in UTC.
func UTC(t *time.Time) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.UTC())
}
