package devstack

import (
	"context"
	"fmt"
	"net/http"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// User returns a tenant's credential in the form that engine.Access takes.
func User(credential api.IssuedCredential) snapshot.User {
	return snapshot.User{Name: credential.Username, Password: credential.Secret}
}

// ensureCluster registers a cluster, unless one has its name already.
func ensureCluster(ctx context.Context, client api.Client, cluster api.NewCluster) error {
	_, err := client.GetCluster(ctx, cluster.Name)
	if api.Status(err) == http.StatusNotFound {
		_, err = client.RegisterCluster(ctx, cluster)
	}
	return err
}

// EnsureTeam creates a team with no budget, unless it exists.
func EnsureTeam(ctx context.Context, client api.Client, name string) error {
	_, err := client.CreateTeam(ctx, api.NewTeam{Name: name})
	if api.Status(err) == http.StatusConflict {
		return nil
	}
	return err
}

// StepMigration takes the step with the given name: switch, rollback, decommission or cancel.
func StepMigration(ctx context.Context, client api.Client, id, name string, step api.Step) (api.Migration, error) {
	switch name {
	case "switch":
		return client.SwitchMigration(ctx, id, step)
	case "rollback":
		return client.RollBackMigration(ctx, id, step)
	case "decommission":
		return client.DecommissionMigration(ctx, id, step)
	case "cancel":
		return client.CancelMigration(ctx, id, step)
	}
	return api.Migration{}, fmt.Errorf("a migration has no step %q", name)
}
