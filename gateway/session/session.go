package session

import (
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/mirror"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// Limits bound what one connection can make the gateway hold.
type Limits struct {
	// Request applies after sign-in. Its RequestBytes also bounds a transaction.
	Request resp.Limits
	// SignInBytes bounds a request before sign-in, and SignInTimeout the wait for it.
	SignInBytes   int
	SignInTimeout time.Duration
	// ReplyBytes bounds the replies that wait for the client.
	ReplyBytes int
}

// Options are what sessions have in common.
type Options struct {
	Directory *tenant.Directory
	Limits    Limits
	Metrics   *metrics.Gateway
}

// Common is shared by all of a gateway's sessions. It is safe for concurrent use.
type Common struct {
	Options
	penalties *penalties
	lastID    atomic.Int64
}

// NewCommon returns what sessions share.
func NewCommon(options Options) *Common {
	c := &Common{Options: options, penalties: newPenalties()}
	// A random start keeps IDs apart across gateways, and below 2^53.
	c.lastID.Store(rand.Int64N(1 << 52))
	return c
}

// Session is one client.
type Session struct {
	// Fixed.
	*Common
	Conn *connection.Conn
	Task *loop.Task

	// Tenant, Policy and Router are nil before sign-in. Policy is as of the present command.
	Tenant     *tenant.Tenant
	Credential snapshot.Credential
	Policy     *snapshot.Policy
	Router     *route.Router
	pools      *tenant.ClientPools
	mirroring  *mirror.Writer // nil unless the tenant has a mirror
	holders    holders
	// signInTimer is nil after sign-in.
	signInTimer *time.Timer

	// The state that earlier commands have left.
	Version resp.Version
	// Database is the index of the selected database.
	Database   int
	Replies    ReplyMode
	Executing  bool         // inside EXEC
	Publishing bool         // Only PUBLISH commands can be under way.
	Multi      *Transaction // nil outside MULTI
	Watch      *Watch       // nil unless WATCH was sent
	Subscriber *pubsub.Subscriber
	Caching    Caching
	ownWrites  ownWrites
	// lowerBarrier is nil unless the session has raised its tenant's subscribe barrier.
	lowerBarrier func()

	// Request is the command that is being started, and nil between commands. last is the latest command that was in
	// the table.
	Request *Request
	last    *command.Spec
	Batch   Batch
	// starting is what the present Request's Starting points to, and keyRoom holds its Keys unless there are many.
	starting Starting
	keyRoom  [24][]byte
	// unpublished is what has yet to be added to the tenant's metrics.
	unpublished commandCounts

	// These may be used only on the loop. block is nil unless it has a request under way, and room for another.
	tally tally
	block *requestBlock

	infoMu sync.Mutex
	// Only the session's task writes these. sender is replaced and never changed, since requests keep it.
	info   tenant.ClientInfo
	sender *usage.Sender
}

// ReplyMode is the setting of CLIENT REPLY.
type ReplyMode uint8

// The modes of replying.
const (
	RepliesOn ReplyMode = iota
	RepliesOff
	RepliesSkipNext
)

// New returns the session of a connection, which has yet to sign in.
func (c *Common) New(conn *connection.Conn) *Session {
	s := &Session{Common: c, Conn: conn, Task: conn.Task, Version: resp.V2, tally: tally{task: conn.Task}}
	s.info = tenant.ClientInfo{ID: c.lastID.Add(1), Addr: addrText(conn.Remote), LocalAddr: addrText(conn.Local), Connected: time.Now()}
	s.sender = &usage.Sender{Address: s.info.Addr}
	s.awaitSignIn(signInReplyBytes)
	return s
}

func addrText(addr netip.AddrPort) string {
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()).String()
}

// Dismiss closes the connection for the tenant. Any goroutine may call it.
func (s *Session) Dismiss(why tenant.Dismissal) { s.Conn.End(connection.Reason(why)) }

// Push sends the client a push. Any goroutine may call it.
func (s *Session) Push(push []byte) { s.Conn.Push(push) }

// Held returns the memory that the client's earlier commands still take.
func (s *Session) Held() int {
	held := s.Subscriber.Held()
	if s.Multi != nil && !s.Multi.Spoiled {
		held += s.Multi.Bytes
	}
	if s.Watch != nil {
		held += s.Watch.Bytes
	}
	return held
}

// InTransaction reports whether the client is between WATCH or MULTI, and EXEC.
func (s *Session) InTransaction() bool { return s.Multi != nil || s.Watch != nil }

// MayWrite reports whether a command runs a script that can write.
func (s *Session) MayWrite(spec *command.Spec) bool {
	return spec.Evaluates && !spec.Reads && !s.Credential.ReadOnly
}

// Close frees what the session holds, once its connection has ended.
func (s *Session) Close() {
	s.signOut()
	s.holders.output.Close()
	s.stopSignInTimer()
}
