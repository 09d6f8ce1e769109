package session

import (
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/usage"
)

// Info returns the connection as of its last batch of commands. Any goroutine may call it.
func (s *Session) Info() tenant.ClientInfo {
	s.infoMu.Lock()
	defer s.infoMu.Unlock()
	return s.info
}

// UpdateInfo brings Info up to date.
func (s *Session) UpdateInfo(blocked bool) {
	i := &s.info
	was := i.Type()
	s.infoMu.Lock()
	i.Protocol, i.Database, i.Active, i.Command = int(s.Version), s.Database, s.Now(), s.last.Name
	i.Blocked, i.Tracking, i.Queued, i.Watched = blocked, s.Caching.Mode != TrackingOff, -1, 0
	i.Channels, i.Patterns = s.Subscriber.Count(pubsub.Channels), s.Subscriber.Count(pubsub.Patterns)
	i.ShardChannels = s.Subscriber.Count(pubsub.ShardChannels)
	if s.Multi != nil {
		i.Queued = len(s.Multi.Commands)
	}
	if s.Watch != nil {
		i.Watched = s.Watch.Count()
	}
	s.infoMu.Unlock()
	s.Tenant.Stats.Changed()
	if i.Type() != was {
		s.Tenant.Clients.Changed()
	} else {
		s.Tenant.Clients.NoteActivity()
	}
}

// ID returns the client's ID, as CLIENT ID gives it.
func (s *Session) ID() int64 { return s.info.ID }

// Relabel changes the texts in Info.
func (s *Session) Relabel(change func(*tenant.ClientInfo)) {
	s.infoMu.Lock()
	change(&s.info)
	s.infoMu.Unlock()
	if s.Tenant != nil {
		s.Tenant.Clients.Changed()
	}
}

// Rename sets the connection's name.
func (s *Session) Rename(name []byte) {
	s.Relabel(func(i *tenant.ClientInfo) { i.Name = string(name) })
	s.updateSender()
}

// updateSender must follow a change of the connection's name or credential.
func (s *Session) updateSender() {
	s.infoMu.Lock()
	defer s.infoMu.Unlock()
	s.sender = &usage.Sender{Address: s.info.Addr, Name: s.info.Name, Credential: s.Credential.ID}
}

// lastSender returns the client's address, name and credential. Any goroutine may call it.
func (s *Session) lastSender() *usage.Sender {
	s.infoMu.Lock()
	defer s.infoMu.Unlock()
	return s.sender
}
