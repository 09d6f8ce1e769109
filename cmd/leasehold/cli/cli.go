// Package cli is the command line over tenantd's REST API, with a file for
// each noun. It uses the client of package api, and leaves checking to
// the server. Nothing that a server says reaches the terminal as a control
// character.
package cli

// Commands are the nouns, to be embedded in the program's kong grammar. Each
// embeds connection, which gives its verbs a *session.
type Commands struct {
	Tenants     tenantsCommand     `cmd:"" group:"Tenants" help:"Manage tenants, their quotas and their policies."`
	Health      healthCommand      `cmd:"" group:"Tenants" help:"See what is wrong, whom it affects, and the remedy."`
	Credentials credentialsCommand `cmd:"" group:"Tenants" help:"Issue, rotate and revoke a tenant's credentials."`
	Usage       usageCommand       `cmd:"" group:"Tenants" help:"See a tenant's usage, hot and big keys, and slow and refused commands."`
	Keys        keysCommand        `cmd:"" group:"Tenants" help:"Look at a tenant's keys."`
	Data        dataCommand        `cmd:"" group:"Tenants" help:"Export a tenant's keys to a file, and import them from a file or a server."`
	KeyLimits   keyLimitsCommand   `cmd:"" group:"Tenants" help:"Throttle single keys."`
	Faults      faultsCommand      `cmd:"" group:"Tenants" help:"Inject latency, errors and outages, for a time."`
	Apply       applyCommand       `cmd:"" group:"Tenants" help:"Make teams and tenants match a YAML file."`

	Teams    teamsCommand    `cmd:"" group:"Teams" help:"Manage teams and their budgets, and report their usage."`
	Members  membersCommand  `cmd:"" group:"Teams" help:"Give people and groups a role in a team."`
	Tokens   tokensCommand   `cmd:"" group:"Teams" help:"Issue and delete a team's API tokens."`
	Requests requestsCommand `cmd:"" group:"Teams" help:"Ask for a larger budget, and decide such requests."`
	Audit    auditCommand    `cmd:"" group:"Teams" help:"See who changed what."`

	Doctor      doctorCommand      `cmd:"" group:"Fleet" help:"Check the nodes' settings, users and headroom, and that no gateway lags."`
	Clusters    clustersCommand    `cmd:"" group:"Fleet" help:"Register and inspect Valkey deployments."`
	Gateways    gatewaysCommand    `cmd:"" group:"Fleet" help:"See which gateways serve, and which are lost."`
	Pools       poolsCommand       `cmd:"" group:"Fleet" help:"Divide gateways and tenants into pools."`
	Migrations  migrationsCommand  `cmd:"" group:"Fleet" help:"Move tenants between clusters while they run."`
	Rebalance   rebalanceCommand   `cmd:"" group:"Fleet" help:"Plan and start the migrations that even out memory, drain a cluster or make room."`
	Recover     recoverCommand     `cmd:"" group:"Fleet" help:"Bring a restored registry in line with what gateways and nodes have seen since its backup."`
	AdminTokens adminTokensCommand `cmd:"" group:"Fleet" help:"Issue and delete admins' API tokens."`
	People      peopleCommand      `cmd:"" group:"Fleet" help:"End people's sessions, and see and delete the tokens that they made."`

	Whoami     whoamiCommand     `cmd:"" group:"Yourself" help:"Show whose the token is, and its role."`
	Console    consoleCommand    `cmd:"" group:"Yourself" help:"Print a link that signs one browser in to the console."`
	Completion completionCommand `cmd:"" group:"Yourself" help:"Print the script that makes a shell complete these commands."`
}
