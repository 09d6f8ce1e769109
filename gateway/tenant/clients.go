package tenant

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/internal/snapshot"
)

const (
	// Each gateway writes its list of the tenant's connections to the ledger, for CLIENT LIST on other gateways. A new
	// connection, a new name, or the start or end of subscribing is written after announceDelay, which gathers such
	// changes into one write. Otherwise the list is written every announceEvery, or every idleAnnounceEvery while no
	// client sends anything. It expires after three such waits, so a dead gateway's clients are listed for about as
	// long as Valkey takes to notice a vanished client.
	announceDelay     = 500 * time.Millisecond
	announceEvery     = 10 * time.Second
	idleAnnounceEvery = 100 * time.Second
	// closeWait is how long closing waits for its last write to the ledger, which may be unreachable.
	closeWait = 100 * time.Millisecond
)

// ClientInfo is what CLIENT LIST shows of a connection. Gateways exchange it
// through the ledger.
type ClientInfo struct {
	ID        int64     `json:"id"`
	Addr      string    `json:"addr"`
	LocalAddr string    `json:"laddr"`
	Name      string    `json:"name,omitempty"`
	LibName   string    `json:"lib_name,omitempty"`
	LibVer    string    `json:"lib_ver,omitempty"`
	Database  int       `json:"db,omitempty"`
	Protocol  int       `json:"resp"`
	Connected time.Time `json:"connected"`
	Active    time.Time `json:"active"`
	Command   string    `json:"cmd"`
	Blocked   bool      `json:"blocked,omitempty"`
	Tracking  bool      `json:"tracking,omitempty"`
	// Queued is the length of the open transaction, or -1 without one.
	Queued        int `json:"multi"`
	Watched       int `json:"watch,omitempty"`
	Channels      int `json:"sub,omitempty"`
	Patterns      int `json:"psub,omitempty"`
	ShardChannels int `json:"ssub,omitempty"`
}

// Type returns the connection's type, as CLIENT LIST TYPE names it.
func (i *ClientInfo) Type() string {
	if i.Channels+i.Patterns+i.ShardChannels > 0 {
		return "pubsub"
	}
	return "normal"
}

// Client is a connection that is signed in. Its methods must not block.
type Client interface {
	Info() ClientInfo
	Dismiss(why Dismissal)
	// Push is as for a connection.
	Push(push []byte)
}

// Clients is a tenant's connections. It is safe for concurrent use.
type Clients struct {
	gateway string
	ledger  *ledger.Ledger
	gauge   *atomic.Int64
	// announcing is held for each write to the ledger, which keeps them in order.
	announcing sync.Mutex
	// active says that a client has sent something since the last write.
	active atomic.Bool

	mu      sync.Mutex
	members map[Client]string // to the ID of its credential
	credentials
	closed  bool
	timer   *time.Timer
	changed bool // the timer is set for announceDelay
	listed  bool // the ledger may hold a list from this gateway
}

func newClients(gateway string, tenantLedger *ledger.Ledger, gauge *atomic.Int64, config *snapshot.Tenant) *Clients {
	c := &Clients{gateway: gateway, ledger: tenantLedger, gauge: gauge, members: make(map[Client]string)}
	c.timer = time.AfterFunc(time.Hour, c.announce)
	c.timer.Stop()
	c.used, c.expiry = make(map[string]int), time.AfterFunc(time.Hour, c.expire)
	c.follow(config)
	return c
}

// Join adds a client, or changes its credential. It fails where a newer snapshot
// has withdrawn the credential since the client presented it.
func (c *Clients) Join(client Client, credential string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.admits(credential) {
		return false
	}
	if last, known := c.members[client]; known {
		c.used[last]--
	} else {
		c.gauge.Add(1)
	}
	c.used[credential]++
	c.members[client] = credential
	c.changedLocked()
	return true
}

// Leave removes a client that has joined.
func (c *Clients) Leave(client Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used[c.members[client]]--
	delete(c.members, client)
	c.gauge.Add(-1)
	c.changedLocked()
}

// Changed says that other gateways should soon see a client's new Info.
func (c *Clients) Changed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changedLocked()
}

// NoteActivity says that a client's Info has changed in a way that other gateways need not see soon.
func (c *Clients) NoteActivity() {
	if c.active.Load() || c.active.Swap(true) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.changed && !c.closed {
		c.timer.Reset(announceEvery)
	}
}

// List returns the connections on every gateway in order of ID, or an error reply.
func (c *Clients) List() (infos []ClientInfo, failed []byte) {
	descriptions, failed := c.ledger.OtherClients(c.gateway)
	if failed != nil {
		return nil, failed
	}
	infos = c.local()
	for _, description := range descriptions {
		var theirs []ClientInfo
		if json.Unmarshal(description, &theirs) == nil { // else it is in a later release's form
			infos = append(infos, theirs...)
		}
	}
	slices.SortFunc(infos, func(a, b ClientInfo) int { return cmp.Compare(a.ID, b.ID) })
	return infos, nil
}

// Find returns the connection on this gateway that has an ID, or nil.
func (c *Clients) Find(id int64) Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	for client := range c.members {
		if client.Info().ID == id {
			return client
		}
	}
	return nil
}

// Has reports whether a connection is still signed in.
func (c *Clients) Has(client Client) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, has := c.members[client]
	return has
}

// Count returns the number of connections on this gateway.
func (c *Clients) Count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.members)
}

func (c *Clients) local() []ClientInfo {
	c.mu.Lock()
	defer c.mu.Unlock()
	infos := make([]ClientInfo, 0, len(c.members))
	for client := range c.members {
		infos = append(infos, client.Info())
	}
	return infos
}

func (c *Clients) changedLocked() {
	if !c.changed && !c.closed {
		c.changed = true
		c.timer.Reset(announceDelay)
	}
}

// announce writes this gateway's connections to the ledger. After a failure the
// next write repairs the list, or it lapses.
func (c *Clients) announce() {
	c.announcing.Lock()
	defer c.announcing.Unlock()
	c.mu.Lock()
	next := idleAnnounceEvery
	if c.active.Swap(false) && !c.changed {
		next = announceEvery
	}
	c.changed, c.listed = false, true
	present := len(c.members) > 0 && !c.closed
	if present {
		c.timer.Reset(next)
	}
	c.mu.Unlock()

	if !present {
		failed := c.ledger.DropClients(c.gateway)
		c.mu.Lock()
		c.listed = failed != nil
		c.mu.Unlock()
	} else if description, err := json.Marshal(c.local()); err == nil && c.ledger.PutClients(c.gateway, description, 3*next) != nil {
		c.NoteActivity()
	}
}

// close dismisses every client, admits no more, and takes them off the list that
// other gateways show.
func (c *Clients) close() {
	c.mu.Lock()
	c.closed, c.admitted = true, nil
	c.timer.Stop()
	c.enforceLocked(Removed)
	listed := c.listed
	c.mu.Unlock()
	if !listed {
		return
	}

	dropped := make(chan struct{})
	go func() { // ends at the latest when the tenant closes its pools, which is next
		defer close(dropped)
		c.announce()
	}()
	select {
	case <-dropped:
	case <-time.After(closeWait):
	}
}
