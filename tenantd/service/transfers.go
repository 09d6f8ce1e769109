package service

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// transferLifetime is how long a transfer's credential works after it was last renewed.
const transferLifetime = 90 * time.Second

// TransferKind is the direction of a transfer.
type TransferKind string

// The kinds of transfer.
const (
	Export TransferKind = "export"
	Import TransferKind = "import"
)

// TransferOutcome is how a transfer ended.
type TransferOutcome string

// The outcomes of a transfer.
const (
	TransferDone        TransferOutcome = "done"
	TransferFailed      TransferOutcome = "failed"
	TransferInterrupted TransferOutcome = "interrupted"
)

// NewTransfer announces an export or an import. The caller moves the data itself, through a gateway.
type NewTransfer struct {
	Kind          TransferKind `json:"kind" enum:"export,import"`
	Location      string       `json:"location,omitempty" doc:"The file or the server, for the audit log. A URL may have no user or password."`
	Replace       bool         `json:"replace,omitempty" doc:"The import overwrites keys that exist."`
	AllowEviction bool         `json:"allow_eviction,omitempty" doc:"The import may have keys evicted. An adopted server that evicts by itself needs this."`
}

// Transfer is an export or an import that is under way. It is stored only as its credential,
// whose id starts with its kind. Gateways know it by that too.
type Transfer struct {
	ID         string           `json:"id"`
	Credential IssuedCredential `json:"credential" doc:"Read-only for an export. It expires unless the transfer is renewed."`
	Tenant     Tenant           `json:"tenant"`
}

// TransferResult is what the caller reports at the end. It has no free text, since
// an error can name keys and the audit log is shown to viewers.
type TransferResult struct {
	Outcome TransferOutcome `json:"outcome" enum:"done,failed,interrupted"`
	Keys    int64           `json:"keys,omitempty" doc:"Those that were copied."`
	Bytes   int64           `json:"bytes,omitempty"`
}

// transferKindOf returns the kind of transfer that a credential is for, if any.
func transferKindOf(credentialID string) (kind TransferKind, ok bool) {
	prefix, _, _ := strings.Cut(credentialID, "-")
	kind = TransferKind(prefix)
	return kind, kind == Export || kind == Import
}

// StartTransfer records the start of an export or an import, and issues its credential.
func (s *Service) StartTransfer(ctx context.Context, name string, request NewTransfer) (Transfer, error) {
	var c checker
	oneOf(&c, "kind", request.Kind, Export, Import)
	if c.sentence("location", request.Location); strings.Contains(request.Location, "://") && strings.ContainsAny(request.Location, "@?") {
		c.fail("location", "must have no user, password or query, since the audit log keeps it")
	}
	if c.err() != nil {
		return Transfer{}, c.err()
	}
	if request.Kind == Import && !request.AllowEviction {
		if err := s.refuseEvictingServer(ctx, name); err != nil {
			return Transfer{}, err
		}
	}
	return create(ctx, s, func(tx store.Tx) (Transfer, error) {
		tenant, err := findLiving(ctx, tx, name)
		if err != nil {
			return Transfer{}, err
		}
		if tenant.Suspended != "" {
			return Transfer{}, refuse(Conflict, "tenant %s is suspended, so its keys cannot be reached: %s", name, tenant.Suspended)
		}
		id := string(request.Kind) + "-" + auth.NewID()
		issued, err := s.addCredential(ctx, tx, tenant, id, NewCredential{"for a running " + string(request.Kind), request.Kind == Export})
		if err != nil {
			return Transfer{}, err
		}
		expires, err := tx.ExpireCredential(ctx, id, transferLifetime)
		if err != nil {
			return Transfer{}, err
		}
		issued.ExpiresAt = utc(&expires)
		return Transfer{id, issued, presentTenant(tenant)}, auditTenant(ctx, tx, tenant, "data."+string(request.Kind), nil, struct {
			ID string `json:"id"`
			NewTransfer
		}{id, request})
	})
}

// refuseEvictingServer returns an error for a tenant on an adopted server that evicts by itself. Gateways neither
// hold that to the tenant's quota nor see its evictions, so an import could not stop in time, or tell what was lost.
func (s *Service) refuseEvictingServer(ctx context.Context, name string) error {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return err
	}
	cluster, err := s.Store.Cluster(ctx, tenant.Clusters()[0]) // An external one is a tenant's only one.
	if err != nil || !cluster.External() || cluster.Observed.NodeMemory == 0 {
		return err
	}
	policies, _, err := s.sourceSettings(ctx, cluster)
	if err != nil { // It can have a node's address, which is for admins.
		return refuse(Unavailable, "the server that tenant %s has adopted does not say whether it evicts keys; try again once it answers", name)
	}
	if slices.ContainsFunc(policies, func(policy string) bool { return policy != "noeviction" }) {
		return refuse(Conflict, "the server that tenant %s has adopted has a maxmemory and the policy %s, so an import could evict its keys unnoticed; "+
			"migrate the tenant first, or add --allow-eviction if losing keys is acceptable", name, strings.Join(policies, " and "))
	}
	return nil
}

// RenewTransfer puts off the expiry of a transfer's credential.
func (s *Service) RenewTransfer(ctx context.Context, name, id string) error {
	return s.write(ctx, func(tx store.Tx) error {
		if _, _, err := findTransfer(ctx, tx, name, id); err != nil {
			return err
		}
		_, err := tx.ExpireCredential(ctx, id, transferLifetime)
		return err
	})
}

// EndTransfer records how a transfer ended, and revokes its credential.
func (s *Service) EndTransfer(ctx context.Context, name, id string, result TransferResult) error {
	var c checker
	oneOf(&c, "outcome", result.Outcome, TransferDone, TransferFailed, TransferInterrupted)
	c.between("keys", result.Keys, 0, math.MaxInt64)
	if c.between("bytes", result.Bytes, 0, math.MaxInt64); c.err() != nil {
		return c.err()
	}
	return s.write(ctx, func(tx store.Tx) error {
		tenant, kind, err := findTransfer(ctx, tx, name, id)
		if err != nil {
			return err
		}
		change := tenant.Change("data." + string(kind) + "_end")
		change.After = struct {
			ID string `json:"id"`
			TransferResult
		}{id, result}
		if result.Outcome != TransferDone {
			change.Outcome, change.Cause = store.Failed, "the CLI reports that the "+string(kind)+" did not finish"
		}
		return cmp.Or(tx.DeleteCredential(ctx, id), audit(ctx, tx, change))
	})
}

func findTransfer(ctx context.Context, tx store.Tx, name, id string) (store.Tenant, TransferKind, error) {
	tenant, err := findLiving(ctx, tx, name)
	if err != nil {
		return tenant, "", err
	}
	kind, ok := transferKindOf(id)
	_, err = findPart("tenant "+name, "running transfer", id, func() (store.Credential, error) {
		if !ok {
			return store.Credential{}, store.ErrNotFound
		}
		return tx.Credential(ctx, tenant.ID, id)
	})
	return tenant, kind, err
}
