package service

import (
	"context"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// Migration is a change of a tenant's placement.
type Migration struct {
	ID         string         `json:"id"`
	Tenant     string         `json:"tenant"`
	Phase      store.Phase    `json:"phase" enum:"dual_write,ready,switched,done,cancelled"`
	Strategy   store.Strategy `json:"strategy" enum:"copy,ttl"`
	From       []string       `json:"from" nullable:"false"`
	To         []string       `json:"to" nullable:"false"`
	Mode       snapshot.Mode  `json:"mode" enum:"sharded,single" doc:"The tenant's mode after the switch."`
	Partitions int            `json:"partitions" doc:"How many of the 4,096 change cluster."`
	store.MigrationSettings
	Pending      store.Request `json:"pending,omitempty" enum:"switch,rollback" doc:"What has been asked for and is under way."`
	Refusal      string        `json:"refusal,omitempty" doc:"Why the last switch or rollback did not happen."`
	Cleaning     bool          `json:"cleaning,omitempty" doc:"It has ended, and copies are still being deleted."`
	AcceptedLoss string        `json:"accepted_loss,omitempty" doc:"What the last step may have lost, where it was taken with accept_loss."`
	Overdue      bool          `json:"overdue,omitempty" doc:"It has waited for its next step for longer than idle_limit_seconds."`
	Paused       bool          `json:"paused,omitempty" doc:"It is overdue, and has stopped copying."`
	Progress     Progress      `json:"progress"`
	CreatedAt    time.Time     `json:"created_at"`
	SwitchedAt   *time.Time    `json:"switched_at,omitempty"`
	SoakEndsAt   *time.Time    `json:"soak_ends_at,omitempty" doc:"When it will be decommissioned by itself. Set only with auto, in phase switched."`
	EndedAt      *time.Time    `json:"ended_at,omitempty"`
	Revised
}

// Progress is how far the side that follows has got.
type Progress struct {
	InSync        bool       `json:"in_sync" doc:"Whether the sides can be switched."`
	Problem       string     `json:"problem,omitempty" doc:"What is in the way."`
	Percent       float64    `json:"percent" doc:"Of the work until it is first in sync."`
	SecondsLeft   *int64     `json:"seconds_left,omitempty"`
	Keys          int64      `json:"keys" doc:"About how many move."`
	KeysCopied    int64      `json:"keys_copied" doc:"By the scan."`
	ChangesCopied int64      `json:"changes_copied" doc:"Copies of keys that changed."`
	BytesCopied   int64      `json:"bytes_copied"`
	LagKeys       int64      `json:"lag_keys" doc:"Keys that have changed since they were copied."`
	LagMS         int64      `json:"lag_ms" doc:"How long ago the first of them did."`
	RateFactor    float64    `json:"rate_factor" doc:"The part of the rate limits that the nodes' latency allows."`
	Parity        Parity     `json:"parity"`
	PauseMS       float64    `json:"pause_ms,omitempty" doc:"From the fence to the commit, in the last switch or rollback."`
	SyncedAt      *time.Time `json:"synced_at,omitempty" doc:"The other side has every write up to this time."`
}

// Parity is the outcome of the last comparison of both sides.
type Parity struct {
	Passed         bool       `json:"passed"`
	CheckedAt      *time.Time `json:"checked_at,omitempty"`
	Compared       int64      `json:"compared"`
	Differing      int64      `json:"differing"`
	Repaired       int64      `json:"repaired" doc:"The differing keys of all comparisons."`
	Keys           []Key      `json:"keys" nullable:"false" doc:"The latest of those."`
	Missing        int64      `json:"missing,omitempty" doc:"With ttl, the keys that the other side does not have."`
	SampledReads   int64      `json:"sampled_reads,omitempty" doc:"With ttl, recent reads that went to both sides."`
	DifferingReads int64      `json:"differing_reads,omitempty"`
}

func presentMigration(m store.Migration) Migration {
	p, parity := m.Progress, m.Progress.Parity
	moved, _, _ := m.Source.Partitions.Moves(m.Target.Partitions)
	keys := whole(parity.Keys, presentReportedKey).Items
	if m.Phase.Ended() {
		if p.InSync, p.LagKeys, p.LagMS, p.SecondsLeft, p.SyncedAt = false, 0, 0, nil, nil; !m.Active {
			p.Problem = ""
		}
	}
	return Migration{
		ID: m.ID, Tenant: m.TenantName, Phase: m.Phase, Strategy: m.Strategy,
		From: m.Source.Partitions.Clusters(), To: m.Target.Partitions.Clusters(), Mode: m.Target.Mode, Partitions: moved,
		MigrationSettings: m.Settings, Pending: m.Request, Refusal: m.Refusal, Cleaning: m.Active && m.Phase.Ended(),
		AcceptedLoss: m.AcceptedLoss, Overdue: m.Overdue() || m.Paused, Paused: m.Paused,
		Progress: Progress{
			p.InSync, p.Problem, p.Percent, p.SecondsLeft, p.Keys, p.KeysCopied, p.ChangesCopied, p.BytesCopied, p.LagKeys, p.LagMS, p.RateFactor,
			Parity{parity.Passed, parity.CheckedAt, parity.Compared, parity.Differing, parity.Repaired, keys, parity.Missing, parity.Reads.Reads, parity.Reads.Differing},
			p.PauseMS, p.SyncedAt,
		},
		CreatedAt: m.CreatedAt.UTC(), SwitchedAt: utc(m.SwitchedAt), SoakEndsAt: utc(m.SoakEnd()), EndedAt: utc(m.EndedAt),
		Revised: revise(m.ID, m.Settings),
	}
}

// Migration returns a migration.
func (s *Service) Migration(ctx context.Context, id string) (Migration, error) {
	m, err := findMigration(ctx, s.Store.Reader, id)
	return presentMigration(m), err
}

// Migrations lists migrations, newest first: one tenant's, or all.
func (s *Service) Migrations(ctx context.Context, tenant string, page PageRequest) (Page[Migration], error) {
	if tenant != "" {
		if _, err := find(ctx, "tenant", tenant, s.Store.Tenant); err != nil {
			return Page[Migration]{}, err
		}
	}
	return list(page, func(p store.Page) ([]store.Migration, error) { return s.Store.MigrationPage(ctx, tenant, p) },
		func(m store.Migration) string { return m.ID }, presentMigration)
}

// ActiveMigrations returns those that have not ended, or are still being cleaned up.
func (s *Service) ActiveMigrations(ctx context.Context) ([]Migration, error) {
	active, err := s.Store.ActiveMigrations(ctx)
	return whole(active, presentMigration).Items, err
}

func findMigration(ctx context.Context, r store.Reader, id string) (store.Migration, error) {
	return lookUp(ctx, id, r.Migration, refuse(NotFound, "there is no migration with the id %.80q", id))
}

func auditMigration(ctx context.Context, tx store.Tx, action string, before *store.Migration, id string) (store.Migration, error) {
	after, err := tx.Migration(ctx, id)
	if err != nil {
		return after, err
	}
	if after.Settings.Auto && (before == nil || !before.Settings.Auto) {
		if err := tx.SetAutomatedBy(ctx, id, callerOf(ctx).person); err != nil {
			return after, err
		}
	}
	change := after.Change("migration." + action)
	if change.After = presentMigration(after); before != nil {
		change.Before = presentMigration(*before)
	}
	if request := store.Request(action); request == after.Request {
		change.Outcome = store.UnderWay
	} else if request == store.RequestSwitch || request == store.RequestRollback {
		change.Outcome, change.Cause = store.Refused, after.Refusal
	}
	return after, audit(ctx, tx, change)
}
