package provision

import (
	"slices"
	"strconv"
	"strings"
	"unique"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// rules describes an ACL user in the words and order of ACL LIST, so that
// what a node has can be compared with what it should have.
type rules struct {
	// scope is the state, password hash, keys, channels and database.
	scope string
	// commands is long and the same for many users.
	commands unique.Handle[string]
}

const denyAll = "-@all"

func newRules(user snapshot.User, commands unique.Handle[string], scope ...string) rules {
	// Valkey too keeps a password as its SHA-256.
	return rules{"on #" + snapshot.HashSecret(user.Password) + " " + strings.Join(scope, " "), commands}
}

// arguments returns what follows the name in ACL SETUSER.
func (r rules) arguments() []string {
	return strings.Fields("reset resetchannels " + r.scope + " " + r.commands.Value())
}

// database returns the one database to which the user is pinned.
func (r rules) database() (int, bool) {
	_, digits, _ := strings.Cut(r.scope, " db=")
	number, err := strconv.Atoi(digits)
	return number, err == nil
}

// parseUser reads a line of ACL LIST.
func parseUser(line string) (name string, r rules) {
	name, line, _ = strings.Cut(strings.TrimPrefix(line, "user "), " ")
	scope, commands, _ := strings.Cut(line, " "+denyAll)
	words := slices.DeleteFunc(strings.Fields(scope), func(word string) bool {
		return word == "resetchannels" || word == "sanitize-payload"
	})
	return strings.Clone(name), rules{strings.Join(words, " "), unique.Make(denyAll + commands)}
}

// allow returns the rules that permit grants and nothing else. As Valkey
// does, it leaves out a rule that a later one overrides.
func allow(grants []string) unique.Handle[string] {
	kept := []string{denyAll}
	for _, grant := range grants {
		subject := strings.ToLower(grant[1:])
		kept = slices.DeleteFunc(kept, func(earlier string) bool {
			return earlier[1:] == subject || strings.HasPrefix(earlier[1:], subject+"|")
		})
		kept = append(kept, grant[:1]+subject)
	}
	return unique.Make(strings.Join(kept, " "))
}

func workerRules(worker snapshot.User) rules {
	return newRules(worker, allow([]string{
		"+ping", "+select", "+scan", "+unlink", "+acl|setuser", "+acl|deluser", "+acl|save", "+cluster|failover",
	}), "~*", "alldbs")
}

// rulebook holds the commands of each role, with and without scripts.
type rulebook map[grant]unique.Handle[string]

type grant struct {
	role    command.Role
	scripts bool
}

func newRulebook() rulebook {
	book := rulebook{}
	for _, role := range []command.Role{command.ReadWrite, command.ReadOnly, command.Housekeeping, command.Gateway} {
		for _, scripts := range []bool{false, true} {
			book[grant{role, scripts}] = allow(command.Grants(role, scripts))
		}
	}
	return book
}

// plan is what one version of the registry asks of a cluster's nodes. It is
// never changed once made.
type plan struct {
	version   int64
	residents []store.Resident
	users     map[string]rules
}

func (p *Provisioner) newPlan(version int64, cluster store.Cluster, residents []store.Resident) *plan {
	gateway := p.Keyring.Gateway(cluster)
	users := map[string]rules{
		gateway.Name: newRules(gateway, p.rulebook[grant{command.Gateway, true}], "~"+snapshot.LedgerKeys+"*", "&*", "db=0"),
	}
	for _, r := range residents {
		if r.State == store.Deleting {
			continue
		}
		add := func(user snapshot.User, role command.Role) {
			users[user.Name] = newRules(user, p.rulebook[grant{role, r.Scripts}],
				"~*", "&"+r.Tenant.ChannelPrefix()+"*", "db="+strconv.Itoa(r.Database))
		}
		db := p.Keyring.Database(r.Tenant, store.Database{UserTag: r.UserTag})
		add(db.ReadWrite, command.ReadWrite)
		add(db.ReadOnly, command.ReadOnly)
		add(db.Housekeeping, command.Housekeeping)
	}
	return &plan{version, residents, users}
}

// databases returns the numbers that the residents have.
func (p *plan) databases() []int {
	numbers := make([]int, len(p.residents))
	for i, r := range p.residents {
		numbers[i] = r.Database
	}
	return numbers
}
