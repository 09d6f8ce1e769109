package session

import (
	"cmp"
	"time"

	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// signInReplyBytes bounds the replies that wait for a client that has not
// signed in: enough for the errors of a pipeline behind a wrong secret.
const signInReplyBytes = 1 << 20

// awaitSignIn applies the limits for a client that has not signed in.
func (s *Session) awaitSignIn(replyBytes int) {
	size := s.Limits.SignInBytes
	s.setLimits(resp.Limits{ArgumentBytes: size, RequestBytes: size, Arguments: size / len("$0\r\n\r\n"), Unauthenticated: true}, replyBytes)
	s.signInTimer = time.AfterFunc(s.Limits.SignInTimeout, func() { s.Conn.End(connection.SignInTimeout) })
}

func (s *Session) stopSignInTimer() {
	if s.signInTimer != nil {
		s.signInTimer.Stop()
		s.signInTimer = nil
	}
}

// setLimits sets the connection's limits, and counts the replies that follow for the session's present tenant.
func (s *Session) setLimits(request resp.Limits, replyBytes int) {
	s.Task.On(func() {
		s.tally.publish(0, 0)
		s.tally.tenant = s.Tenant
		s.Conn.SetLimits(connection.Limits{Request: request, ReplyBytes: replyBytes, Input: s.holders.input, Output: s.holders.output})
	})
}

// SignIn returns nil, or an error reply and changes nothing. It must be called off the loop.
// name is what the client is about to call itself, or empty.
func (s *Session) SignIn(user, secret []byte, name string) (failed []byte) {
	if !s.Directory.Ready() {
		return resp.Errorf("UNAVAILABLE this gateway has not yet heard from tenantd; try again shortly")
	}
	grant, ok := s.Directory.SignIn(string(user), string(secret))
	selected := s.Database
	switch {
	case ok && s.Executing && (grant.Tenant != s.Tenant || grant.Credential.ReadOnly != s.Credential.ReadOnly):
		return resp.Errorf("ERR a transaction cannot change to another tenant or kind of credential; sign in outside it")
	case !ok:
		return s.wrongSecret()
	case grant.Tenant.Config().Suspended:
		return s.refuseSignIn(grant, name, refusal.New(refusal.NoPerm, "an admin has suspended this tenant; its keys are kept, and the console says why"))
	case grant.Tenant != s.Tenant:
		if failed := s.moveTo(grant, name); failed != nil {
			return failed
		}
	case !grant.Tenant.Clients.Join(s, grant.Credential.ID):
		return s.wrongSecret()
	}
	samePools := s.pools != nil && grant.Credential.ReadOnly == s.Credential.ReadOnly
	s.Tenant, s.Credential, s.Policy = grant.Tenant, grant.Credential, &grant.Tenant.Config().Policy
	s.updateSender()
	if !samePools {
		s.choosePools()
	}
	s.stopSignInTimer()
	s.setLimits(s.Limits.Request, s.Limits.ReplyBytes)
	defer s.UpdateInfo(false)
	if selected != s.Database { // Valkey keeps the database for another user, and so this does for another tenant.
		if refused, _ := s.OpenDatabase(int64(selected)); refused != nil {
			s.CloseInWrongDatabase()
			return s.Refuse(refused)
		}
		s.Select(selected)
	}
	return nil
}

// refuseSignIn counts a sign-in that is refused although its secret is right, and returns the error reply.
func (s *Session) refuseSignIn(grant tenant.Grant, name string, refused *refusal.Error) []byte {
	grant.Tenant.Failed(s.Request.Spec, refused, &usage.Sender{Address: s.info.Addr, Name: cmp.Or(name, s.info.Name), Credential: grant.Credential.ID})
	return refused.Reply()
}

func (s *Session) wrongSecret() []byte {
	s.Metrics.FailedSignIns.Inc()
	s.Sleep(Free, s.penalties.failed(s.Conn.Remote.Addr(), time.Now()))
	return resp.Errorf("WRONGPASS invalid username-password pair or user is disabled.")
}

// holders account for the session's memory to its tenant. They are nil before the
// first sign-in. output outlasts a RESET, as the unread replies do.
type holders struct{ input, output, merging *budget.Holder }

// moveTo makes the session one of another tenant's connections, if it may have one more.
func (s *Session) moveTo(grant tenant.Grant, name string) (failed []byte) {
	t := grant.Tenant
	if !t.TakeConnection(s.Conn.Context()) {
		if s.Tenant == nil {
			s.Conn.Leave(connection.OverQuota)
		}
		return s.refuseSignIn(grant, name, refusal.By(usage.ConnectionQuota, refusal.Generic, "max number of clients reached"))
	}
	if !t.Clients.Join(s, grant.Credential.ID) {
		t.Shares.Leave()
		return s.wrongSecret()
	}
	s.signOut()
	s.holders.output.Close()
	evict := func() {
		t.Failed(nil, refusal.By(usage.GatewayLimit, refusal.Generic, "the connection was closed, since the tenant's clients held too much of a gateway's memory"), s.lastSender())
		s.Conn.End(connection.OverBudget)
	}
	s.holders = holders{t.Account.Holder(evict), t.Account.Holder(evict), t.Account.Holder(evict)}
	s.Task.On(func() { s.Task.Join(t.Group) })
	t.Metrics.SignIns.Add(1)
	return nil
}

// signOut drops everything that ties the session to its tenant.
func (s *Session) signOut() {
	if s.Tenant == nil {
		return
	}
	if s.Subscriber != nil {
		s.Block(Free, s.Subscriber.Close)
	}
	s.StopTracking()
	s.leavePools()
	s.DropWatch()
	s.LowerSubscribeBarrier()
	s.Refund()
	s.Tenant.Clients.Leave(s)
	s.Tenant.Stats.Changed()
	s.Tenant.Shares.Leave()
	s.holders.input.Close()
	s.holders.merging.Close()
	s.ownWrites, s.Database = ownWrites{}, 0
	s.Tenant, s.Credential, s.Policy, s.Multi, s.Subscriber, s.Caching = nil, snapshot.Credential{}, nil, nil, nil, Caching{}
}

// SignOut returns the session to how it began.
func (s *Session) SignOut() {
	if s.Tenant != nil {
		s.signOut()
		s.awaitSignIn(s.Limits.ReplyBytes) // Earlier replies may still be waiting.
	}
	s.Version, s.Replies = resp.V2, RepliesOn
	s.Rename(nil)
}
