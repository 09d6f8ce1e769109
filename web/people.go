package web

import (
	"cmp"
	"slices"
	"strings"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
)

func (c *console) routePeople() {
	const page = "/teams/{name}/people"
	c.page(page, api.ListMembers, teamPage("people", "People", loadPeople))
	c.action("/teams/{name}/members", api.AddMember, page, func(v *visit) (reply, error) {
		_, err := createIn(v, c.service.Teams.AddMember, api.NewMember{Email: v.form.text("email"), Group: v.form.text("group"), Role: v.form.role()})
		return v.done("The member is added."), err
	})
	c.action("/teams/{name}/members/{id}", api.UpdateMember, page, func(v *visit) (reply, error) {
		member, err := c.service.Teams.UpdateMember(v.ctx, v.name(), v.id(), api.MemberPatch{Role: v.form.role()}, v.revisions())
		return v.done("The role is now %s.", member.Role), err
	})
	c.action("/teams/{name}/members/{id}/remove", api.RemoveMember, page, confirmed(askToRemove, func(v *visit) (reply, error) {
		return v.done("The member is removed."), c.service.Teams.RemoveMember(v.ctx, v.name(), v.id(), nil)
	}))

	c.action("/teams/{name}/tokens", api.CreateToken, page, func(v *visit) (reply, error) {
		return v.showToken(createIn(v, c.service.People.CreateToken, api.NewToken{NewAdminToken: v.form.token(), Role: v.form.role()}))
	})
	c.action("/teams/{name}/tokens/{id}/delete", api.DeleteToken, page, confirmed(askToDeleteToken, func(v *visit) (reply, error) {
		return v.done("The token is deleted."), c.service.People.DeleteToken(v.ctx, v.name(), v.id())
	}))

	const admins = "/admin-tokens"
	c.page(admins, api.ListAdminTokens, func(v *visit) (reply, error) {
		tokens, err := c.service.People.AdminTokens(v.ctx, wholeList())
		return show("admin-tokens", "Admin tokens", newestFirst(tokens)), err
	})
	c.action(admins, api.CreateAdminToken, admins, func(v *visit) (reply, error) {
		return v.showToken(create(v, c.service.People.CreateAdminToken, v.form.token()))
	})
	c.action(admins+"/{id}/delete", api.DeleteAdminToken, admins, confirmed(askToDeleteToken, func(v *visit) (reply, error) {
		return v.done("The token is deleted."), c.service.People.DeleteAdminToken(v.ctx, v.id())
	}))
	c.routeSessions()
}

func askToRemove(v *visit) (confirmation, error) {
	members, err := v.service.Teams.Members(v.ctx, v.name(), wholeList())
	member := first(members.Items, func(m api.Member) bool { return m.ID == v.id() })
	return confirmation{
		Title: "Remove " + cmp.Or(member.Email, "group "+legible(member.Group)) + " from team " + v.name() + "?", Button: "Remove",
		Consequence: "They lose the role " + string(member.Role) + " at once. Credentials and tokens that they made go on working; the list of tokens says who made each.",
	}, err
}

// token returns a token of the route's team or, if the route names no team, an admin's. It returns the zero value if the
// token has been deleted.
func (v *visit) token(id string) (api.Token, error) {
	var tokens api.Page[api.Token]
	var err error
	if v.name() == "" {
		tokens, err = v.service.People.AdminTokens(v.ctx, wholeList())
	} else {
		tokens, err = v.service.People.Tokens(v.ctx, v.name(), wholeList())
	}
	return first(tokens.Items, func(t api.Token) bool { return t.ID == id }), err
}

// showToken is like showIssued, for a token.
func (v *visit) showToken(issued api.IssuedToken, err error) (reply, error) {
	if err != nil {
		return nil, err
	}
	now, err := v.token(issued.ID)
	if now.ID == "" || now.Expired {
		return v.done("The token that this form made has since been deleted, or has expired."), err
	}
	return show("token", "New token", issued), nil
}

func askToDeleteToken(v *visit) (confirmation, error) {
	token, err := v.token(v.id())
	title := "Delete the " + string(token.Role) + " token " + token.Name + " (" + token.ID + ")"
	if token.Team != "" {
		title += " of team " + token.Team
	}
	return confirmation{
		Title: title + "?", Consequence: "Whatever uses it is refused from now on, and browsers that signed in with it are signed out.", Button: "Delete",
	}, err
}

func (c *console) routeSessions() {
	const page = "/people"
	c.page(page, api.ListPeople, func(v *visit) (reply, error) {
		everybody, err := c.service.People.List(v.ctx)
		return show("everybody", "Sessions", everybody.Items), err
	})
	c.page(page+"/tokens", api.ListTokensByMaker, func(v *visit) (reply, error) {
		var tokens api.Page[api.Token]
		var err error
		if actor := strings.TrimSpace(v.query("actor")); actor != "" {
			tokens, err = c.service.People.TokensFrom(v.ctx, actor)
		}
		return show("made-tokens", "Tokens by their maker", newestFirst(tokens)), err
	})
	c.action(page+"/sign-out", api.SignOutPerson, page, confirmed(askToRevoke, func(v *visit) (reply, error) {
		revoked, err := c.service.People.Revoke(v.ctx, v.form.revocation())
		return v.done("Sessions ended: %d. Tokens deleted: %d. Tokens left: %d.", revoked.SessionsEnded, revoked.TokensDeleted, revoked.TokensLeft), err
	}))
}

func askToRevoke(v *visit) (confirmation, error) {
	request := v.form.revocation()
	if request.DeleteTokens {
		return confirmation{
			Title: "Delete the tokens from " + legible(request.Actor) + "?", Button: "Delete",
			Consequence: "Whatever uses them is refused from now on, and their maker is signed out.",
		}, nil
	}
	return confirmation{
		Title: "Sign " + legible(request.Actor) + " out?", Button: "End sessions",
		Consequence: "Their sessions end, as do those opened with their tokens. The tokens go on working.",
	}, nil
}

func (s *submission) revocation() api.Revocation {
	return api.Revocation{Actor: s.text("actor"), DeleteTokens: s.text("delete_tokens") != ""}
}

type people struct {
	Members  []api.Member
	Tokens   []api.Token
	Provider bool
}

func loadPeople(v *visit) (people, error) {
	members, err := v.service.Teams.Members(v.ctx, v.name(), wholeList())
	slices.SortFunc(members.Items, func(a, b api.Member) int {
		return cmp.Or(cmp.Compare(a.Email, b.Email), cmp.Compare(a.Group, b.Group))
	})
	data := people{Members: members.Items, Provider: v.Provider != nil}
	if err != nil {
		return data, err
	}
	ctx, err := v.service.Access.Authorize(v.ctx, v.caller, api.ListTokens, v.name())
	if refusedAs(err, refusal.Forbidden) {
		return data, nil
	} else if err != nil {
		return data, err
	}
	tokens, err := v.service.People.Tokens(ctx, v.name(), wholeList())
	data.Tokens = newestFirst(tokens)
	return data, err
}

func newestFirst(tokens api.Page[api.Token]) []api.Token {
	slices.SortFunc(tokens.Items, func(a, b api.Token) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return tokens.Items
}

func (s *submission) role() api.Role { return api.Role(s.text("role")) }

func (s *submission) token() api.NewAdminToken {
	return api.NewAdminToken{Name: s.text("name"), ExpiresInSeconds: read(s, "expires_in_seconds", units.ParseSeconds)}
}
