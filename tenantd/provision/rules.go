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

// argumentsFor is arguments for an external node that has only some commands, and
// may know nothing of database rules. Its other clients' scripts are not ours to kill.
func (r rules) argumentsFor(commands map[string]bool) []string {
	return slices.DeleteFunc(r.arguments(), func(word string) bool {
		name, grants := strings.CutPrefix(word, "+")
		return word == "alldbs" || strings.HasPrefix(word, "db=") || word == "~"+snapshot.LedgerKeys+"*" ||
			grants && name[0] != '@' && (!commands[name] || name == "script|kill")
	})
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
		"+ping", "+select", "+scan", "+unlink", "+acl|setuser", "+acl|deluser", "+acl|save", "+cluster|failover", "+config|set",
	}), "~*", "alldbs")
}

func moverRules(mover snapshot.User) rules {
	return newRules(mover, allow([]string{
		"+@read", "+@write", "+eval", "+evalsha", "+ping", "+select", "+psubscribe", "+punsubscribe", "+client|no-touch",
	}), "~*", "&*", "alldbs")
}

// fencedCommands leave a user only what a gateway sends on a new connection. It
// then hears of the fence from the command that it came to run, and can hold that.
func fencedCommands() []string { return []string{"+select", "+readonly", "+client|tracking"} }

// Fence returns what follows the name in the ACL SETUSER that fences a tenant's user.
func Fence() []string {
	return append([]string{"resetkeys", "resetchannels", denyAll}, fencedCommands()...)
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
	version int64
	// since is the first version from which nothing else in the plan has changed.
	since     int64
	residents []store.Resident
	users     map[string]rules
	// untouched are the users that a mover may be fencing. To write one could reopen it.
	untouched map[string]bool
	// notifies says that a migration needs keyspace notifications. They are changed
	// only while ownNotifications, which is what to go back to, is not nil.
	notifies         bool
	ownNotifications *string
}

func (p *Provisioner) newPlan(version int64, cluster store.Cluster, residents []store.Resident) *plan {
	gateway := p.Keyring.Gateway(cluster)
	users := map[string]rules{
		gateway.Name: newRules(gateway, p.rulebook[grant{command.Gateway, true}], "~"+snapshot.LedgerKeys+"*", "&*", "db=0"),
	}
	made := &plan{version: version, since: version, residents: residents, users: users, untouched: map[string]bool{}, ownNotifications: cluster.OwnNotifications}
	fenced := allow(fencedCommands())
	for _, r := range residents {
		if r.State == store.Deleting {
			continue
		}
		pinned := "db=" + strconv.Itoa(r.Database)
		for role, user := range p.usersOf(r, r.UserTag) {
			if made.untouched[user.Name] = r.Fencing; !r.Fencing {
				users[user.Name] = p.tenantRules(r, role, user, pinned)
			}
		}
		for role, user := range p.usersOf(r, r.NextUserTag) {
			users[user.Name] = p.tenantRules(r, role, user, pinned)
		}
		for _, user := range p.usersOf(r, r.FencedUserTag) {
			users[user.Name] = newRules(user, fenced, pinned)
		}
		if r.MoverTag != "" {
			mover := p.Keyring.Mover(r.Tenant, cluster.ID, r.MoverTag)
			users[mover.Name] = moverRules(mover)
		}
		made.notifies = made.notifies || r.Notifies
	}
	return made
}

// usersOf returns a resident's users that have a tag, or none if it is empty.
func (p *Provisioner) usersOf(r store.Resident, tag string) map[command.Role]snapshot.User {
	if tag == "" {
		return nil
	}
	db := p.Keyring.Database(r.Tenant, store.Database{UserTag: tag})
	return map[command.Role]snapshot.User{command.ReadWrite: db.ReadWrite, command.ReadOnly: db.ReadOnly, command.Housekeeping: db.Housekeeping}
}

func (p *Provisioner) tenantRules(r store.Resident, role command.Role, user snapshot.User, pinned string) rules {
	return newRules(user, p.rulebook[grant{role, r.Scripts}], "~*", "&"+r.Tenant.ChannelPrefix()+"*", pinned)
}

// databases returns the numbers that the residents have.
func (p *plan) databases() []int {
	numbers := make([]int, len(p.residents))
	for i, r := range p.residents {
		numbers[i] = r.Database
	}
	return numbers
}
