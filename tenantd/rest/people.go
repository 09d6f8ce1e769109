package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
)

func (s *server) routePeople() {
	route(s, api.GetCaller, func(ctx context.Context, _ *struct{}) (api.Caller, error) {
		return access.CallerOf(ctx).Caller, nil
	})
	route(s, api.CreateLink, func(ctx context.Context, in *body[*api.NewLink]) (api.Link, error) {
		return s.Service.People.CreateLink(ctx, orZero(in.Body))
	})
	route(s, api.ListPeople, func(ctx context.Context, _ *struct{}) (api.Page[api.Person], error) {
		return s.Service.People.List(ctx)
	})
	route(s, api.ListTokensByMaker, func(ctx context.Context, in *api.ActorFilter) (api.Page[api.Token], error) {
		return s.Service.People.TokensFrom(ctx, in.Actor)
	})
	route(s, api.SignOutPerson, func(ctx context.Context, in *body[api.Revocation]) (api.Revoked, error) {
		return s.Service.People.Revoke(ctx, in.Body)
	})
	route(s, api.AddMember, func(ctx context.Context, in *namedBody[api.NewMember]) (api.Member, error) {
		return s.Service.Teams.AddMember(ctx, in.Name, in.Body, in.retry)
	})
	route(s, api.ListMembers, func(ctx context.Context, in *namedPage) (api.Page[api.Member], error) {
		return s.Service.Teams.Members(ctx, in.Name, in.PageRequest)
	})
	route(s, api.UpdateMember, func(ctx context.Context, in *partBody[api.MemberPatch]) (api.Member, error) {
		return s.Service.Teams.UpdateMember(ctx, in.Name, in.ID, in.Body, in.revisions)
	})
	routeWithoutAnswer(s, api.RemoveMember, func(ctx context.Context, in *Part) error {
		return s.Service.Teams.RemoveMember(ctx, in.Name, in.ID, in.revisions)
	})
}

func (s *server) routeTokens() {
	route(s, api.CreateToken, func(ctx context.Context, in *namedBody[api.NewToken]) (api.IssuedToken, error) {
		return s.Service.People.CreateToken(ctx, in.Name, in.Body, in.retry)
	})
	route(s, api.ListTokens, func(ctx context.Context, in *namedPage) (api.Page[api.Token], error) {
		return s.Service.People.Tokens(ctx, in.Name, in.PageRequest)
	})
	routeWithoutAnswer(s, api.DeleteToken, func(ctx context.Context, in *Part) error {
		return s.Service.People.DeleteToken(ctx, in.Name, in.ID)
	})
	route(s, api.CreateAdminToken, func(ctx context.Context, in *body[api.NewAdminToken]) (api.IssuedToken, error) {
		return s.Service.People.CreateAdminToken(ctx, in.Body, in.retry)
	})
	route(s, api.ListAdminTokens, func(ctx context.Context, in *api.PageRequest) (api.Page[api.Token], error) {
		return s.Service.People.AdminTokens(ctx, *in)
	})
	routeWithoutAnswer(s, api.DeleteAdminToken, func(ctx context.Context, in *Identified) error {
		return s.Service.People.DeleteAdminToken(ctx, in.ID)
	})
}
