package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeKeys() {
	type listKeys struct {
		Named
		api.KeysRequest
	}
	route(s, api.ListKeys, func(ctx context.Context, in *listKeys) (api.KeyPage, error) {
		return s.Service.Keys.List(ctx, in.Name, in.Database, in.Match, in.Cursor)
	})
	type getValue struct {
		Named
		api.ValueRequest
	}
	route(s, api.GetValue, func(ctx context.Context, in *getValue) (api.KeyValue, error) {
		return s.Service.Keys.Value(ctx, in.Name, in.Database, in.Key)
	})
	route(s, api.SetKeyLimit, func(ctx context.Context, in *namedBody[api.NewKeyLimit]) (api.KeyLimit, error) {
		return s.Service.Keys.SetLimit(ctx, in.Name, in.Body)
	})
	route(s, api.ListKeyLimits, func(ctx context.Context, in *Named) (api.Page[api.KeyLimit], error) {
		return s.Service.Keys.Limits(ctx, in.Name)
	})
	type deleteKeyLimit struct {
		Named
		api.KeyRequest
	}
	routeWithoutAnswer(s, api.DeleteKeyLimit, func(ctx context.Context, in *deleteKeyLimit) error {
		return s.Service.Keys.DeleteLimit(ctx, in.Name, in.Key)
	})
}
