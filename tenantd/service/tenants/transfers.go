package tenants

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// transferLifetime is how long a transfer's credential works after it was last renewed.
const transferLifetime = 90 * time.Second

// StartTransfer records the start of an export or an import, and issues its credential.
func (s *Service) StartTransfer(ctx context.Context, name string, request api.NewTransfer, retry commit.Retry) (api.Transfer, error) {
	var c check.Checker
	check.OneOf(&c, "kind", request.Kind, api.TransferExport, api.TransferImport)
	c.Sentence("location", request.Location)
	if strings.Contains(request.Location, "://") && strings.ContainsAny(request.Location, "@?") {
		c.Fail("location", "must have no user, password or query, since the audit log keeps it")
	}
	if c.Err() != nil {
		return api.Transfer{}, c.Err()
	}
	if request.Kind == api.TransferImport && !request.AllowEviction {
		if err := s.refuseEvictingServer(ctx, name); err != nil {
			return api.Transfer{}, err
		}
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.Transfer, error) {
		tenant, err := access.FindLiveTenant(ctx, tx, name)
		if err != nil {
			return api.Transfer{}, err
		}
		if tenant.Suspended != "" {
			return api.Transfer{}, refusal.Conflict.Errorf("tenant %s is suspended, so its keys cannot be reached: %s", name, tenant.Suspended)
		}
		id := snapshot.TransferCredentialID(string(request.Kind), auth.NewID())
		issued, err := s.addCredential(ctx, tx, tenant, id, api.NewCredential{
			Description: "for a running " + string(request.Kind), ReadOnly: request.Kind == api.TransferExport,
		})
		if err != nil {
			return api.Transfer{}, err
		}
		expires, err := tx.ExpireCredential(ctx, id, transferLifetime)
		if err != nil {
			return api.Transfer{}, err
		}
		issued.ExpiresAt = present.UTC(&expires)
		return api.Transfer{
				ID: id, Credential: issued, Tenant: present.Tenant(tenant),
			}, audit.RecordObject(ctx, tx, tenant, "data."+string(request.Kind), nil, struct {
				ID string `json:"id"`
				api.NewTransfer
			}{id, request})
	})
}

// refuseEvictingServer refuses an import into a tenant on an external cluster that evicts keys by itself. Gateways neither
// enforce the tenant's quota there nor see the evictions, so the import could not stop in time, or report what was lost.
func (s *Service) refuseEvictingServer(ctx context.Context, name string) error {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return err
	}
	cluster, err := s.Store.Cluster(ctx, tenant.Clusters()[0]) // A tenant on an external cluster has no other.
	if err != nil || !cluster.External() || cluster.Observed.NodeMemory == 0 {
		return err
	}
	policies, _, err := s.sourceSettings(ctx, cluster)
	if err != nil { // The error can name a node, so it is not passed on.
		return refusal.Unavailable.Errorf("the server that tenant %s has adopted does not say whether it evicts keys; try again once it answers", name)
	}
	if slices.ContainsFunc(policies, func(policy string) bool { return policy != "noeviction" }) {
		return refusal.Conflict.Errorf("the server that tenant %s has adopted has a maxmemory and the policy %s, so an import could evict its keys unnoticed; "+
			"migrate the tenant first, or add --allow-eviction if losing keys is acceptable", name, strings.Join(policies, " and "))
	}
	return nil
}

// RenewTransfer makes a transfer's credential last for another transferLifetime.
func (s *Service) RenewTransfer(ctx context.Context, name, id string) error {
	return s.Write(ctx, func(tx store.Tx) error {
		if _, _, err := findTransfer(ctx, tx, name, id); err != nil {
			return err
		}
		_, err := tx.ExpireCredential(ctx, id, transferLifetime)
		return err
	})
}

// EndTransfer records how a transfer ended, and revokes its credential.
func (s *Service) EndTransfer(ctx context.Context, name, id string, result api.TransferResult) error {
	var c check.Checker
	check.OneOf(&c, "outcome", result.Outcome, api.TransferDone, api.TransferFailed, api.TransferInterrupted)
	c.Between("keys", result.Keys, 0, math.MaxInt64)
	c.Between("bytes", result.Bytes, 0, math.MaxInt64)
	if c.Err() != nil {
		return c.Err()
	}
	return s.Write(ctx, func(tx store.Tx) error {
		tenant, kind, err := findTransfer(ctx, tx, name, id)
		if err != nil {
			return err
		}
		change := tenant.Change("data." + kind + "_end")
		change.After = struct {
			ID string `json:"id"`
			api.TransferResult
		}{id, result}
		if result.Outcome != api.TransferDone {
			change.Outcome, change.Cause = api.AuditFailed, "the CLI reports that the "+kind+" did not finish"
		}
		return cmp.Or(tx.DeleteCredential(ctx, id), audit.Record(ctx, tx, change))
	})
}

func findTransfer(ctx context.Context, tx store.Tx, name, id string) (_ store.Tenant, kind string, _ error) {
	tenant, err := access.FindLiveTenant(ctx, tx, name)
	if err != nil {
		return tenant, "", err
	}
	kind, ok := snapshot.TransferKind(id)
	_, err = access.FindPart("tenant "+name, "running transfer", id, func() (store.Credential, error) {
		if !ok {
			return store.Credential{}, store.ErrNotFound
		}
		return tx.Credential(ctx, tenant.ID, id)
	})
	return tenant, kind, err
}
