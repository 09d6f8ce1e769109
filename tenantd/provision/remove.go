package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// RemoveUsers removes the gateway user, the workers and the notes from the nodes and Sentinels of a cluster
// that has been deleted from the registry.
func (p *Provisioner) RemoveUsers(ctx context.Context, cluster store.Cluster) error {
	admin, err := p.Keyring.Admin(cluster)
	if err != nil {
		return err
	}
	addrs := cluster.Observed.Addrs()
	errs := make([]error, len(addrs))
	survey.Each(addrs, func(i int, addr string) {
		errs[i] = survey.Visit(ctx, admin, addr, func(ctx context.Context, client valkey.Client) error {
			return p.removeNodeUsers(ctx, cluster, client)
		})
	})
	return errors.Join(append(errs, p.removeSentinelUsers(ctx, cluster))...)
}

func (p *Provisioner) removeNodeUsers(ctx context.Context, cluster store.Cluster, client valkey.Client) error {
	// The reconciler may not have heard of the deletion yet. Its workers go first, so that it can put nothing back.
	names, err := userNames(ctx, client)
	if err != nil {
		return err
	}
	prefix := fmt.Sprintf("%s%d-", p.Keyring.workerPrefix(), cluster.ID)
	if workers := slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }); len(workers) > 0 {
		if err := deleteUsers(ctx, client, workers); err != nil {
			return err
		}
	}
	if names, err = userNames(ctx, client); err != nil {
		return err
	}
	if err := p.Keyring.allowSlotMoves(ctx, client, names); err != nil {
		return err
	}
	if !cluster.External() {
		if err := p.Keyring.forgetOwners(ctx, client); err != nil {
			return err
		}
	}
	notes := slices.DeleteFunc(names, func(name string) bool { return !p.Keyring.isNote(name) })
	if err := deleteUsers(ctx, client, append(notes, p.Keyring.Gateway(cluster).Name)); err != nil {
		return err
	}
	return saveUsers(ctx, client)
}

// removeSentinelUsers removes a deleted cluster's gateway user from its Sentinels.
func (p *Provisioner) removeSentinelUsers(ctx context.Context, cluster store.Cluster) error {
	if cluster.Sentinel == nil {
		return nil
	}
	access, err := p.Keyring.SentinelAdmin(cluster)
	if err != nil {
		return err
	}
	errs := make([]error, len(cluster.Addrs))
	survey.Each(cluster.Addrs, func(i int, addr string) {
		errs[i] = survey.Visit(ctx, access, addr, func(ctx context.Context, client valkey.Client) error {
			if err := deleteUsers(ctx, client, []string{p.Keyring.Gateway(cluster).Name}); err != nil {
				return err
			}
			return saveSentinelUsers(ctx, client)
		})
	})
	return errors.Join(errs...)
}
