package cli

import (
	"context"
	"fmt"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

type tenantsCommand struct {
	connection
	List    listTenants   `cmd:"" help:"List tenants."`
	Show    showTenant    `cmd:"" help:"Show a tenant's health, placement, quota and policy."`
	Advice  showAdvice    `cmd:"" help:"Say which quotas would suit a tenant, and show its hit-rate curve."`
	Create  createTenant  `cmd:"" help:"Create a tenant and its first credential."`
	Update  updateTenant  `cmd:"" help:"Change a tenant's quota, policy or mode."`
	Suspend suspendTenant `cmd:"" help:"Disconnect and refuse a tenant's clients. Its keys stay."`
	Resume  resumeTenant  `cmd:"" help:"Let a suspended tenant's clients in again."`
	Delete  deleteTenant  `cmd:"" help:"Disconnect a tenant and wipe its keys."`
}

// ofTenant is the argument of a verb that is about one tenant.
type ofTenant struct {
	Tenant name `arg:"" predictor:"tenant" help:"The tenant."`
}

// settingFlags have no defaults: what is not given is the server's to choose.
type settingFlags struct {
	Description *string `placeholder:"TEXT" help:"One line about it."`

	Memory         *size  `group:"Quota" placeholder:"SIZE" help:"Memory to reserve, such as 256MiB."`
	BurstMemory    *size  `group:"Quota" placeholder:"SIZE" help:"The most to hold by borrowing idle memory. The same as --memory: borrow nothing."`
	OpsPerSecond   *int64 `group:"Quota" placeholder:"N" help:"Operations a second."`
	BytesPerSecond *size  `group:"Quota" placeholder:"SIZE" help:"Traffic a second, in plus out."`
	Connections    *int64 `group:"Quota" placeholder:"N" help:"Client connections."`
	Databases      *int64 `group:"Quota" placeholder:"N" help:"Databases that SELECT takes. Only admins go above 16."`

	Eviction             *snapshot.Eviction     `group:"Policy" placeholder:"lru|volatile-lru|none" help:"Which keys go at the memory quota."`
	Timeout              *milliseconds          `group:"Policy" placeholder:"TIME" help:"Deadline for each request, such as 250ms."`
	PartialReads         *snapshot.PartialReads `group:"Policy" placeholder:"nil|error|fail" help:"What MGET gives for keys whose node does not answer."`
	SplitTransactions    *bool                  `group:"Policy" negatable:"" help:"Run a transaction that spans hash tags in parts."`
	Scripts              *bool                  `group:"Policy" negatable:"" help:"Allow Lua scripts."`
	HotKeyCache          *bool                  `group:"Policy" negatable:"" help:"Let gateways cache hot keys."`
	HotKeyOpsPerSecond   *int64                 `group:"Policy" placeholder:"N" help:"Operations a second on one key. 0: no limit."`
	ReadFrom             *snapshot.ReadFrom     `group:"Policy" placeholder:"primary|replica|nearest" help:"Which nodes serve reads. Replicas can lag behind writes."`
	MaxCommand           *milliseconds          `group:"Policy" placeholder:"TIME" help:"Stop a script after this, and refuse a command that would take longer. Only admins go above 250ms. A node's busy-reply-threshold (500ms as shipped) ends a script regardless."`
	ScriptMemory         *size                  `group:"Policy" placeholder:"SIZE" help:"Memory for one run of a script. Only admins go above 64MiB."`
	ClusterAPI           *bool                  `group:"Policy" name:"cluster-api" negatable:"" help:"Serve clients in cluster mode."`
	NotifyKeyspaceEvents *string                `group:"Policy" placeholder:"LETTERS" help:"Keyspace notifications, such as Ex. Only admins add other letters than K, E, g, x and e."`
}

func (f settingFlags) patch() api.TenantPatch {
	return api.TenantPatch{
		Description: f.Description,
		Quota: api.QuotaPatch{
			MemoryBytes: (*int64)(f.Memory), BurstMemoryBytes: (*int64)(f.BurstMemory),
			OpsPerSecond: f.OpsPerSecond, BytesPerSecond: (*int64)(f.BytesPerSecond), Connections: f.Connections, Databases: f.Databases,
		},
		Policy: api.PolicyPatch{
			Eviction: f.Eviction, TimeoutMS: (*int64)(f.Timeout), PartialReads: f.PartialReads, SplitTransactions: f.SplitTransactions,
			Scripts: f.Scripts, HotKeyCache: f.HotKeyCache, HotKeyOpsPerSecond: f.HotKeyOpsPerSecond, ReadFrom: f.ReadFrom,
			MaxCommandMS: (*int64)(f.MaxCommand), ScriptMemoryBytes: (*int64)(f.ScriptMemory), ClusterAPI: f.ClusterAPI, NotifyKeyspaceEvents: f.NotifyKeyspaceEvents,
		},
	}
}

type listTenants struct {
	Team    string `predictor:"team" placeholder:"TEAM" help:"List only this team's."`
	Search  string `placeholder:"TEXT" help:"List only those whose names hold this."`
	Health  string `placeholder:"ok|limited|degraded|down" help:"List only those with this status."`
	Cluster string `predictor:"cluster" placeholder:"CLUSTER" help:"List only those on this cluster."`
	Node    string `placeholder:"HOST:PORT" help:"List only those on this node."`
	Pool    string `placeholder:"POOL" help:"List only those that this pool serves."`
}

func (c *listTenants) Run(ctx context.Context, s *session) error {
	header := row{"NAME", "TEAM", "MODE", "STATE", "MEMORY", "CLUSTERS", "USED", "KEYS", "OPS/S", "BORROWED", "HEALTH"}
	filter := api.TenantFilter{Team: c.Team, Search: c.Search, Health: api.HealthStatus(c.Health), Cluster: c.Cluster, Node: c.Node, Pool: c.Pool}
	all, err := s.tenants(ctx, filter)
	return showList(s, all, err, header, func(t api.ListedTenant) row {
		return row{
			t.Name, t.Team, string(t.Mode), stateText(t.Tenant), units.ExactSize(t.Quota.MemoryBytes), strings.Join(t.Clusters, ","),
			bytesText(t.Used.MemoryBytes), countText(t.Used.Keys), rateText(t.Used.OpsPerSecond), bytesText(t.Used.BorrowedMemoryBytes), string(t.Health.Status),
		}
	})
}

func stateText(t api.Tenant) string {
	if t.State == api.TenantActive && t.Suspended != "" {
		return "suspended"
	}
	return string(t.State)
}

type showTenant struct {
	Name name `arg:"" predictor:"tenant" help:"The tenant."`
}

func (c *showTenant) Run(ctx context.Context, s *session) error {
	tenant, err := s.client.GetTenant(ctx, string(c.Name))
	return show(s, tenant, err, describeTenant)
}

type createTenant struct {
	Name     string        `arg:"" help:"A name for the tenant. Clients sign in with it."`
	Team     string        `required:"" predictor:"team" placeholder:"TEAM" help:"The team that owns it."`
	Purpose  api.Purpose   `placeholder:"cache|queues" help:"What it is for, which chooses the mode, eviction and burst that other flags leave out. queues is also for sessions."`
	Mode     snapshot.Mode `placeholder:"sharded|single" help:"Spread over cluster nodes, or on one standalone primary (the default, where one has room)."`
	Clusters []string      `predictor:"cluster" placeholder:"CLUSTER" help:"Spread it over exactly these. By default, placement chooses."`
	Pools    []string      `placeholder:"POOL" help:"Have these pools of gateways serve it. By default, placement chooses an open one."`
	Database *int          `placeholder:"N" help:"With an external cluster: adopt only this database, as database 0 (default: adopt them all)."`
	settingFlags
}

func (c *createTenant) Run(ctx context.Context, s *session) error {
	settings := c.patch()
	request := api.NewTenant{Name: c.Name, Team: c.Team, Purpose: c.Purpose, Mode: c.Mode, Clusters: c.Clusters, Pools: c.Pools, Database: c.Database, Quota: settings.Quota, Policy: settings.Policy}
	if c.Description != nil {
		request.Description = *c.Description
	}
	created, err := s.client.CreateTenant(ctx, request)
	return show(s, created, err, func(t api.CreatedTenant) []table {
		tables := describeTenant(t.Tenant)
		for _, note := range t.Notes {
			tables = append(tables, sentence("Note: "+note+"."))
		}
		return append(tables, describeIssued(t.Credential)...)
	})
}

type updateTenant struct {
	Name  name           `arg:"" predictor:"tenant" help:"The tenant."`
	Mode  *snapshot.Mode `placeholder:"sharded|single" help:"Start to move it to this mode, while its applications run."`
	Force *bool          `help:"With --mode sharded: move although recent traffic had atomic operations across hash tags."`
	settingFlags
}

func (c *updateTenant) Run(ctx context.Context, s *session) error {
	if c.settingFlags == (settingFlags{}) && c.Mode == nil && c.Force == nil {
		return errNoChange
	}
	patch := c.patch()
	patch.Mode, patch.Force = c.Mode, c.Force
	tenant, err := s.client.UpdateTenant(ctx, string(c.Name), patch)
	return show(s, tenant, err, describeTenant)
}

type suspendTenant struct {
	ofTenant
	Reason string `required:"" placeholder:"TEXT" help:"For the team to read."`
}

func (c *suspendTenant) Run(ctx context.Context, s *session) error {
	tenant, err := s.client.SuspendTenant(ctx, string(c.Tenant), api.Suspension{Reason: c.Reason})
	return show(s, tenant, err, describeTenant)
}

type resumeTenant struct{ ofTenant }

func (c *resumeTenant) Run(ctx context.Context, s *session) error {
	tenant, err := s.client.ResumeTenant(ctx, string(c.Tenant))
	return show(s, tenant, err, describeTenant)
}

type deleteTenant struct {
	Name name `arg:"" predictor:"tenant" help:"The tenant."`
	Yes  bool `help:"Confirm that its keys are to be wiped."`
}

func (c *deleteTenant) Run(ctx context.Context, s *session) error {
	if !c.Yes {
		return fmt.Errorf("deleting tenant %q wipes its keys for good; add --yes to go ahead", c.Name)
	}
	tenant, err := s.client.DeleteTenant(ctx, string(c.Name))
	return show(s, tenant, err, func(t api.Tenant) []table {
		if t.State == api.TenantDeleted {
			return []table{sentence(fmt.Sprintf("Deleted tenant %s.", t.Name))}
		}
		return []table{sentence(fmt.Sprintf("Tenant %s is disconnected. It stays listed until every node has been wiped.", t.Name))}
	})
}

// describeTenant labels each setting with the name of its flag.
func describeTenant(t api.Tenant) []table {
	tables := []table{{
		{"name", t.Name},
		{"team", t.Team},
		{"description", t.Description},
		{"mode", string(t.Mode)},
		{"state", stateText(t)},
		{"health", string(t.Health.Status)},
		{"clusters", strings.Join(t.Clusters, ",")},
		{"pools", strings.Join(t.Pools, ",")},
		{"created", timeText(t.CreatedAt)},
		{"revision", t.Revision},
		{"memory", units.ExactSize(t.Quota.MemoryBytes)},
		{"burst-memory", units.ExactSize(t.Quota.MemoryCeiling())},
		{"ops-per-second", countText(t.Quota.OpsPerSecond)},
		{"bytes-per-second", units.ExactSize(t.Quota.BytesPerSecond)},
		{"connections", countText(t.Quota.Connections)},
		{"databases", countText(t.Quota.Databases)},
		{"databases-used", numbersText(t.Databases)},
		{"eviction", string(t.Policy.Eviction)},
		{"timeout", t.Policy.Timeout().String()},
		{"partial-reads", string(t.Policy.PartialReads)},
		{"split-transactions", yesNo(t.Policy.SplitTransactions)},
		{"scripts", yesNo(t.Policy.Scripts)},
		{"hot-key-cache", yesNo(t.Policy.HotKeyCache)},
		{"hot-key-ops-per-second", countText(t.Policy.HotKeyOpsPerSecond)},
		{"read-from", string(t.Policy.ReadFrom)},
		{"max-command", t.Policy.MaxCommand().String()},
		{"script-memory", units.ExactSize(t.Policy.ScriptMemory())},
		{"cluster-api", yesNo(t.Policy.ClusterAPI)},
		{"notify-keyspace-events", t.Policy.NotifyKeyspaceEvents},
	}}
	if t.NextMode != "" {
		tables = append(tables, sentence(fmt.Sprintf("It is moving to mode %s, and is served meanwhile.", t.NextMode)))
	}
	if m := t.Migration; m != nil {
		tables = append(tables, sentence(fmt.Sprintf("Migration %s, from %s to %s, is in phase %s.", m.ID, strings.Join(m.From, ","), strings.Join(m.To, ","), m.Phase)))
	}
	tables = append(tables, describeHealth(t.Health)...)
	if t.ScriptsSuspended != "" {
		tables = append(tables, sentence("Scripts are suspended: "+t.ScriptsSuspended+"."))
	}
	return tables
}

// tenants returns every page of the list.
func (s *session) tenants(ctx context.Context, filter api.TenantFilter) ([]api.ListedTenant, error) {
	return api.All(func(page api.PageRequest) (api.Page[api.ListedTenant], error) {
		return s.client.ListTenants(ctx, filter, page)
	})
}
