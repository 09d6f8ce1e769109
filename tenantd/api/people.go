package api

import (
	"context"
	"net/http"
	"time"
)

// Caller is who sends a request.
type Caller struct {
	Name      string       `json:"name" doc:"As in the audit log."`
	Admin     bool         `json:"admin"`
	Teams     []Membership `json:"teams" nullable:"false" doc:"Empty for an admin, who may do everything in every team."`
	ExpiresAt *time.Time   `json:"expires_at,omitempty" doc:"When the token does."`
}

// Membership is a caller's role in one team.
type Membership struct {
	Team string `json:"team"`
	Role Role   `json:"role" enum:"owner,member,viewer"`
}

// Person is somebody from the identity provider who is signed in, or whose tokens are left.
type Person struct {
	Name            string `json:"name" doc:"As in the audit log: person/EMAIL, or person/ and the provider's id where the address is not verified."`
	UnverifiedEmail string `json:"unverified_email,omitempty" doc:"The address that they claim. It can stand for them as an actor."`
	Sessions        int64  `json:"sessions" doc:"Their own, and the sessions and links that were opened with their tokens."`
	Tokens          int64  `json:"tokens" doc:"Those that they made, and those made with them in turn."`
}

// Revocation asks to take away what somebody holds.
type Revocation struct {
	Actor        string `json:"actor" doc:"An email address, or as in the audit log: person/NAME, token/ID or admin."`
	DeleteTokens bool   `json:"delete_tokens,omitempty" doc:"Also delete the tokens that they made, and those made with them in turn."`
}

// Revoked is what was taken away.
type Revoked struct {
	Actor         string `json:"actor"`
	SessionsEnded int64  `json:"sessions_ended" doc:"Links included."`
	TokensDeleted int64  `json:"tokens_deleted"`
	TokensLeft    int64  `json:"tokens_left"`
}

// Link signs one browser in to the console, as whoever asked for it.
type Link struct {
	Path      string    `json:"path" doc:"To be put after tenantd's URL. It works once."`
	ExpiresAt time.Time `json:"expires_at"`
}

// NewLink asks for a link.
type NewLink struct {
	ExpiresInSeconds *int64 `json:"expires_in_seconds,omitempty" doc:"600 by default, and a day at most."`
}

// ActorFilter names somebody who has made tokens.
type ActorFilter struct {
	Actor string `query:"actor" required:"true" doc:"An email address, or as in the audit log: person/NAME, token/ID or admin."`
}

// These operations have a method of the same name on Client.
var (
	GetCaller = Operation{
		Route: "GET /v1/me", Summary: "Get caller", Status: http.StatusOK, Role: RoleViewer,
	}
	CreateLink = Operation{
		Route: "POST /v1/me/sign-in-link", Summary: "Create sign-in link", Status: http.StatusOK, Role: RoleViewer,
		Action:      "link.create",
		Description: "It signs one browser in to the console, as the caller.",
	}
	ListPeople = Operation{
		Route: "GET /v1/people", Summary: "List people", Status: http.StatusOK, Role: RoleAdmin,
		Description: "They are those from the identity provider who are signed in, or whose tokens are left.",
	}
	ListTokensByMaker = Operation{
		Route: "GET /v1/people/tokens", Summary: "List tokens by maker", Status: http.StatusOK, Role: RoleAdmin,
		Description: "It has the tokens that somebody made, in any team or as an admin, and those made with them in turn.",
	}
	SignOutPerson = Operation{
		Route: "POST /v1/people/sign-out", Summary: "Sign person out", Status: http.StatusOK, Role: RoleAdmin,
		Action: "person.sign_out", Refusals: map[int]string{http.StatusNotFound: "They have no session and no tokens"},
		Description: "It ends their sessions, and the sessions and links that were opened with their tokens.",
	}
)

// GetCaller says whose the client's token is, and which roles it has.
func (c Client) GetCaller(ctx context.Context) (Caller, error) {
	return call[Caller](ctx, c, GetCaller.at(), nil)
}

// CreateLink returns a link that signs one browser in to the console, as the caller.
func (c Client) CreateLink(ctx context.Context, request NewLink) (Link, error) {
	return call[Link](ctx, c, CreateLink.at(), request)
}

// ListPeople lists the people who are signed in, or whose tokens are left.
func (c Client) ListPeople(ctx context.Context) (Page[Person], error) {
	return call[Page[Person]](ctx, c, ListPeople.at(), nil)
}

// ListTokensByMaker lists the tokens that somebody made, and those made with them in turn.
func (c Client) ListTokensByMaker(ctx context.Context, filter ActorFilter) (Page[Token], error) {
	return call[Page[Token]](ctx, c, ListTokensByMaker.at().with(filter), nil)
}

// SignOutPerson ends somebody's sessions, and deletes their tokens if the request says so.
func (c Client) SignOutPerson(ctx context.Context, request Revocation) (Revoked, error) {
	return call[Revoked](ctx, c, SignOutPerson.at(), request)
}
