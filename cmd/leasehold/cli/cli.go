// Package cli is the command line over tenantd's REST API, with a file for
// each noun. It sends and reads the server's own types and leaves checking to
// the server. Nothing that a server says reaches the terminal as a control
// character.
package cli

// Commands are the nouns, to be embedded in the program's kong grammar. Each
// embeds connection, which gives its verbs a *session.
type Commands struct {
	Clusters    clustersCommand    `cmd:"" group:"Management" help:"Register and inspect Valkey deployments."`
	Teams       teamsCommand       `cmd:"" group:"Management" help:"Manage teams and their budgets."`
	Tenants     tenantsCommand     `cmd:"" group:"Management" help:"Manage tenants, their quotas and their policies."`
	Credentials credentialsCommand `cmd:"" group:"Management" help:"Issue and revoke a tenant's credentials."`
	Migrations  migrationsCommand  `cmd:"" group:"Management" help:"Move tenants between clusters while they run."`
	Rebalance   rebalanceCommand   `cmd:"" group:"Management" help:"Plan and start the migrations that even out memory, drain a cluster or make room."`
	Usage       usageCommand       `cmd:"" group:"Management" help:"See a tenant's usage, hot and big keys, slow commands and runaway scripts."`
	KeyLimits   keyLimitsCommand   `cmd:"" group:"Management" help:"Throttle single keys."`
	Tokens      tokensCommand      `cmd:"" group:"Management" help:"Issue and delete a team's API tokens."`
	Faults      faultsCommand      `cmd:"" group:"Management" help:"Inject latency, errors and outages, for a time."`
	Audit       auditCommand       `cmd:"" group:"Management" help:"See who changed what."`
}
