package api

import (
	"context"
	"net/http"
	"time"
)

// CommandUsage is what a tenant's clients have sent lately, and what became of it.
type CommandUsage struct {
	WindowSeconds int64          `json:"window_seconds" doc:"How far back the counts go."`
	Items         []CommandCount `json:"items" nullable:"false" doc:"Those with most operations first. Unknown commands are left out."`
	Reasons       []ReasonCount  `json:"reasons" nullable:"false" doc:"Why commands failed or were held up, the commonest first."`
}

// CommandCount is what became of one command's calls.
type CommandCount struct {
	Command    string `json:"command" doc:"In lower case, or (others) for commands that were too many to name."`
	Calls      int64  `json:"calls"`
	Operations int64  `json:"operations" doc:"One for each key of a call that was not refused, and at least one. Node time is not in it."`
	Errors     int64  `json:"errors"`
	Waits      int64  `json:"waits"`
}

// ReasonCount is the errors and waits that had one reason.
type ReasonCount struct {
	Explained
	Errors int64   `json:"errors"`
	Waits  int64   `json:"waits"`
	WaitMS float64 `json:"wait_ms" doc:"The time of those waits, in all."`
}

// MeanWaitMS returns the time of one wait, on average.
func (r ReasonCount) MeanWaitMS() float64 { return r.WaitMS / float64(max(r.Waits, 1)) }

// Flushes is the record of a tenant's FLUSHDB and FLUSHALL commands.
type Flushes struct {
	Page[Flush]
	Omitted int64 `json:"omitted" doc:"How many more there have been, which are too old or were too many to keep."`
}

// Flush is a FLUSHDB or a FLUSHALL.
type Flush struct {
	At       time.Time `json:"at"`
	Command  string    `json:"command" enum:"FLUSHDB,FLUSHALL"`
	Database *int      `json:"database" doc:"Null for FLUSHALL, which empties them all."`
	Failed   bool      `json:"failed" doc:"Set where it got an error. It may have removed all of the keys, some, or none."`
	Count    int64     `json:"count" doc:"Over 1 where a client repeated it too often for each to have an entry. at is then the last time."`
	Client   Sender    `json:"client"`
}

// Explained is a reason for errors or waits, with what to do about it.
type Explained struct {
	Reason string `json:"reason" doc:"As in usage, such as ops_quota."`
	Cause  string `json:"cause" doc:"The reason in a sentence."`
	Remedy string `json:"remedy"`
}

// RefusedCommand is all the times that a command failed for one reason.
type RefusedCommand struct {
	Command string `json:"command" doc:"Empty for a connection that was closed between commands, and (others) for commands that were too many to name."`
	Explained
	Count      int64     `json:"count"`
	At         time.Time `json:"at" doc:"The last time."`
	Code       string    `json:"code" doc:"The error's first word, then."`
	Message    string    `json:"message" doc:"The rest of the error."`
	Client     string    `json:"client,omitempty" doc:"The name of a connection that got it then."`
	Clients    []Sender  `json:"clients" nullable:"false" doc:"The latest first. Connections that differ only in their ports are one."`
	ClientsCut bool      `json:"clients_cut" doc:"Set where there have been more clients than these."`
}

// Sender is the client behind a command.
type Sender struct {
	Address               string    `json:"address" doc:"Its host and port, as the gateway sees them."`
	Name                  string    `json:"name" doc:"From CLIENT SETNAME, or empty."`
	CredentialID          string    `json:"credential_id"`
	CredentialDescription string    `json:"credential_description" doc:"As it was then."`
	At                    time.Time `json:"at" doc:"When it last sent the command."`
}

// SlowCommand is a command that a node found slow.
type SlowCommand struct {
	At         time.Time `json:"at"`
	Command    string    `json:"command"`
	DurationMS float64   `json:"duration_ms" doc:"The time for which the node ran it."`
	Remedy     string    `json:"remedy"`
	// Key is the first of its keys, and empty if it has none.
	Key
	Client *Sender `json:"client" doc:"Null where no gateway timed the command, as for one that is quick unless the node is short of CPU."`
}

// RunawayScript is the last time that a script or a command kept a node from serving others.
type RunawayScript struct {
	At      time.Time      `json:"at"`
	SHA     string         `json:"sha" doc:"The script's SHA-1. For a command, a hash of its name and keys."`
	Command string         `json:"command,omitempty" doc:"Its name in lower case, where it was a command and not a script."`
	Cluster string         `json:"cluster"`
	Node    string         `json:"node" doc:"Hidden from teams."`
	Outcome RunawayOutcome `json:"outcome" enum:"killed,silent,pending,ended,unconfirmed,failed_over,needs_restart" doc:"silent: the node answered nobody while it ran, and may have failed for another reason."`
}

// Explanation says in a sentence what the outcome means.
func (r RunawayScript) Explanation() string {
	return map[RunawayOutcome]string{
		RunawayKilled:       "It had not written, and was stopped.",
		RunawaySilent:       "The node answered nobody while it ran, and may have failed for another reason.",
		RunawayPending:      "It has written and cannot be stopped, so a replica is being asked to take over.",
		RunawayEnded:        "It came to an end by itself.",
		RunawayUnconfirmed:  "The node could not be asked about it.",
		RunawayFailedOver:   "It could not be stopped, so a replica took over without its writes.",
		RunawayNeedsRestart: "It could not be stopped, and no replica could take over.",
	}[r.Outcome]
}

// RunawayOutcome is what became of a runaway script or command.
type RunawayOutcome string

// These are the outcomes.
const (
	RunawayKilled RunawayOutcome = "killed"
	// RunawayPending is for a script that a gateway could not kill, until tenantd has dealt with it.
	RunawayPending RunawayOutcome = "pending"
	// RunawayEnded means that the node was no longer running it.
	RunawayEnded RunawayOutcome = "ended"
	// RunawayUnconfirmed means that the cluster does not list the node, or that the
	// node did not answer.
	RunawayUnconfirmed RunawayOutcome = "unconfirmed"
	RunawayFailedOver  RunawayOutcome = "failed_over"
	// RunawaySilent means that the node answered nobody while it ran. The node may have failed
	// for another reason, so tenantd only records it.
	RunawaySilent RunawayOutcome = "silent"
	// RunawayNeedsRestart means that no replica could take the node's place.
	RunawayNeedsRestart RunawayOutcome = "needs_restart"
)

// These operations have a method of the same name on Client.
var (
	ListSlowCommands = Operation{
		Route: "GET /v1/tenants/{name}/slow-commands", Summary: "List slow commands", Status: http.StatusOK, Role: RoleMember,
		Description: "It lists the last 128 of the last 7 days, without values or a script's source.",
	}
	ListRunawayScripts = Operation{
		Route: "GET /v1/tenants/{name}/runaway-scripts", Summary: "List runaway scripts", Status: http.StatusOK, Role: RoleViewer,
		Description: "It lists the last 100 scripts and commands that stalled a node in the last 30 days.",
	}
	ListRefusedCommands = Operation{
		Route: "GET /v1/tenants/{name}/refused-commands", Summary: "List refused commands", Status: http.StatusOK, Role: RoleMember,
		Description: "It lists the last 100 of the last 7 days, with one entry for each command and reason, and its last 10 clients.",
	}
	GetCommandUsage = Operation{
		Route: "GET /v1/tenants/{name}/commands", Summary: "Get usage by command", Status: http.StatusOK, Role: RoleMember,
		Description: "It also has the reasons for errors and waits, with their remedies.",
	}
	ListFlushes = Operation{
		Route: "GET /v1/tenants/{name}/flushes", Summary: "List flushes", Status: http.StatusOK, Role: RoleMember,
		Description: "It lists the last 500 of the last 90 days, and at most 100 of one client's on one database.",
	}
)

// ListSlowCommands lists a tenant's latest slow commands, newest first.
func (c Client) ListSlowCommands(ctx context.Context, tenant string) (Newest[SlowCommand], error) {
	return call[Newest[SlowCommand]](ctx, c, ListSlowCommands.at(tenant), nil)
}

// ListRunawayScripts lists a tenant's scripts and commands that stalled a node, newest first.
func (c Client) ListRunawayScripts(ctx context.Context, tenant string) (Newest[RunawayScript], error) {
	return call[Newest[RunawayScript]](ctx, c, ListRunawayScripts.at(tenant), nil)
}

// ListRefusedCommands lists a tenant's commands that gateways refused in the last week, latest first.
func (c Client) ListRefusedCommands(ctx context.Context, tenant string) (Newest[RefusedCommand], error) {
	return call[Newest[RefusedCommand]](ctx, c, ListRefusedCommands.at(tenant), nil)
}

// GetCommandUsage returns a tenant's last minute by command, and its errors and waits by reason.
func (c Client) GetCommandUsage(ctx context.Context, tenant string) (CommandUsage, error) {
	return call[CommandUsage](ctx, c, GetCommandUsage.at(tenant), nil)
}

// ListFlushes lists a tenant's FLUSHDB and FLUSHALL commands, newest first.
func (c Client) ListFlushes(ctx context.Context, tenant string) (Flushes, error) {
	return call[Flushes](ctx, c, ListFlushes.at(tenant), nil)
}
