package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// Evidence is what the users on a cluster's nodes show about writes that the registry has lost. Recovery uses
// it.
type Evidence struct {
	// Witnesses are the nodes that have seen writes which the registry lacks.
	Witnesses []store.Witness
	// Ahead is true if the lost writes changed this cluster's databases or users.
	Ahead bool
	// Silent lists the nodes that could not be asked.
	Silent []string

	keyring *Keyring
	// latest holds the users of each node that has the latest mark.
	latest []map[string]rules
}

// GatherEvidence reads the users on a cluster's nodes, and changes nothing.
func (p *Provisioner) GatherEvidence(ctx context.Context, cluster store.Cluster) (Evidence, error) {
	admin, err := p.Keyring.Admin(cluster)
	if err != nil {
		return Evidence{}, err
	}
	addrs := cluster.Observed.Addrs()
	users, errs := make([]map[string]rules, len(addrs)), make([]error, len(addrs))
	survey.Each(addrs, func(i int, addr string) {
		errs[i] = survey.Visit(ctx, admin, addr, func(ctx context.Context, client valkey.Client) (err error) {
			users[i], err = listUsers(ctx, client)
			return err
		})
	})
	e := Evidence{keyring: p.Keyring}
	nodesByMark := map[store.Mark][]map[string]rules{}
	for i, addr := range addrs {
		if errs[i] != nil {
			e.Silent = append(e.Silent, fmt.Sprintf("%s of cluster %s", addr, cluster.Name))
			continue
		}
		if witness, found, err := p.witnessAmong(ctx, cluster.ID, cluster.Name, users[i]); err != nil {
			return Evidence{}, err
		} else if found {
			e.Witnesses = append(e.Witnesses, witness)
		}
		mark := p.Keyring.markAmong(users[i])
		nodesByMark[mark] = append(nodesByMark[mark], users[i])
	}
	var latest store.Mark
	for mark, nodes := range nodesByMark {
		known, err := p.Store.KnowsMark(ctx, cluster.ID, mark)
		if err != nil {
			return Evidence{}, err
		}
		// A mark that the registry lacks counts as later than any that it has, whatever its number.
		if ahead := !known; ahead && !e.Ahead || ahead == e.Ahead && mark > latest {
			latest, e.latest, e.Ahead = mark, nodes, ahead
		}
	}
	return e, nil
}

// Proves reports whether a resident's databases were still its own, in the same epoch, at the latest mark. A
// node may have been left with only some of its users, so it is enough that one node has the resident's user.
// It is disproved if any node has that user fenced, or gives one of the databases to another tenant.
func (e Evidence) Proves(r store.Resident) (proven bool) {
	own := e.keyring.Database(r.Tenant, store.Database{UserTag: r.UserTag}).ReadWrite.Name
	anyTenant, thisTenant, numbers := e.keyring.tenantsPrefix(), e.keyring.tenantPrefix(r.Tenant), r.Numbers(false)
	for _, users := range e.latest {
		if has, found := users[own]; found {
			// An external node may know nothing of database rules.
			if pinned := has.databases(); has.fenced() || pinned != nil && !slices.Contains(pinned, r.Database) {
				return false
			}
			proven = true
		}
		for name, has := range users {
			if !strings.HasPrefix(name, anyTenant) || strings.HasPrefix(name, thisTenant) {
				continue
			}
			if slices.ContainsFunc(has.databases(), func(number int) bool { return slices.Contains(numbers, number) }) {
				return false
			}
		}
	}
	return proven
}

// Extra returns the engine's number for each extra database that a resident had at the latest mark, by its index.
func (e Evidence) Extra(r store.Resident) map[int]int {
	housekeeper, numbers := e.keyring.Database(r.Tenant, store.Database{UserTag: r.UserTag}).Housekeeping.Name, map[int]int{}
	for _, users := range e.latest {
		for word := range strings.FieldsSeq(users[housekeeper].scope) {
			var index, number int
			if _, err := fmt.Sscanf(word, extraRecord(r.Tenant)+extraRecordFormat, &index, &number); err == nil {
				numbers[index] = number
			}
		}
	}
	return numbers
}
