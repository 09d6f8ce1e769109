package session

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
)

// After a failure to get databases, tenantd is not asked for them again until retryAfter has passed.
// A script may never come to use them, so it waits longer.
const retryAfter, scriptRetryAfter = time.Second, 30 * time.Second

// OpenDatabase returns nil once the tenant has a database that a command names. Otherwise valkeyRefuses says
// whether the client's own Valkey would have refused the number as well.
func (s *Session) OpenDatabase(index int64) (refused *refusal.Error, valkeyRefuses bool) {
	switch quota := s.Tenant.Config().Quota.DatabaseCount(); {
	// A server that has been adopted can have had more than any quota allows.
	case index < 0 || index >= int64(max(quota, snapshot.DefaultDatabases)) && quota < snapshot.MaxDatabases && !s.Router.Map().HasDatabase(int(index)):
		return refusal.New(refusal.Generic, "DB index is out of range"), true
	case index >= int64(quota):
		return refusal.New(refusal.Generic, "DB index is out of range of the tenant's quota databases, which is %d", quota), false
	}
	return s.openDatabases([]int{int(index)}, retryAfter), false
}

// OpenForScript gets the databases that a script may use, if it can. The run fails when it comes to one that is missing.
func (s *Session) OpenForScript(indexes []int) { _ = s.openDatabases(indexes, scriptRetryAfter) }

func (s *Session) openDatabases(indexes []int, retry time.Duration) (refused *refusal.Error) {
	if slices.ContainsFunc(indexes, func(index int) bool { return !s.Router.Map().HasDatabase(index) }) {
		s.Block(Free, func() { refused = s.Tenant.OpenDatabases(s.Conn.Context(), indexes, retry) })
	}
	return refused
}

// Select changes to a database that the tenant has.
func (s *Session) Select(index int) {
	if index != s.Database {
		s.Drain() // The new database has other connections, and an earlier MOVE may be on its way there.
		s.Database, s.Router.Database = index, index
	}
}

// CloseInWrongDatabase closes the connection after the replies so far. It is called when the client may believe that it
// is in another database than it is: several libraries ignore the error of a SELECT, and carry on.
func (s *Session) CloseInWrongDatabase() { s.Conn.Leave(connection.NoDatabase) }

// FlushTargets returns the databases that a FLUSHDB in one, or a FLUSHALL, empties.
func (s *Session) FlushTargets(spec *command.Spec, database int) []int {
	if spec.AllDatabases {
		return s.Router.Map().Databases()
	}
	return []int{database}
}
