package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"

	"example.com/leasehold/tenantd/service"
)

type keyLimitsCommand struct {
	connection
	List   listKeyLimits  `cmd:"" help:"List a tenant's key limits."`
	Set    setKeyLimit    `cmd:"" help:"Throttle a key, in place of any limit that it has."`
	Delete deleteKeyLimit `cmd:"" help:"Lift the limit on a key."`
}

type listKeyLimits struct{ ofTenant }

func (c *listKeyLimits) Run(ctx context.Context, s *session) error {
	return listWhole(ctx, s, c.path("/key-limits"), row{"OPS/S", "KEY"}, func(l service.KeyLimit) row {
		return row{countText(l.OpsPerSecond), l.Spelled()}
	})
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
	request := service.NewKeyLimit{KeyBase64: new(base64.StdEncoding.EncodeToString([]byte(key))), OpsPerSecond: c.OpsPerSecond}
	return show(ctx, s, http.MethodPut, c.path("/key-limits"), request, func(l service.KeyLimit) []table {
		return []table{{{"key", l.Spelled()}, {"ops-per-second", countText(l.OpsPerSecond)}}}
	})
}

type deleteKeyLimit struct{ ofKey }

func (c *deleteKeyLimit) Run(ctx context.Context, s *session) error {
	key, err := c.name()
	if err != nil {
		return err
	}
	return s.remove(ctx, c.path("/key-limits?key="+url.QueryEscape(key)), fmt.Sprintf("Lifted the limit on key %q of tenant %s.", key, c.Tenant))
}
