package session

import (
	"bytes"
	"slices"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

// Transaction is the commands between MULTI and EXEC. The gateway holds them, so an
// open transaction ties up no backend connection.
type Transaction struct {
	Commands []Queued
	Bytes    int
	// Growth is the bytes of those that add data.
	Growth int64
	// Spoiled says that a command was refused, so EXEC will run none.
	Spoiled bool
	// Database is the one that the next command will run in. Selects says that the client has asked for another than it began in.
	Database int
	Selects  bool
	// Place is where the keys so far are, on a sharded tenant. Placed is false until there is a key.
	Place  route.Place
	Placed bool
	// Refused is nil unless the gateway has spoiled it for a reason that Valkey would not have had.
	Refused *refusal.Error
}

// Queued is a command of a transaction. It owns its bytes.
type Queued struct {
	Spec     *command.Spec
	Database int
	resp.Request
}

// Watch is the keys of WATCH, which are on a dedicated connection.
type Watch struct {
	Conn  *route.DedicatedConn
	Place route.Place
	// Database is the database of Conn. Keys has the watched keys by database, each once, and First is the first of
	// them.
	Database int
	Keys     map[int][][]byte
	First    []byte
	Bytes    int // of Keys
	known    map[watchedKey]struct{}
	// Spoiled says that the connection is gone, so EXEC must act as if a key changed.
	Spoiled bool
}

type watchedKey struct {
	database int
	name     string
}

// Count returns the number of keys.
func (w *Watch) Count() int { return len(w.known) }

// Missing returns those of some keys that are not yet watched in a database, each once.
func (w *Watch) Missing(database int, keys [][]byte) [][]byte {
	return slices.DeleteFunc(keyspace.Distinct(keys), func(key []byte) bool {
		_, has := w.known[watchedKey{database, string(key)}]
		return has
	})
}

// Add records keys that were Missing. They are kept.
func (w *Watch) Add(database int, keys [][]byte) {
	if w.known == nil {
		w.known, w.Keys, w.First = make(map[watchedKey]struct{}), make(map[int][][]byte), keys[0]
	}
	w.Keys[database] = append(w.Keys[database], keys...)
	for _, key := range keys {
		w.known[watchedKey{database, string(key)}] = struct{}{}
	}
}

// Spoil closes the connection. w may be nil.
func (w *Watch) Spoil() {
	if w != nil {
		w.Spoiled = true
		w.Conn.Abandon()
	}
}

// DropWatch forgets the watched keys. It returns the watch, which may be nil.
func (s *Session) DropWatch() *Watch {
	w := s.Watch
	s.Watch = nil
	if w != nil {
		s.Tenant.Blocked.Remove(w.Count())
	}
	return w
}

// EndWatch gives back the connection once it is known to watch nothing.
func (s *Session) EndWatch() {
	w := s.DropWatch()
	if w == nil || w.Spoiled {
		return
	}
	call := route.Call{Wire: resp.AppendCommand(nil, "UNWATCH"), To: s.Router.Map().Target(w.Place), Via: w.Conn}
	if bytes.Equal(s.Router.Do(call)[0], resp.OK()) {
		w.Conn.Return()
	} else {
		w.Conn.Abandon()
	}
}
