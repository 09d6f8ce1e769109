package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// maxLimitedKeyBytes keeps one tenant from swelling every gateway's snapshot.
const maxLimitedKeyBytes = 1024

// KeyLimit throttles one key across all gateways.
type KeyLimit struct {
	Key
	OpsPerSecond int64 `json:"ops_per_second"`
}

// NewKeyLimit asks for a key limit. It names the key in one of two ways.
type NewKeyLimit struct {
	Key          *string `json:"key,omitempty"`
	KeyBase64    *string `json:"key_base64,omitempty" doc:"In place of key, for a name that is not UTF-8."`
	OpsPerSecond int64   `json:"ops_per_second" doc:"0 refuses every command on the key."`
}

func (n NewKeyLimit) check() (limit snapshot.KeyLimit, err error) {
	var c checker
	switch {
	case (n.Key == nil) == (n.KeyBase64 == nil):
		c.fail("key", "give either key or key_base64")
	case n.Key != nil:
		limit.Key = []byte(*n.Key)
	default:
		if limit.Key, err = base64.StdEncoding.DecodeString(*n.KeyBase64); err != nil {
			c.fail("key_base64", "must be standard base64, with padding")
		}
	}
	if len(limit.Key) > maxLimitedKeyBytes {
		c.fail("key", "must be at most %d bytes", maxLimitedKeyBytes)
	}
	limit.OpsPerSecond = n.OpsPerSecond
	c.between("ops_per_second", n.OpsPerSecond, 0, maxOps)
	return limit, c.err()
}

func presentKeyLimit(l store.KeyLimit) KeyLimit {
	return KeyLimit{presentKey(l.Key, false), l.OpsPerSecond}
}

// PutKeyLimit throttles a key, in place of any limit that it had.
func (s *Service) PutKeyLimit(ctx context.Context, name string, request NewKeyLimit) (KeyLimit, error) {
	checked, err := request.check()
	if err != nil {
		return KeyLimit{}, err
	}
	limit := store.KeyLimit{KeyLimit: checked}
	err = s.write(ctx, func(tx store.Tx) error {
		tenant, err := findLiving(ctx, tx, name)
		if err != nil {
			return err
		}
		existing, err := tx.KeyLimits(ctx, tenant.ID)
		if err != nil {
			return err
		}
		var before any
		if i := slices.IndexFunc(existing, func(l store.KeyLimit) bool { return bytes.Equal(l.Key, limit.Key) }); i >= 0 {
			before = presentKeyLimit(existing[i])
		} else if len(existing) >= snapshot.MaxKeyLimits {
			return refuse(Conflict, "tenant %s has the most key limits allowed (%d); delete one first", name, snapshot.MaxKeyLimits)
		}
		limit.Tenant = tenant.ID
		return cmp.Or(tx.PutKeyLimit(ctx, limit), auditTenant(ctx, tx, tenant, "key_limit.set", before, presentKeyLimit(limit)))
	})
	return presentKeyLimit(limit), err
}

// KeyLimits lists a tenant's key limits, by key.
func (s *Service) KeyLimits(ctx context.Context, name string) (Page[KeyLimit], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[KeyLimit]{}, err
	}
	limits, err := s.Store.KeyLimits(ctx, tenant.ID)
	return whole(limits, presentKeyLimit), err
}

// DeleteKeyLimit lifts the limit on a key.
func (s *Service) DeleteKeyLimit(ctx context.Context, name, key string) error {
	return s.write(ctx, func(tx store.Tx) error {
		tenant, err := find(ctx, "tenant", name, tx.Tenant)
		if err != nil {
			return err
		}
		limit, err := tx.DeleteKeyLimit(ctx, tenant.ID, []byte(key))
		if errors.Is(err, store.ErrNotFound) {
			return refuse(NotFound, "tenant %s has no limit on key %.80q", name, key)
		} else if err != nil {
			return err
		}
		return auditTenant(ctx, tx, tenant, "key_limit.delete", presentKeyLimit(limit), nil)
	})
}
