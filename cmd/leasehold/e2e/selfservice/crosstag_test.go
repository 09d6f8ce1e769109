package selfservice

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// refusesAcrossTags sends commands on a new connection, and reports whether any got CROSSSLOT.
func (n tenant) refusesAcrossTags(commands string) (refused bool) {
	c := n.signIn(n.Credential.Secret)
	for line := range strings.SplitSeq(commands, "; ") {
		refused = strings.Contains(c.Do(strings.Fields(line)...).String(), "CROSSSLOT") || refused
	}
	devtest.Check(n.t, c.Close())
	return refused
}

func TestWhatShardingWouldRefuseIsRecordedForAWeek(t *testing.T) {
	t.Parallel()
	stack := devtest.SharedStack(t)
	registry, err := store.Open(t.Context(), stack.Postgres.URL(), slog.New(slog.DiscardHandler))
	devtest.Check(t, err)
	defer registry.Close()
	external := devtest.Cluster(t, devstack.ClusterOptions{Name: "adopted", Kind: snapshot.KindStandalone, Redis: true})
	devtest.RegisterExternal(t, stack, external)

	sharded := newTenant(t, stack, api.NewTenant{Mode: snapshot.ModeSharded})
	splitting := newTenant(t, stack, api.NewTenant{Mode: snapshot.ModeSharded, Policy: api.PolicyPatch{SplitTransactions: new(true)}})
	singles := []tenant{newTenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle}), newTenant(t, stack, api.NewTenant{Clusters: []string{"adopted"}})}
	const allowed, splittable, refused = 0, 1, 2
	for _, test := range []struct {
		commands string
		verdict  int
	}{
		{"MSET a 1 b 2; MGET a b; EXISTS a b; DEL a b; RPOPLPUSH {t}a {t}b; EVAL return 0 {a} {b}; SORT {t}a BY {t}* GET #", allowed},
		{"WATCH {t}a; WATCH {t}b; MULTI; MSET {t}a 1 {t}b 2; SPUBLISH a m; PING; EXEC", allowed},
		{"MULTI; RENAME a b; DISCARD", refused},
		{"MULTI; GET a; GET b; EXEC", splittable},
		{"MULTI; MGET a b; EXEC", splittable},
		{"WATCH a; MULTI; GET b; EXEC", splittable},
		{"MULTI; DBSIZE; EXEC", splittable},
		{"WATCH a; MULTI; DBSIZE; EXEC", refused},
		{"LMOVE a b LEFT LEFT; LMOVE a b LEFT LEFT", refused},
		{"BLPOP a b 0.01", refused},
		{"MSETNX a 1 b 2", refused},
		{"COPY a b", refused},
		{"EVAL return 2 a b", refused},
		{"SORT c BY weight*", refused},
		{"WATCH a b", refused},
		{"WATCH a; WATCH b", refused},
		{"MULTI; SUNION c d; EXEC", refused},
	} {
		if sharded.refusesAcrossTags(test.commands) != (test.verdict != allowed) || splitting.refusesAcrossTags(test.commands) != (test.verdict == refused) {
			t.Errorf("sharded tenants judge %q otherwise", test.commands)
		}
		for _, n := range singles {
			if n.refusesAcrossTags(test.commands) {
				t.Errorf("a tenant in mode single was refused %q", test.commands)
			}
		}
	}

	recorded := func(n tenant, since time.Time) (lines []string) {
		stored, err := registry.Tenant(t.Context(), n.Name)
		devtest.Check(t, err)
		operations, err := registry.CrossTagOperations(t.Context(), stored.ID, since)
		devtest.Check(t, err)
		for _, o := range operations {
			lines = append(lines, fmt.Sprint(o.Count, " ", o.Command, " ", o.Splittable))
		}
		return lines
	}
	want := []string{
		"6 exec true", "2 lmove false", "2 watch false", "1 blpop false", "1 copy false", "1 eval false", "1 exec false",
		"1 msetnx false", "1 rename false", "1 sort false", "1 sunion false",
	}
	for _, n := range singles {
		devtest.Eventually(t, func() error {
			if got := recorded(n, time.Now().Add(-time.Hour)); !slices.Equal(got, want) {
				return fmt.Errorf("got %q, want %q", got, want)
			}
			return nil
		})
	}
	if got := slices.Concat(recorded(sharded, time.Time{}), recorded(singles[0], time.Now().Add(time.Hour))); got != nil {
		t.Errorf("got %q for a sharded tenant, or from the future", got)
	}

	db, err := pgx.Connect(t.Context(), stack.Postgres.URL())
	devtest.Check(t, err)
	defer func() { devtest.Check(t, db.Close(t.Context())) }()
	_, err = db.Exec(t.Context(), `UPDATE cross_tag_operations SET at = now() - CASE command WHEN 'lmove' THEN interval '6 days' ELSE '8 days' END`)
	devtest.Check(t, err)
	devtest.Check(t, registry.RollUpAndPrune(t.Context()))
	devtest.Eventually(t, func() error {
		if got := recorded(singles[0], time.Time{}); !slices.Equal(got, []string{"2 lmove false"}) {
			return fmt.Errorf("after a week there is %q", got)
		}
		return nil
	})
}
