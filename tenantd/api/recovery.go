package api

import (
	"context"
	"net/http"
	"time"
)

// RecoveryAction is what recovery does about one thing.
type RecoveryAction string

// These are the actions. RecoveryStep says what each means.
const (
	ActionRevoke   RecoveryAction = "revoke"
	ActionRestore  RecoveryAction = "restore"
	ActionSuspend  RecoveryAction = "suspend"
	ActionDisplace RecoveryAction = "displace"
	ActionAbandon  RecoveryAction = "abandon"
	ActionDrop     RecoveryAction = "drop"
	ActionReview   RecoveryAction = "review"
)

// DatabaseOutcome is what recovery does about a database.
type DatabaseOutcome string

// These are the outcomes. Only a database that is kept is ever served or wiped again.
const (
	DatabaseKept      DatabaseOutcome = "kept"
	DatabaseDisplaced DatabaseOutcome = "displaced"
	DatabaseAbandoned DatabaseOutcome = "abandoned"
)

// Recovery is how a stale registry is brought in line with what gateways and nodes have seen.
type Recovery struct {
	Witnesses []RecoveryWitness `json:"witnesses" nullable:"false" doc:"Those that have seen writes which the registry lacks, the newest first."`
	Silent    []string          `json:"silent_nodes" nullable:"false" doc:"Nodes that could not be asked, and may know more."`
	Steps     []RecoveryStep    `json:"steps" nullable:"false" doc:"Whatever they do not name stays as it is."`
}

// RecoveryWitness is a pool's gateways or a cluster's nodes.
type RecoveryWitness struct {
	Source string    `json:"source" doc:"pool NAME or cluster NAME."`
	SeenAt time.Time `json:"seen_at" doc:"When the last write that they have seen was made."`
}

// RecoveryStep is one thing that recovery does.
type RecoveryStep struct {
	Subject string         `json:"subject" doc:"Such as credential/ID (TENANT)."`
	Team    string         `json:"team,omitempty"`
	Action  RecoveryAction `json:"action" enum:"revoke,restore,suspend,displace,abandon,drop,review" doc:"revoke removes the subject. restore sets it as gateways last had it, though a credential loses its description. suspend suspends a tenant until an admin resumes it. displace suspends a tenant and gives it empty databases. abandon gives up a database or a migration without wiping it. drop stops serving a tenant. review does nothing, and asks an admin to look."`
	Reason  string         `json:"reason"`
}

// ClusterRecovery is a Recovery with all the databases of one cluster.
type ClusterRecovery struct {
	Recovery
	Cluster   string              `json:"cluster"`
	Databases []RecoveredDatabase `json:"databases" nullable:"false" doc:"Those that the registry gives to tenants."`
	Unclaimed []int               `json:"unclaimed_databases" nullable:"false" doc:"Those that are in use, and that it gives to none. Their keys stay, and their users go."`
}

// RecoveredDatabase is a database that a stale registry gives to a tenant.
type RecoveredDatabase struct {
	Number  int             `json:"number"`
	Tenant  string          `json:"tenant"`
	Outcome DatabaseOutcome `json:"outcome" enum:"kept,displaced,abandoned" doc:"kept: it is still the tenant's. displaced: the tenant is suspended, and gets empty databases. abandoned: the tenant was leaving it or migrating to it, and gives it up."`
}

// These operations have a method of the same name on Client.
var (
	PlanRecovery = Operation{
		Route: "GET /v1/recovery", Summary: "Plan recovery", Status: http.StatusOK, Role: RoleAdmin,
		Refusals:    map[int]string{http.StatusConflict: "The registry is not stale"},
		Description: "It changes nothing.",
	}
	Recover = Operation{
		Route: "POST /v1/recovery", Summary: "Recover registry", Status: http.StatusOK, Role: RoleAdmin,
		Action:      "registry.recover",
		Description: "A stale registry repeats the changes that gateways and nodes show it to have lost, and withdraws what they cannot confirm. Gateways then follow it again. No key is wiped.",
	}
	PlanClusterRecovery = Operation{
		Route: "GET /v1/clusters/{name}/recovery", Summary: "Plan recovery by cluster", Status: http.StatusOK, Role: RoleAdmin,
		Refusals:    map[int]string{http.StatusConflict: "The registry is not stale"},
		Description: "It is like GET /v1/recovery, and also lists every database of the cluster.",
	}
	RecoverCluster = Operation{
		Route: "POST /v1/clusters/{name}/recovery", Summary: "Recover registry by cluster", Status: http.StatusOK, Role: RoleAdmin,
		Action:      "registry.recover",
		Description: "It is like POST /v1/recovery, and also lists every database of the cluster.",
	}
)

// PlanRecovery returns what Recover would do now.
func (c Client) PlanRecovery(ctx context.Context) (Recovery, error) {
	return call[Recovery](ctx, c, PlanRecovery.at(), nil)
}

// Recover brings a registry that was restored from a backup in line with what gateways and nodes have seen since.
func (c Client) Recover(ctx context.Context) (Recovery, error) {
	return call[Recovery](ctx, c, Recover.at(), nil)
}

// PlanClusterRecovery is PlanRecovery, with the outcome for each of a cluster's databases.
func (c Client) PlanClusterRecovery(ctx context.Context, cluster string) (ClusterRecovery, error) {
	return call[ClusterRecovery](ctx, c, PlanClusterRecovery.at(cluster), nil)
}

// RecoverCluster is Recover, with the outcome for each of a cluster's databases.
func (c Client) RecoverCluster(ctx context.Context, cluster string) (ClusterRecovery, error) {
	return call[ClusterRecovery](ctx, c, RecoverCluster.at(cluster), nil)
}
