package session

import (
	"bytes"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

// Transaction is the commands between MULTI and EXEC. The gateway holds them, so an
// open transaction ties up no backend connection.
type Transaction struct {
	Commands []Queued
	Bytes    int
	// Spoiled says that a command was refused, so EXEC will run none.
	Spoiled bool
}

// Queued is a command of a transaction. It owns its bytes.
type Queued struct {
	Spec *command.Spec
	resp.Request
}

// Watch is the keys of WATCH, which are on a dedicated connection.
type Watch struct {
	Conn  *route.DedicatedConn
	Place route.Place
	Keys  [][]byte
	Bytes int // of Keys
	// Spoiled says that the connection is gone, so EXEC must act as if a key changed.
	Spoiled bool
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
	if s.Watch = nil; w != nil {
		s.Tenant.Blocked.Remove(len(w.Keys))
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
