package tenantd_test

import (
	"fmt"
	"net/http"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestStoredTokensGetTheirMakersFromTheAuditLog(t *testing.T) {
	t.Parallel()
	const beforeMakers = 13
	old, conn := olderRegistry(t, beforeMakers)
	// The token b has been deleted, and the entries that made d and lost have been pruned.
	_, err := conn.Exec(t.Context(), `
		INSERT INTO tokens (id, name, role, secret_hash) SELECT id, id, 'admin', id FROM unnest('{a, c, d, e, f}'::text[]) id;
		INSERT INTO audit (actor, action, subject, team_id, team) VALUES
			('person/Ann Lee', 'token.create', 'token/a', 0, ''), ('token/a (a)', 'token.create', 'token/b', 0, ''),
			('token/b (b)', 'token.create', 'token/c', 0, ''), ('admin', 'token.delete', 'token/b', 0, ''),
			('token/lost (lost)', 'token.create', 'token/e', 0, ''), ('admin', 'token.create', 'token/f', 0, '')`)
	devtest.Check(t, err)

	d := launch(t, old.config)
	var got string
	for _, token := range itemsAt[api.Token](d, "/v1/admin-tokens") {
		got += fmt.Sprintf("%s by %s from %s; ", token.ID, token.CreatedBy, token.Origin)
	}
	devtest.Equal(t, "makers", got, "a by person/Ann Lee from person/Ann Lee; c by token/b from person/Ann Lee; d by  from ; e by token/lost from token/lost; f by admin from admin; ")
	devtest.Equal(t, "tokens from a", len(itemsAt[api.Token](d, "/v1/people/tokens?actor=token/a")), 1)
	devtest.Equal(t, "the person", itemsAt[api.Person](d, "/v1/people")[0], api.Person{Name: "person/Ann Lee", Tokens: 2})
}

func TestATokenThatIsDeletedWhileItsRequestWaitsMakesNoOther(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	maker := d.issueToken(team, api.RoleOwner)
	tx, err := d.connect().Begin(t.Context())
	devtest.Check(t, err)
	_, err = tx.Exec(t.Context(), `UPDATE registry SET version = version`)
	devtest.Check(t, err)
	answered := make(chan error, 1)
	go func() {
		answered <- d.holding(maker.Secret).Do(t.Context(), http.MethodPost, "/v1/teams/shop/tokens", raw(`{"name": "late", "role": "owner"}`), nil)
	}()
	awaitSaying(t, "last_used_at", func() string { return d.text("/v1/teams/shop/tokens") })
	_, err = tx.Exec(t.Context(), `DELETE FROM tokens`)
	devtest.Check(t, err)
	devtest.Check(t, tx.Commit(t.Context()))
	mentions(t, fmt.Sprint(<-answered), "status 401")
	devtest.Equal(t, "tokens", len(itemsAt[api.Token](d, "/v1/teams/shop/tokens")), 0)
}
