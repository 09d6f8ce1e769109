package cli

import (
	"context"
	"encoding/base64"
	"fmt"

	"example.com/leasehold/tenantd/api"
)

type keyLimitsCommand struct {
	connection
	List   listKeyLimits  `cmd:"" help:"List a tenant's key limits."`
	Set    setKeyLimit    `cmd:"" help:"Throttle a key, in place of any limit that it has."`
	Delete deleteKeyLimit `cmd:"" help:"Lift the limit on a key."`
}

type listKeyLimits struct{ ofTenant }

func (c *listKeyLimits) Run(ctx context.Context, s *session) error {
	limits, err := s.client.ListKeyLimits(ctx, string(c.Tenant))
	return show(s, limits, err, pageRows(row{"OPS/S", "KEY"}, func(l api.KeyLimit) row {
		return row{countText(l.OpsPerSecond), l.Spelled()}
	}))
}

type setKeyLimit struct {
	ofKey
	OpsPerSecond int64 `required:"" placeholder:"N" help:"Operations a second, across all gateways. 0 refuses them all."`
}

func (c *setKeyLimit) Run(ctx context.Context, s *session) error {
	key, err := c.name()
	if err != nil {
		return err
	}
	request := api.NewKeyLimit{KeyBase64: new(base64.StdEncoding.EncodeToString([]byte(key))), OpsPerSecond: c.OpsPerSecond}
	limit, err := s.client.SetKeyLimit(ctx, string(c.Tenant), request)
	return show(s, limit, err, func(l api.KeyLimit) []table {
		return []table{{{"key", l.Spelled()}, {"ops-per-second", countText(l.OpsPerSecond)}}}
	})
}

type deleteKeyLimit struct{ ofKey }

func (c *deleteKeyLimit) Run(ctx context.Context, s *session) error {
	key, err := c.name()
	if err != nil {
		return err
	}
	err = s.client.DeleteKeyLimit(ctx, string(c.Tenant), api.KeyRequest{Key: key})
	return s.confirm(err, fmt.Sprintf("Lifted the limit on key %q of tenant %s.", key, c.Tenant))
}
