package tenant

import (
	"maps"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
)

// Dismissal is why a tenant ends a client's connection.
type Dismissal string

func (d Dismissal) Error() string { return string(d) }

// The reasons for a dismissal.
const (
	Revoked   Dismissal = "credential_revoked"
	Suspended Dismissal = "tenant_suspended"
	Removed   Dismissal = "tenant_removed"
)

// credentials is the credentials that a tenant's clients may sign in with, and how many clients use each. Clients.mu
// guards it.
type credentials struct {
	admitted []snapshot.Credential
	// expiry fires when the next of the admitted credentials expires.
	expiry *time.Timer
	// used counts the clients of each credential. One that has none stays until it is reported.
	used map[string]int
}

func (a *credentials) admits(id string) bool {
	return slices.ContainsFunc(a.admitted, func(c snapshot.Credential) bool { return c.ID == id && !c.ExpiredBy(time.Now()) })
}

// follow admits the credentials of a tenant's entry, and no others.
func (c *Clients) follow(config *snapshot.Tenant) {
	admitted, why := config.Credentials, Revoked
	if config.Suspended {
		admitted, why = nil, Suspended
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.admitted, admitted) {
		c.admitted = admitted
		c.enforceLocked(why)
	}
}

func (c *Clients) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enforceLocked(Revoked)
}

// enforceLocked dismisses the clients whose credentials are not admitted now.
func (c *Clients) enforceLocked(why Dismissal) {
	now := time.Now() // It is read first, so a credential that gets no timer below has expired for admits too.
	for client, credential := range c.members {
		if !c.admits(credential) {
			client.Dismiss(why)
		}
	}
	c.expiry.Stop()
	var next time.Time
	for _, credential := range c.admitted {
		if at := credential.ExpiresAt; at.After(now) && (next.IsZero() || at.Before(next)) {
			next = at
			c.expiry.Reset(at.Sub(now))
		}
	}
}

// takeUsed returns the credentials that have had a client since the last call, and
// whether any of them has none now.
func (c *Clients) takeUsed() (ids []string, ended bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids = slices.Collect(maps.Keys(c.used))
	maps.DeleteFunc(c.used, func(_ string, clients int) bool { return clients == 0 })
	return ids, len(c.used) < len(ids)
}
