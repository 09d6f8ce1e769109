package provision

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// plan is what one version of the registry asks of a cluster's nodes. It is
// never changed once made.
type plan struct {
	version int64
	// history is that of the whole registry. historyLoaded is when the reconciler read it.
	history       snapshot.History
	historyLoaded time.Time
	// since is the version at which the fields below last changed. A node that has it needs no later plan.
	since     int64
	mark      store.Mark
	residents []store.Resident
	gateway   snapshot.User
	users     map[string]rules
	// fencing is true for the users that a switch may be fencing. They are neither written nor deleted, since
	// writing one would lift its fence.
	fencing map[string]bool
	// notifications has the keyspace notifications that tenants and migrations need.
	notifications engine.Events
	// ownNotifications is the nodes' own setting, as saved in the registry. They are changed only while it is
	// not nil.
	ownNotifications *string
}

// newPlan lists the users that a cluster's nodes must have. A migrating tenant has up to three sets: those of
// its present epoch, those of the next, ready for a switch, and those of the previous one, which stay fenced.
func (p *Provisioner) newPlan(version int64, mark store.Mark, history snapshot.History, cluster store.Cluster, residents []store.Resident) *plan {
	gateway, ledger := p.Keyring.Gateway(cluster), databaseRule(snapshot.LedgerDatabase)
	users := map[string]rules{
		gateway.Name: newRules(gateway, p.roleCommands[roleKey{command.Gateway, true}], "~"+snapshot.LedgerKeys+"*", "&*", ledger),
	}
	if mark != 0 {
		users[p.Keyring.markUser(mark)] = noteRules()
	}
	made := &plan{
		version: version, history: history, historyLoaded: time.Now(), since: version, mark: mark,
		residents: residents, gateway: gateway, users: users, fencing: map[string]bool{}, ownNotifications: cluster.OwnNotifications,
	}
	fenced := commandRules(fencedCommands())
	for _, r := range residents {
		if r.State == api.TenantDeleting {
			continue
		}
		for role, user := range p.usersOf(r, r.UserTag) {
			made.fencing[user.Name] = r.Fencing
			if !r.Fencing {
				users[user.Name] = p.tenantRules(r, role, user)
			}
		}
		for role, user := range p.usersOf(r, r.NextUserTag) {
			users[user.Name] = p.tenantRules(r, role, user)
		}
		for _, user := range p.usersOf(r, r.FencedUserTag) {
			users[user.Name] = newRules(user, fenced, databaseRule(r.Numbers(false)...))
		}
		if r.MoverTag != "" {
			mover := p.Keyring.Mover(r.Tenant, cluster.ID, r.MoverTag)
			users[mover.Name] = moverRules(mover)
		}
		if events := engine.Events(r.Events).OnNodes(); events != "" {
			listener := p.Keyring.Listener(r.Tenant, cluster.Name)
			users[listener.Name], made.notifications = listenerRules(listener, r), (made.notifications + events).Canonical()
		}
		if r.Notifies {
			made.notifications = (made.notifications + engine.KeyspaceChannels + engine.AllChanges).Canonical()
		}
	}
	return made
}

// usersOf returns a resident's users for the epoch that has a tag. It returns none for an empty tag.
func (p *Provisioner) usersOf(r store.Resident, tag string) map[command.Role]snapshot.User {
	if tag == "" {
		return nil
	}
	db := p.Keyring.Database(r.Tenant, store.Database{UserTag: tag})
	return map[command.Role]snapshot.User{command.ReadWrite: db.ReadWrite, command.ReadOnly: db.ReadOnly, command.Housekeeping: db.Housekeeping}
}

// tenantRules returns the rules of one of a tenant's users. An extra database that has yet to be found empty
// is given only to the housekeeping user, which is enough to keep another registry from handing it out. That
// user's rules also record the index of each extra database.
func (p *Provisioner) tenantRules(r store.Resident, role command.Role, user snapshot.User) rules {
	scope := []string{"~*", "&" + r.Tenant.ChannelPrefix() + "*", databaseRule(r.Numbers(role == command.Housekeeping)...)}
	for _, e := range r.Extra {
		if role == command.Housekeeping && e.Stage != store.StageReserved {
			scope = append(scope, extraRecord(r.Tenant)+fmt.Sprintf(extraRecordFormat, e.Index, e.Number))
		}
	}
	return newRules(user, p.roleCommands[roleKey{role, r.Scripts}], scope...)
}

// extraRecord returns the start of a rule that records an extra database, for recovery of a registry that has
// lost it. The index and the number follow, in extraRecordFormat. The rule allows nothing new, since it names
// a channel that the tenant has anyway.
func extraRecord(tenant snapshot.TenantID) string { return "&" + tenant.ChannelPrefix() + "d:" }

const extraRecordFormat = "%d=%d"

// listenerRules allow subscribing to the events of the resident's own databases. When the tenant leaves them
// the user is deleted, which disconnects even a gateway that has not heard of that yet.
func listenerRules(user snapshot.User, r store.Resident) rules {
	scope := []string{"&" + r.Tenant.EventsChannel(), databaseRule(r.Numbers(false)...)}
	for _, number := range r.Numbers(false) {
		scope = append(scope, "&__keyevent@"+strconv.Itoa(number)+"__:*")
	}
	return newRules(user, commandRules([]string{"+subscribe", "+unsubscribe", "+ping"}), scope...)
}

// databases returns the numbers that the residents have, in order.
func (p *plan) databases() (numbers []int) {
	for _, r := range p.residents {
		numbers = append(numbers, r.Numbers(true)...)
	}
	slices.Sort(numbers)
	return numbers
}
