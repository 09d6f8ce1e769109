package session

import (
	"time"

	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// signInReplyBytes bounds the replies that wait for a client that has not
// signed in: enough for the errors of a pipeline behind a wrong secret.
const signInReplyBytes = 1 << 20

// The server that HELLO and INFO name. Clients turn on RESP3 features only for
// "redis" from this version on, and Valkey 9.1 has the commands that they then use.
const (
	serverName    = "redis"
	serverVersion = "7.4.0"
)

// awaitSignIn applies the limits for a client that has not signed in.
func (s *session) awaitSignIn() {
	limits := s.server.Limits
	s.reader.Limits = resp.Limits{
		ArgumentBytes: limits.SignInBytes, RequestBytes: limits.SignInBytes,
		Arguments: limits.SignInBytes / len("$0\r\n\r\n"), Unauthenticated: true,
	}
	if s.signInTimer == nil {
		s.outbox.configure(nil, nil, signInReplyBytes)
		s.signInTimer = time.AfterFunc(limits.SignInTimeout, func() { s.end(signInTimeout) })
	} else {
		s.outbox.configure(nil, s.holders.output, limits.ReplyBytes) // earlier replies may still be waiting
		s.signInTimer.Reset(limits.SignInTimeout)
	}
}

// signIn returns nil, or an error reply and changes nothing.
func (s *session) signIn(user, secret []byte) (failed []byte) {
	if !s.server.Directory.Ready() {
		return resp.Errorf("UNAVAILABLE this gateway has not yet heard from tenantd; try again shortly")
	}
	grant, ok := s.server.Directory.SignIn(string(user), string(secret))
	switch {
	case ok && s.executing && (grant.Tenant != s.grant.Tenant || grant.Credential.ReadOnly != s.grant.Credential.ReadOnly):
		return resp.Errorf("ERR a transaction cannot change to another tenant or kind of credential; sign in outside it")
	case !ok:
		return s.wrongSecret()
	case grant.Tenant.Config().Suspended:
		return resp.Errorf("NOPERM an admin has suspended this tenant; its keys are kept, and the console says why")
	case grant.Tenant != s.grant.Tenant:
		if failed := s.moveTo(grant); failed != nil {
			return failed
		}
	case !grant.Tenant.Clients.Join(s, grant.Credential.ID):
		return s.wrongSecret()
	}
	samePath := s.path != nil && grant.Credential.ReadOnly == s.grant.Credential.ReadOnly
	s.grant, s.policy = grant, &grant.Tenant.Config().Policy
	if !samePath {
		s.choosePath()
	}
	s.signInTimer.Stop()
	s.reader.Limits = s.server.Limits.Request
	s.outbox.configure(grant.Tenant, s.holders.output, s.server.Limits.ReplyBytes)
	s.describe(false)
	return nil
}

func (s *session) wrongSecret() []byte {
	s.server.Metrics.FailedSignIns.Inc()
	s.pause(s.server.penalties.failed(s.socket.peer(), time.Now()))
	return resp.Errorf("WRONGPASS invalid username-password pair or user is disabled.")
}

// holders account for the session's memory to its tenant. They are nil before the
// first sign-in. output outlasts a RESET, as the unread replies do.
type holders struct{ input, output, merging *budget.Holder }

// moveTo makes the session one of another tenant's connections, if it may have one more.
func (s *session) moveTo(grant tenant.Grant) (failed []byte) {
	t := grant.Tenant
	if !t.Shares.Join() {
		if t.Metrics.Refused(usage.ConnectionQuota); s.grant.Tenant == nil {
			s.leaving = overQuota
		}
		return resp.Errorf("ERR max number of clients reached")
	}
	if !t.Clients.Join(s, grant.Credential.ID) {
		t.Shares.Leave()
		return s.wrongSecret()
	}
	s.signOut()
	s.holders.output.Close()
	evict := func() {
		t.Metrics.Refused(usage.GatewayLimit)
		s.end(overBudget)
	}
	s.holders = holders{t.Account.Holder(evict), t.Account.Holder(evict), t.Account.Holder(evict)}
	return nil
}

// signOut drops everything that ties the session to its tenant.
func (s *session) signOut() {
	if s.grant.Tenant == nil {
		return
	}
	if s.subscriber != nil {
		s.subscriber.Close()
	}
	s.caching.mode = trackingOff
	s.leavePath()
	s.dropWatch()
	s.stopJoining()
	s.refund()
	s.grant.Tenant.Clients.Leave(s)
	s.grant.Tenant.Shares.Leave()
	s.holders.input.Close()
	s.holders.merging.Close()
	s.ownWrites = ownWrites{}
	s.grant, s.policy, s.multi, s.subscriber, s.caching = tenant.Grant{}, nil, nil, nil, caching{}
}

func (s *session) auth(args [][]byte) []byte {
	user := []byte("default")
	switch len(args) {
	case 2:
	case 3:
		user = args[1]
	default:
		return resp.SyntaxError()
	}
	if failed := s.signIn(user, args[len(args)-1]); failed != nil {
		return failed
	}
	return resp.OK()
}

func (s *session) hello(args [][]byte) []byte {
	version := s.version
	if len(args) > 1 {
		n, ok := resp.ParseInt(args[1])
		if !ok {
			return resp.Errorf("ERR Protocol version is not an integer or out of range")
		}
		if n != int64(resp.V2) && n != int64(resp.V3) {
			return resp.Errorf("NOPROTO unsupported protocol version")
		}
		version = resp.Version(n)
	}
	var credentials, name [][]byte
	for rest := args[min(2, len(args)):]; len(rest) > 0; {
		switch {
		case command.Is(rest[0], "auth") && len(rest) >= 3:
			credentials, rest = rest[1:3], rest[3:]
		case command.Is(rest[0], "setname") && len(rest) >= 2:
			if failed := checkLabel("Client names", rest[1]); failed != nil {
				return failed
			}
			name, rest = rest[:2], rest[2:]
		default:
			return resp.Errorf("ERR Syntax error in HELLO option '%s'", clip(rest[0]))
		}
	}
	switch {
	case version != s.version && s.executing:
		return resp.Errorf("ERR a transaction cannot change the protocol; send HELLO outside it")
	case credentials != nil:
		if failed := s.signIn(credentials[0], credentials[1]); failed != nil {
			return failed
		}
	case s.grant.Tenant == nil:
		return resp.Errorf("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
			"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	if name != nil {
		s.rename(name[1])
	}
	s.speak(version)
	return s.greeting()
}

func (s *session) speak(version resp.Version) {
	if version == s.version {
		return
	}
	s.version = version
	s.caching = caching{reads: s.caching.reads} // it was off in RESP2, or cannot go on in it
	s.choosePath()
	if s.subscriber != nil {
		s.subscriber.SetVersion(version)
	}
}

func (s *session) greeting() []byte {
	out := s.version.AppendMap(nil, 7)
	out = resp.AppendBulks(out, "server", serverName, "version", serverVersion, "proto")
	out = resp.AppendInt(out, s.version)
	out = resp.AppendInt(resp.AppendBulk(out, "id"), s.info.ID)
	out = resp.AppendBulks(out, "mode", "standalone", "role", "master", "modules")
	return resp.AppendArray(out, 0)
}

// reset returns the connection to how it began, which is not signed in.
func (s *session) reset(r *request, _ [][]byte) {
	if s.grant.Tenant != nil {
		s.signOut()
		s.awaitSignIn()
	}
	r.silent = r.silent && s.replies != repliesOff // a SKIP before it still holds
	s.version, s.replies = resp.V2, repliesOn
	s.rename(nil)
	r.answer(resp.Status("RESET"))
}
