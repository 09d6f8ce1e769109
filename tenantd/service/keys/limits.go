package keys

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// maxLimitedKeyBytes keeps one tenant from swelling every gateway's snapshot.
const maxLimitedKeyBytes = 1024

// SetLimit limits the rate of operations on one key, and replaces any limit that the key had.
func (s *Service) SetLimit(ctx context.Context, name string, request api.NewKeyLimit) (api.KeyLimit, error) {
	checked, err := checkLimit(request)
	if err != nil {
		return api.KeyLimit{}, err
	}
	limit := store.KeyLimit{KeyLimit: checked}
	err = s.Write(ctx, func(tx store.Tx) error {
		tenant, err := access.FindLiveTenant(ctx, tx, name)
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
			return refusal.Conflict.Errorf("tenant %s has the most key limits allowed (%d); delete one first", name, snapshot.MaxKeyLimits)
		}
		limit.Tenant = tenant.ID
		return cmp.Or(tx.PutKeyLimit(ctx, limit), audit.RecordObject(ctx, tx, tenant, api.SetKeyLimit.Action, before, presentKeyLimit(limit)))
	})
	return presentKeyLimit(limit), err
}

func checkLimit(request api.NewKeyLimit) (limit snapshot.KeyLimit, err error) {
	var c check.Checker
	switch {
	case (request.Key == nil) == (request.KeyBase64 == nil):
		c.Fail("key", "give either key or key_base64")
	case request.Key != nil:
		limit.Key = []byte(*request.Key)
	default:
		if limit.Key, err = base64.StdEncoding.DecodeString(*request.KeyBase64); err != nil {
			c.Fail("key_base64", "must be standard base64, with padding")
		}
	}
	if len(limit.Key) > maxLimitedKeyBytes {
		c.Fail("key", "must be at most %d bytes", maxLimitedKeyBytes)
	}
	limit.OpsPerSecond = request.OpsPerSecond
	c.Between("ops_per_second", request.OpsPerSecond, 0, check.MaxOps)
	return limit, c.Err()
}

// Limits returns a tenant's key limits, by key.
func (s *Service) Limits(ctx context.Context, name string) (api.Page[api.KeyLimit], error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Page[api.KeyLimit]{}, err
	}
	limits, err := s.Store.KeyLimits(ctx, tenant.ID)
	return present.Whole(limits, presentKeyLimit), err
}

// DeleteLimit lifts the limit on a key.
func (s *Service) DeleteLimit(ctx context.Context, name, key string) error {
	return s.Write(ctx, func(tx store.Tx) error {
		tenant, err := access.Find(ctx, "tenant", name, tx.Tenant)
		if err != nil {
			return err
		}
		limit, err := tx.DeleteKeyLimit(ctx, tenant.ID, []byte(key))
		if errors.Is(err, store.ErrNotFound) {
			return refusal.NotFound.Errorf("tenant %s has no limit on key %.80q", name, key)
		} else if err != nil {
			return err
		}
		return audit.RecordObject(ctx, tx, tenant, api.DeleteKeyLimit.Action, presentKeyLimit(limit), nil)
	})
}

func presentKeyLimit(l store.KeyLimit) api.KeyLimit {
	return api.KeyLimit{Key: present.Key(l.Key, false), OpsPerSecond: l.OpsPerSecond}
}
