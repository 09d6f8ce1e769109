package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

type migrationsCommand struct {
	connection
	List         listMigrations  `cmd:"" help:"List migrations, newest first."`
	Show         showMigration   `cmd:"" help:"Show a migration and its progress."`
	Create       createMigration `cmd:"" help:"Start to move a tenant."`
	Update       updateMigration `cmd:"" help:"Change a migration's settings. That also ends its pause."`
	Watch        watchMigration  `cmd:"" help:"Show a progress bar until the migration needs you, or has ended."`
	Switch       stepMigration   `cmd:"" help:"Serve the tenant from its new clusters."`
	Rollback     stepMigration   `cmd:"" help:"Serve it from the old ones again."`
	Decommission stepMigration   `cmd:"" help:"After the switch, delete the old copies. There is no rollback after this."`
	Cancel       stepMigration   `cmd:"" help:"Before the switch, give up and delete the new copies."`
}

type migrationFlags struct {
	Auto           *bool         `negatable:"" help:"Switch once ready, and decommission after the soak."`
	Soak           *seconds      `placeholder:"TIME" help:"With --auto, the time between the two (default: 10m)."`
	PauseLimit     *milliseconds `placeholder:"TIME" help:"The longest that a switch may hold commands (default: 1s)."`
	KeysPerSecond  *int64        `placeholder:"N" help:"The most keys to copy or compare; 0 is no limit (default: 5000)."`
	BytesPerSecond *size         `placeholder:"SIZE" help:"Likewise for bytes (default: 32MiB)."`
	IdleLimit      *seconds      `placeholder:"TIME" help:"How long it may wait for its next step before it is paused (default: 1h)."`
	Force          *bool         `negatable:"" help:"Move to mode sharded although recent traffic had atomic operations across hash tags."`
}

func (f migrationFlags) patch() api.MigrationPatch {
	return api.MigrationPatch{
		Auto: f.Auto, SoakSeconds: (*int64)(f.Soak), PauseLimitMS: (*int64)(f.PauseLimit),
		KeysPerSecond: f.KeysPerSecond, BytesPerSecond: (*int64)(f.BytesPerSecond), IdleLimitSeconds: (*int64)(f.IdleLimit), Force: f.Force,
	}
}

type listMigrations struct {
	Tenant string `placeholder:"NAME" help:"List only this tenant's."`
}

func migrationHeader() row { return row{"ID", "TENANT", "PHASE", "STRATEGY", "FROM", "TO", "DONE"} }

func summarizeMigration(m api.Migration) row {
	return row{m.ID, m.Tenant, phaseText(m), string(m.Strategy), strings.Join(m.From, ","), strings.Join(m.To, ","), doneText(m.Progress.Percent)}
}

func (c *listMigrations) Run(ctx context.Context, s *session) error {
	all, err := api.All(func(page api.PageRequest) (api.Page[api.Migration], error) {
		return s.client.ListMigrations(ctx, api.MigrationFilter{Tenant: c.Tenant}, page)
	})
	return showList(s, all, err, migrationHeader(), summarizeMigration)
}

type oneMigration struct {
	ID name `arg:"" help:"The migration's id, as list shows it."`
}

type showMigration struct{ oneMigration }

func (c *showMigration) Run(ctx context.Context, s *session) error {
	m, err := s.client.GetMigration(ctx, string(c.ID))
	return show(s, m, err, describeMigration)
}

type createMigration struct {
	Tenant   string       `arg:"" predictor:"tenant" help:"The tenant."`
	To       []string     `required:"" predictor:"cluster" placeholder:"CLUSTER" help:"The whole new list of clusters. Their kind sets the tenant's mode."`
	Strategy api.Strategy `placeholder:"copy|ttl" help:"Copy every key (the default), or for a pure cache write to both sides until all have expired."`
	Memory   size         `placeholder:"SIZE" help:"Share the tenant out so that this larger memory quota would fit afterwards."`
	Watch    bool         `help:"Then do as watch does."`
	migrationFlags
}

func (c *createMigration) Run(ctx context.Context, s *session) error {
	request := api.NewMigration{Tenant: c.Tenant, To: c.To, Strategy: c.Strategy, MemoryBytes: int64(c.Memory), MigrationPatch: c.patch()}
	m, err := s.client.CreateMigration(ctx, request)
	if err != nil {
		return s.explain(err)
	}
	if c.Watch {
		return s.watch(ctx, m.ID)
	}
	return s.print(m, describeMigration(m)...)
}

type updateMigration struct {
	oneMigration
	migrationFlags
}

func (c *updateMigration) Run(ctx context.Context, s *session) error {
	if c.migrationFlags == (migrationFlags{}) {
		return errNoChange
	}
	m, err := s.client.UpdateMigration(ctx, string(c.ID), c.patch())
	return show(s, m, err, describeMigration)
}

type watchMigration struct{ oneMigration }

func (c *watchMigration) Run(ctx context.Context, s *session) error {
	return s.watch(ctx, string(c.ID))
}

// stepMigration is each of the verbs that have a route of their name.
type stepMigration struct {
	oneMigration
	AcceptLoss bool `help:"Do it although the side that has the tenant is down or may have lost keys. Without this, the refusal says what would be lost."`
}

func (c *stepMigration) Run(ctx context.Context, s *session, parsed *kong.Context) error {
	take := map[string]func(context.Context, string, api.Step) (api.Migration, error){
		"switch": s.client.SwitchMigration, "rollback": s.client.RollBackMigration, "decommission": s.client.DecommissionMigration, "cancel": s.client.CancelMigration,
	}[parsed.Selected().Name]
	m, err := take(ctx, string(c.ID), api.Step{AcceptLoss: c.AcceptLoss})
	return show(s, m, err, describeMigration)
}

func phaseText(m api.Migration) string {
	switch {
	case m.Pending != "":
		return fmt.Sprintf("%s (%s under way)", m.Phase, m.Pending)
	case m.Paused:
		return string(m.Phase) + " (paused)"
	case m.Cleaning:
		return string(m.Phase) + " (cleaning)"
	}
	return string(m.Phase)
}

func doneText(percent float64) string { return fmt.Sprintf("%d%%", int(percent)) }

func paceText(limit int64, format func(int64) string) string {
	if limit == 0 {
		return units.Unlimited
	}
	return format(limit)
}

func describeMigration(m api.Migration) []table {
	p := m.Progress
	facts := table{
		{"migration", m.ID},
		{"tenant", m.Tenant},
		{"phase", phaseText(m)},
		{"strategy", string(m.Strategy)},
		{"from", strings.Join(m.From, ",")},
		{"to", fmt.Sprintf("%s, in mode %s", strings.Join(m.To, ","), m.Mode)},
		{"revision", m.Revision},
		{"auto", yesNo(m.Auto)},
		{"soak", (time.Duration(m.SoakSeconds) * time.Second).String()},
		{"pause limit", (time.Duration(m.PauseLimitMS) * time.Millisecond).String()},
		{"idle limit", (time.Duration(m.IdleLimitSeconds) * time.Second).String()},
		{"keys per second", paceText(m.KeysPerSecond, countText)},
		{"bytes per second", paceText(m.BytesPerSecond, bytesText)},
		{"progress", progressBar(p.Percent) + " " + progressText(m)},
		{"parity", parityText(p.Parity)},
	}
	if m.SoakEndsAt != nil {
		facts = append(facts, row{"soak ends", timeText(*m.SoakEndsAt)})
	}
	if p.SyncedAt != nil {
		facts = append(facts, row{"copied up to", timeText(*p.SyncedAt)})
	}
	if p.PauseMS > 0 {
		facts = append(facts, row{"last pause", fmt.Sprintf("%.1fms", p.PauseMS)})
	}
	for _, trouble := range []row{{"problem", p.Problem}, {"last refusal", m.Refusal}, {"accepted loss", m.AcceptedLoss}} {
		if trouble[1] != "" {
			facts = append(facts, trouble)
		}
	}
	repaired := table{{"REPAIRED KEY"}}
	for _, key := range p.Parity.Keys {
		repaired = append(repaired, row{key.Spelled()})
	}
	if len(repaired) == 1 {
		return []table{facts}
	}
	if listed := int64(len(p.Parity.Keys)); listed < p.Parity.Repaired {
		return []table{facts, repaired, sentence(fmt.Sprintf("These are the latest %d keys of %d repairs.", listed, p.Parity.Repaired))}
	}
	return []table{facts, repaired}
}

func parityText(p api.Parity) string {
	if p.CheckedAt == nil {
		return "not checked yet"
	}
	verdict := "failed"
	if p.Passed {
		verdict = "passed"
	}
	text := fmt.Sprintf("%s at %s: %d of %d keys differed, and %d have been repaired in all", verdict, timeText(*p.CheckedAt), p.Differing, p.Compared, p.Repaired)
	if p.SampledReads > 0 {
		text += fmt.Sprintf("; %d of %d sampled reads differed", p.DifferingReads, p.SampledReads)
	}
	return text
}
