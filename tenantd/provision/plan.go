package provision

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// plan is what one version of the registry asks of a cluster's nodes. It is
// never changed once made.
type plan struct {
	version int64
	// history is the whole registry's, and historyLoaded when the reconciler learned of it.
	history       snapshot.History
	historyLoaded time.Time
	// since is the first version from which nothing below has changed.
	since     int64
	mark      store.Mark
	residents []store.Resident
	gateway   string // the name of its user
	users     map[string]rules
	// fencing are the users that a mover may be fencing. To write one could reopen it.
	fencing map[string]bool
	// notifications has the keyspace notifications that tenants and migrations need. A node's are changed
	// only while ownNotifications, which is what to go back to, is not nil.
	notifications    engine.Events
	ownNotifications *string
}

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
		residents: residents, gateway: gateway.Name, users: users, fencing: map[string]bool{}, ownNotifications: cluster.OwnNotifications,
	}
	fenced := commandRules(fencedCommands())
	for _, r := range residents {
		if r.State == store.Deleting {
			continue
		}
		for role, user := range p.usersOf(r, r.UserTag) {
			if made.fencing[user.Name] = r.Fencing; !r.Fencing {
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

// usersOf returns a resident's users that have a tag, or none if it is empty.
func (p *Provisioner) usersOf(r store.Resident, tag string) map[command.Role]snapshot.User {
	if tag == "" {
		return nil
	}
	db := p.Keyring.Database(r.Tenant, store.Database{UserTag: tag})
	return map[command.Role]snapshot.User{command.ReadWrite: db.ReadWrite, command.ReadOnly: db.ReadOnly, command.Housekeeping: db.Housekeeping}
}

// tenantRules give only the housekeeping user a database that has yet to be found empty. That
// keeps other registries off it. The same user has a record of which index each stands for.
func (p *Provisioner) tenantRules(r store.Resident, role command.Role, user snapshot.User) rules {
	scope := []string{"~*", "&" + r.Tenant.ChannelPrefix() + "*", databaseRule(r.Numbers(role == command.Housekeeping)...)}
	for _, e := range r.Extra {
		if role == command.Housekeeping && e.Stage != store.StageReserved {
			scope = append(scope, extraRecord(r.Tenant)+fmt.Sprintf(extraRecordFormat, e.Index, e.Number))
		}
	}
	return newRules(user, p.roleCommands[roleKey{role, r.Scripts}], scope...)
}

// extraRecord starts a rule that allows nothing new, since it names one of the tenant's own channels. The
// rest of it is an index and a number, from which recovery learns of a database that a restored registry lacks.
func extraRecord(tenant snapshot.TenantID) string { return "&" + tenant.ChannelPrefix() + "d:" }

const extraRecordFormat = "%d=%d"

// listenerRules allow the events of the resident's own databases. A gateway that has
// yet to hear that the tenant has left them is disconnected when the user goes.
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
