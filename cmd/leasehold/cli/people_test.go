package cli_test

import (
	"testing"

	"example.com/leasehold/tenantd/api"
)

func TestWhatCameFromATokenIsListedAndDeleted(t *testing.T) {
	t.Parallel()
	s := admin(t)
	leaked, holder := decode[api.IssuedToken](s, "admin-tokens create leaked"), s
	holder.api.Token = leaked.Secret
	made, actor := decode[api.IssuedToken](holder, "tokens create demo spare --role owner"), "token/"+leaked.ID
	holder.prints("console")

	s.prints("people list", "NAME", "SESSIONS")
	s.prints("people tokens "+actor, "demo "+made.ID+" spare owner", actor)
	s.prints("people sign-out "+actor, "sessions ended 1", "tokens left 1")
	s.prints("people sign-out --delete-tokens "+actor, "tokens deleted 1")
	holder.api.Token = made.Secret
	holder.fails("whoami", "token")
	s.fails("people sign-out Nobody@example.com", `"person/nobody@example.com" has no session`)
	s.fails("people tokens nobody", "must be an email address")
}
