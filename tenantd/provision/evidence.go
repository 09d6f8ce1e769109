package provision

import (
	"context"
	"fmt"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// Evidence is what a later registry left on a cluster.
type Evidence struct {
	// Mark is the latest that the present registry lacks, or 0 if no node bears one.
	Mark    store.Mark
	keyring *Keyring
	// witnesses holds the users of each node that bears it.
	witnesses []map[string]rules
}

// SilentError says that a primary could not be asked for its users.
type SilentError struct {
	Addr string
	Err  error
}

func (e *SilentError) Error() string { return fmt.Sprintf("primary %s: %v", e.Addr, e.Err) }

// Gather reads the users on a cluster's nodes, and changes nothing. Every primary must answer.
func (p *Provisioner) Gather(ctx context.Context, cluster store.Cluster) (Evidence, error) {
	admin, err := p.Keyring.Admin(cluster)
	if err != nil {
		return Evidence{}, err
	}
	nodes := cluster.Observed.Nodes
	users, errs := make([]map[string]rules, len(nodes)), make([]error, len(nodes))
	survey.Each(cluster.Observed.Addrs(), func(i int, addr string) {
		errs[i] = survey.Visit(ctx, admin, addr, func(ctx context.Context, client valkey.Client) (err error) {
			users[i], err = listUsers(ctx, client)
			return err
		})
	})
	bearers := map[store.Mark][]map[string]rules{}
	for i, node := range nodes {
		if errs[i] != nil && node.Primary {
			return Evidence{}, &SilentError{node.Addr, errs[i]}
		}
		mark := p.Keyring.markAmong(users[i])
		bearers[mark] = append(bearers[mark], users[i])
	}
	e := Evidence{keyring: p.Keyring}
	for mark, witnesses := range bearers {
		known, err := p.Store.KnowsMark(ctx, cluster.ID, mark)
		if err != nil {
			return Evidence{}, err
		}
		if !known && mark > e.Mark {
			e.Mark, e.witnesses = mark, witnesses
		}
	}
	return e, nil
}

// Proves reports whether a resident's database was still its own, in the same epoch, at the mark.
// A witness may have been left halfway through its users, so one that has the resident's is
// enough, unless any has them fenced or gives the database to another tenant.
func (e Evidence) Proves(r store.Resident) (proven bool) {
	own := e.keyring.Database(r.Tenant, store.Database{UserTag: r.UserTag}).ReadWrite.Name
	anyTenant, thisTenant := e.keyring.tenantsPrefix(), e.keyring.tenantPrefix(r.Tenant)
	for _, users := range e.witnesses {
		if has, found := users[own]; found {
			// An external node may know nothing of database rules.
			if number, pinned := has.database(); has.fenced() || pinned && number != r.Database {
				return false
			}
			proven = true
		}
		for name, has := range users {
			if number, pinned := has.database(); pinned && number == r.Database && strings.HasPrefix(name, anyTenant) && !strings.HasPrefix(name, thisTenant) {
				return false
			}
		}
	}
	// Users are written before a database is found empty, so they say nothing of one that is not ready.
	return proven && r.Ready
}
