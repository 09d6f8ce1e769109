package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/loss"
	"example.com/leasehold/tenantd/survey"
)

// Cluster is how to reach a tenant's databases on one cluster.
type Cluster struct {
	Name                  string
	ClusterMode, External bool
	// Addrs lists the known nodes. A standalone cluster's primary comes first.
	Addrs []string
	// Databases maps each of the tenant's database indexes to the engine's number on this cluster.
	Databases map[int]int
	// AllDatabases is true if the tenant has adopted every database of an external cluster, also those that
	// are not in Databases yet.
	AllDatabases bool
	Admin        engine.Access
	// Mover is the user that reads and writes keys.
	Mover snapshot.User
	// Users names the tenant's users of the present epoch, which a switch fences.
	Users []string
}

func (c Cluster) moverAccess(database int) engine.Access {
	return c.Admin.As(c.Mover, database)
}

// members returns the cluster's nodes. A standalone primary owns every slot.
func (c Cluster) members(ctx context.Context) (nodes []engine.Node, err error) {
	if !c.ClusterMode {
		for _, addr := range c.Addrs {
			nodes = append(nodes, engine.Node{Addr: addr})
		}
		nodes[0].Primary, nodes[0].Slots = true, []engine.SlotRange{{First: 0, Last: keyhash.Slots - 1}}
		return nodes, nil
	}
	for _, addr := range c.Addrs {
		if err = survey.Visit(ctx, c.Admin, addr, func(ctx context.Context, client valkey.Client) (err error) {
			nodes, err = c.Admin.ClusterNodes(ctx, client, addr)
			return err
		}); err != nil {
			continue
		}
		if survey.Coverage(nodes) == keyhash.Slots {
			return nodes, nil
		}
		err = errors.New("not every slot has an owner")
	}
	return nil, fmt.Errorf("cluster %s: %w", c.Name, err)
}

// checkTopology fails if a node no longer has the expected role and slots, or is moving slots away.
func (c Cluster) checkTopology(ctx context.Context, admin conn, expected engine.Node) error {
	var actual engine.Node
	if c.ClusterMode {
		listing, err := admin.text(ctx, "CLUSTER", "NODES")
		if err != nil {
			return err
		}
		nodes, err := engine.ParseNodes(listing, admin.addr)
		self := slices.IndexFunc(nodes, func(n engine.Node) bool { return n.Self })
		if self < 0 {
			return cmp.Or(err, fmt.Errorf("node %s does not list itself", admin.addr))
		}
		actual = nodes[self]
	} else {
		role, err := admin.array(ctx, "ROLE")
		if err != nil {
			return err
		}
		actual.Primary, actual.Slots = len(role) > 0 && text(role[0]) == "master", expected.Slots
	}
	switch {
	case actual.Primary != expected.Primary:
		return fmt.Errorf("cluster %s has failed over at node %s", c.Name, admin.addr)
	case len(actual.Leaving) > 0 || !slices.Equal(actual.Slots, expected.Slots):
		return fmt.Errorf("slots of cluster %s have moved, or are moving, at node %s", c.Name, admin.addr)
	}
	return nil
}

// cluster holds the connections to a Cluster's primaries.
type cluster struct {
	Cluster
	primaries []*primary
	owners    [keyhash.Slots]*primary
	// commands has the names of the commands that the nodes know. An external cluster may run an older
	// engine.
	commands map[string]bool
}

// dbConn is a connection to one of the tenant's databases on a primary, as the mover user. database is the
// index.
type dbConn struct {
	conn
	*primary
	database int
}

// primary holds the connections to a node that owns slots.
type primary struct {
	cluster *cluster
	member  engine.Node
	// databases has a connection for each of the tenant's database indexes.
	databases map[int]*dbConn
	admin     conn
	// adminID is the CLIENT ID of admin. The client reconnects silently, and only a new ID reveals that.
	adminID int64
	// clockOffset is how far the node's clock is ahead of tenantd's, give or take clockError.
	clockOffset, clockError time.Duration
	// lastReading is the latest reading that showed no loss of keys. readingMu is held while a reading is
	// taken, so that an older one never replaces a newer.
	lastReading atomic.Pointer[loss.Primary]
	readingMu   sync.Mutex
	allowance   memoryAllowance
}

func connect(ctx context.Context, config Cluster) (_ *cluster, err error) {
	members, err := config.members(ctx)
	if err != nil {
		return nil, err
	}
	c := &cluster{Cluster: config}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	for _, member := range members {
		if len(member.Slots) > 0 {
			c.primaries = append(c.primaries, &primary{cluster: c, member: member, databases: map[int]*dbConn{}})
		}
		for _, slots := range member.Slots {
			for slot := slots.First; slot <= slots.Last; slot++ {
				c.owners[slot] = c.primaries[len(c.primaries)-1]
			}
		}
	}
	if err := inParallel(c.primaries, func(p *primary) error { return p.dialAdmin(ctx) }); err != nil {
		return nil, err
	}
	listCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c.commands, err = engine.Commands(listCtx, c.primaries[0].admin.client)
	if err != nil {
		return nil, err
	}
	return c, inParallel(c.primaries, func(p *primary) (err error) {
		for index, number := range config.Databases {
			access := config.moverAccess(number)
			access.NoTouch = c.commands["client|no-touch"]
			p.databases[index] = &dbConn{primary: p, database: index}
			p.databases[index].conn, err = dial(ctx, access, p.member.Addr)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// dialAdmin connects as the admin, measures the node's clock offset, and takes the first reading of its keys.
func (p *primary) dialAdmin(ctx context.Context) (err error) {
	const readings = 5
	if p.admin, err = dial(ctx, p.cluster.Admin, p.member.Addr); err != nil {
		return err
	}
	if p.adminID, err = p.admin.integer(ctx, "CLIENT", "ID"); err != nil {
		return err
	}
	for i := range readings {
		began := time.Now()
		clock, err := p.admin.array(ctx, "TIME")
		if err != nil || len(clock) != 2 {
			return cmp.Or(err, fmt.Errorf("node %s does not tell the time", p.member.Addr))
		}
		if half := time.Since(began) / 2; i == 0 || half < p.clockError {
			p.clockOffset, p.clockError = time.Unix(integer(clock[0]), 1000*integer(clock[1])).Sub(began.Add(half)), half
		}
	}
	return cmp.Or(p.checkNoLoss(ctx), p.cluster.checkTopology(ctx, p.admin, p.member))
}

// clockShift returns the milliseconds to add to a time on the node from, to get the same moment on the node
// to. It returns 0 if the difference is within the error of measurement, so that expiry times stay exact.
func clockShift(from, to *dbConn) int64 {
	if d := to.clockOffset - from.clockOffset; d.Abs() > from.clockError+to.clockError+10*time.Millisecond {
		return d.Milliseconds()
	}
	return 0
}

func (c *cluster) close() {
	for _, p := range c.primaries {
		for _, n := range p.databases {
			n.close()
		}
		p.admin.close()
	}
}

// scan passes each page of the tenant's keys to visit, one database after another. size gives the COUNT of
// each SCAN.
func (p *primary) scan(ctx context.Context, size func() int, visit func(in *dbConn, keys []keyID) error) error {
	for _, database := range p.databases {
		if err := database.scanDatabase(ctx, size, visit); err != nil {
			return err
		}
	}
	return nil
}

func (db *dbConn) scanDatabase(ctx context.Context, size func() int, visit func(in *dbConn, keys []keyID) error) error {
	for cursor := "0"; ; {
		page, err := db.array(ctx, "SCAN", cursor, "COUNT", decimal(size()))
		if err != nil || len(page) != 2 {
			return cmp.Or(err, fmt.Errorf("node %s gave no page for SCAN", db.addr))
		}
		var keys []keyID
		for _, name := range texts(page[1]) {
			keys = append(keys, keyID{db.database, name})
		}
		if err := visit(db, keys); err != nil {
			return err
		}
		cursor = text(page[0])
		if cursor == "0" {
			return nil
		}
	}
}
