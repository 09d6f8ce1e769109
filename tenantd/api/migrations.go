package api

import (
	"context"
	"net/http"
	"time"
)

// Migration is a change of a tenant's placement.
type Migration struct {
	ID         string   `json:"id"`
	Tenant     string   `json:"tenant"`
	Phase      Phase    `json:"phase" enum:"dual_write,ready,switched,done,cancelled"`
	Strategy   Strategy `json:"strategy" enum:"copy,ttl"`
	From       []string `json:"from" nullable:"false"`
	To         []string `json:"to" nullable:"false"`
	Mode       Mode     `json:"mode" enum:"sharded,single" doc:"The tenant's mode after the switch."`
	Partitions int      `json:"partitions" doc:"How many of the 4,096 change cluster."`
	MigrationSettings
	Pending      PendingStep `json:"pending,omitempty" enum:"switch,rollback" doc:"What has been asked for and is under way."`
	Refusal      string      `json:"refusal,omitempty" doc:"Why the last switch or rollback did not happen."`
	Cleaning     bool        `json:"cleaning,omitempty" doc:"It has ended, and copies are still being deleted."`
	AcceptedLoss string      `json:"accepted_loss,omitempty" doc:"What the last step may have lost, where it was taken with accept_loss."`
	Overdue      bool        `json:"overdue,omitempty" doc:"It has waited for its next step for longer than idle_limit_seconds."`
	Paused       bool        `json:"paused,omitempty" doc:"It is overdue, and has stopped copying."`
	Progress     Progress    `json:"progress"`
	CreatedAt    time.Time   `json:"created_at"`
	SwitchedAt   *time.Time  `json:"switched_at,omitempty"`
	SoakEndsAt   *time.Time  `json:"soak_ends_at,omitempty" doc:"When it will be decommissioned by itself. Set only with auto, in phase switched."`
	EndedAt      *time.Time  `json:"ended_at,omitempty"`
	Revised
}

// Unfinished reports whether a switch or a rollback is still under way.
func (m Migration) Unfinished() bool { return m.Pending != "" }

// Phase is a stage in a migration.
type Phase string

// These are the phases.
const (
	PhaseDualWrite Phase = "dual_write"
	PhaseReady     Phase = "ready"
	PhaseSwitched  Phase = "switched"
	PhaseDone      Phase = "done"
	PhaseCancelled Phase = "cancelled"
)

// Ended reports whether the phase is a last one.
func (p Phase) Ended() bool { return p == PhaseDone || p == PhaseCancelled }

// Progress is how far the side that follows has got.
type Progress struct {
	InSync        bool       `json:"in_sync" doc:"Whether the sides can be switched."`
	Problem       string     `json:"problem,omitempty" doc:"What is in the way."`
	Percent       float64    `json:"percent" doc:"Of the work until it is first in sync."`
	SecondsLeft   *int64     `json:"seconds_left,omitempty"`
	Keys          int64      `json:"keys" doc:"About how many move."`
	KeysCopied    int64      `json:"keys_copied" doc:"Copied by the scan of all keys, since it last began."`
	ChangesCopied int64      `json:"changes_copied" doc:"Copies of keys that changed."`
	BytesCopied   int64      `json:"bytes_copied"`
	LagKeys       int64      `json:"lag_keys" doc:"Keys that have changed since they were copied."`
	LagMS         int64      `json:"lag_ms" doc:"How long ago the first of them did."`
	RateFactor    float64    `json:"rate_factor" doc:"The part of the rate limits that is used. It halves, down to a sixteenth, while a node takes over twice its best time plus 2 ms to answer."`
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
	Keys           []Key      `json:"keys" nullable:"false" doc:"The latest 32 keys that differed."`
	Missing        int64      `json:"missing,omitempty" doc:"With ttl, the keys that the other side does not have."`
	SampledReads   int64      `json:"sampled_reads,omitempty" doc:"With ttl, recent reads that went to both sides."`
	DifferingReads int64      `json:"differing_reads,omitempty"`
}

// NewMigration asks to move a tenant.
type NewMigration struct {
	Tenant      string   `json:"tenant"`
	To          []string `json:"to" nullable:"false" doc:"The whole new list of clusters. Their kind sets the tenant's mode."`
	Strategy    Strategy `json:"strategy,omitempty" enum:"copy,ttl" doc:"copy by default."`
	MemoryBytes int64    `json:"memory_bytes,omitempty" doc:"Share the tenant out so that this larger memory quota would fit afterwards. No more is reserved yet."`
	MigrationPatch
}

// MigrationPatch sets the parts of a migration's settings that it gives.
type MigrationPatch struct {
	Auto           *bool  `json:"auto,omitempty" doc:"Switch once ready, and decommission after the soak. A refused switch is tried again every 5 s. Off by default."`
	SoakSeconds    *int64 `json:"soak_seconds,omitempty" doc:"With auto, the time from the switch to the decommission. 600 by default, and 30 days at most."`
	PauseLimitMS   *int64 `json:"pause_limit_ms,omitempty" doc:"The longest that a switch may hold commands. 1,000 by default."`
	KeysPerSecond  *int64 `json:"keys_per_second,omitempty" doc:"For scanning and comparing. 5,000 by default; 0 is no limit."`
	BytesPerSecond *int64 `json:"bytes_per_second,omitempty" doc:"32 MiB by default; 0 is no limit."`

	IdleLimitSeconds *int64 `json:"idle_limit_seconds,omitempty" doc:"How long the migration may wait for its next step before it is paused. Each step and each change of settings starts it again, and a soak does not count. 3,600 by default."`
	Force            *bool  `json:"force,omitempty" doc:"Move to mode sharded although recent traffic had atomic operations across hash tags."`
}

// Step is how to take a migration's step.
type Step struct {
	AcceptLoss bool `json:"accept_loss,omitempty" doc:"Take it although the side that has the tenant is down or may have lost keys. Without this, the refusal says what would be lost."`
}

// Strategy is how the side that does not serve the tenant is kept up to date.
type Strategy string

// These are the strategies.
const (
	StrategyCopy Strategy = "copy"
	StrategyTTL  Strategy = "ttl"
)

// PendingStep is a change of sides that has been asked for.
type PendingStep string

// These are the requests.
const (
	PendingSwitch   PendingStep = "switch"
	PendingRollback PendingStep = "rollback"
)

// MigrationSettings can be changed while a migration runs.
type MigrationSettings struct {
	Auto           bool  `json:"auto" doc:"Switch once ready, and decommission after the soak."`
	SoakSeconds    int64 `json:"soak_seconds"`
	PauseLimitMS   int64 `json:"pause_limit_ms"`
	KeysPerSecond  int64 `json:"keys_per_second" doc:"0 is no limit."`
	BytesPerSecond int64 `json:"bytes_per_second" doc:"0 is no limit."`

	IdleLimitSeconds int64 `json:"idle_limit_seconds" doc:"How long it may wait for its next step before it is paused."`
	Force            bool  `json:"force" doc:"Move to mode sharded although recent traffic had atomic operations across hash tags."`
}

// MigrationFilter narrows a list of migrations.
type MigrationFilter struct {
	Tenant string `query:"tenant" doc:"List only this tenant's."`
}

// These operations have a method of the same name on Client.
var (
	CreateMigration = Operation{
		Route: "POST /v1/migrations", Summary: "Create migration", Status: http.StatusCreated, Role: RoleAdmin,
		Action: "migration.create",
	}
	ListMigrations = Operation{
		Route: "GET /v1/migrations", Summary: "List migrations", Status: http.StatusOK, Role: RoleAdmin,
		Description: "The newest come first.",
	}
	GetMigration = Operation{
		Route: "GET /v1/migrations/{id}", Summary: "Get migration", Status: http.StatusOK, Role: RoleAdmin,
	}
	UpdateMigration = Operation{
		Route: "PATCH /v1/migrations/{id}", Summary: "Update migration", Status: http.StatusOK, Role: RoleAdmin,
		Action: "migration.update", Guarded: true,
	}
	SwitchMigration = Operation{
		Route: "POST /v1/migrations/{id}/switch", Summary: "Switch migration", Status: http.StatusOK, Role: RoleAdmin,
		Action: "migration.switch", Accepted: "Asked for, and still under way",
		Description: "The new clusters become the tenant's.",
	}
	RollBackMigration = Operation{
		Route: "POST /v1/migrations/{id}/rollback", Summary: "Roll back migration", Status: http.StatusOK, Role: RoleAdmin,
		Action: "migration.rollback", Accepted: "Asked for, and still under way",
		Description: "The old clusters become the tenant's again.",
	}
	DecommissionMigration = Operation{
		Route: "POST /v1/migrations/{id}/decommission", Summary: "Decommission migration", Status: http.StatusOK, Role: RoleAdmin,
		Action:      "migration.decommission",
		Description: "It wipes the old copies, after which there is no rollback. It is refused unless the new ones are whole and serving.",
	}
	CancelMigration = Operation{
		Route: "POST /v1/migrations/{id}/cancel", Summary: "Cancel migration", Status: http.StatusOK, Role: RoleAdmin,
		Action:      "migration.cancel",
		Description: "It wipes the new copies. It is refused unless the old ones are whole and serving.",
	}
)

// CreateMigration starts to move a tenant.
func (c Client) CreateMigration(ctx context.Context, request NewMigration) (Migration, error) {
	return call[Migration](ctx, c, CreateMigration.at(), request)
}

// ListMigrations lists migrations, newest first.
func (c Client) ListMigrations(ctx context.Context, filter MigrationFilter, page PageRequest) (Page[Migration], error) {
	return call[Page[Migration]](ctx, c, ListMigrations.at().with(filter, page), nil)
}

// GetMigration returns a migration.
func (c Client) GetMigration(ctx context.Context, id string) (Migration, error) {
	return call[Migration](ctx, c, GetMigration.at(id), nil)
}

// UpdateMigration changes a migration's settings, and ends its pause.
func (c Client) UpdateMigration(ctx context.Context, id string, patch MigrationPatch) (Migration, error) {
	return call[Migration](ctx, c, UpdateMigration.at(id), patch)
}

// SwitchMigration makes the new clusters the tenant's. The answer has Pending set if that is still under way.
func (c Client) SwitchMigration(ctx context.Context, id string, step Step) (Migration, error) {
	return call[Migration](ctx, c, SwitchMigration.at(id), step)
}

// RollBackMigration makes the old clusters the tenant's again. The answer has Pending set if that is still under way.
func (c Client) RollBackMigration(ctx context.Context, id string, step Step) (Migration, error) {
	return call[Migration](ctx, c, RollBackMigration.at(id), step)
}

// DecommissionMigration ends a migration that has been switched, and wipes the old copies.
func (c Client) DecommissionMigration(ctx context.Context, id string, step Step) (Migration, error) {
	return call[Migration](ctx, c, DecommissionMigration.at(id), step)
}

// CancelMigration ends a migration that has not been switched, and wipes the new copies.
func (c Client) CancelMigration(ctx context.Context, id string, step Step) (Migration, error) {
	return call[Migration](ctx, c, CancelMigration.at(id), step)
}
