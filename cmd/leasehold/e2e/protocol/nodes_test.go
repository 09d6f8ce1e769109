package protocol

import (
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
)

// site is where a hash tag's keys are, behind the gateways.
type site struct {
	cluster        *devstack.Cluster
	node           *devstack.Node
	database, slot int
}

var databaseLine = regexp.MustCompile(`(?m)^db(\d+):`)

// locate finds a hash tag by writing a key and looking for it on the nodes.
func (a *app) locate(tag string) site {
	a.Helper()
	c, probe := a.connect(0), "{"+tag+"}"+rand.Text()
	defer func() {
		c.Want(":1", "DEL", probe)
		a.check(c.Close())
	}()
	c.Want("+OK", "SET", probe, "")
	for _, name := range a.tenant.Clusters {
		s := site{cluster: a.stack.Cluster(name), slot: keyhash.Slot([]byte(tag))}
		if s.node = s.cluster.Primaries()[0]; a.tenant.Mode == sharded {
			var err error
			s.node, err = s.cluster.Owner(a.Context(), s.slot)
			a.check(err)
		}
		for _, match := range databaseLine.FindAllStringSubmatch(a.ask(s.node, "INFO", "keyspace"), -1) {
			s.database, _ = strconv.Atoi(match[1])
			found, err := s.node.DoIn(a.Context(), s.database, "EXISTS", probe).AsBool()
			if a.check(err); found {
				return s
			}
		}
	}
	a.Fatalf("no node has the key %s", probe)
	return site{}
}

// tagWhere returns a hash tag whose site fits.
func (a *app) tagWhere(fits func(site) bool) string {
	a.Helper()
	for i := range 200 {
		if tag := "tag" + strconv.Itoa(i); fits(a.locate(tag)) {
			return tag
		}
	}
	a.Fatal("no hash tag fits")
	return ""
}

func (a *app) tagOn(cluster string) string {
	a.Helper()
	return a.tagWhere(func(s site) bool { return s.cluster.Name == cluster })
}

// ask runs a command as a node's admin, and returns its text.
func (a *app) ask(node *devstack.Node, words ...string) string {
	a.Helper()
	text, err := node.Do(a.Context(), words...).ToString()
	a.check(err)
	return text
}

// awaitBlocked waits until so many of the tenant's connections block on a node.
func (a *app) awaitBlocked(s site, want int) {
	a.Helper()
	a.awaitCount("blocked connections", want, func() int {
		return strings.Count(a.ask(s.node, "CLIENT", "LIST", "DB", strconv.Itoa(s.database)), " flags=b")
	})
}

// cut closes the gateways' connections to the tenant's database on a node.
func (a *app) cut(s site) {
	a.Helper()
	a.discard()
	users := regexp.MustCompile(` user=(lh-\S+)`).FindAllStringSubmatch(a.ask(s.node, "CLIENT", "LIST", "DB", strconv.Itoa(s.database)), -1)
	if len(users) == 0 {
		a.Fatalf("the tenant has no connection to %s", s.node.Name())
	}
	// A second kill for one user could meet a connection that a gateway has made since the first.
	killed := make(map[string]bool)
	for _, user := range users {
		if name := user[1]; !killed[name] {
			killed[name] = true
			a.check(s.node.Do(a.Context(), "CLIENT", "KILL", "USER", name).Error())
		}
	}
}

// stall has a node hold back every write, and whatever follows one on its
// connection, until resume or the end of the test.
func (a *app) stall(node *devstack.Node) (resume func()) {
	a.Helper()
	a.ask(node, "CLIENT", "PAUSE", "60000", "WRITE")
	resume = func() { a.check(node.Do(context.Background(), "CLIENT", "UNPAUSE").Error()) }
	a.Cleanup(resume)
	return resume
}

// elsewhere returns another of the cluster's primaries.
func (s site) elsewhere() *devstack.Node {
	primaries := s.cluster.Primaries()
	return primaries[(slices.Index(primaries, s.node)+1)%len(primaries)]
}

// move is one of the two ways in which a cluster moves slots.
type move func(*devstack.Cluster, context.Context, engine.SlotRange, *devstack.Node, *devstack.Node) error

func moves() map[string]move {
	return map[string]move{"key by key": (*devstack.Cluster).MoveSlots, "at once": (*devstack.Cluster).MigrateSlots}
}

// move takes a site's slot to another node without telling the gateways, and
// returns the new site.
func (a *app) move(s site, how move) site {
	a.Helper()
	to := s.elsewhere()
	a.check(how(s.cluster, a.Context(), engine.SlotRange{First: s.slot, Last: s.slot}, s.node, to))
	a.Cleanup(a.refreshTopology)
	s.node = to
	return s
}

// beginMove leaves a site's slot half way to another node, until finish.
func (a *app) beginMove(s site) (m *devstack.SlotMove, finish func()) {
	a.Helper()
	m, err := s.cluster.BeginMove(a.Context(), s.slot, s.node, s.elsewhere())
	a.check(err)
	finished := false
	finish = func() {
		if !finished {
			finished = true
			a.check(m.Finish(context.Background()))
			a.check(s.cluster.AwaitAgreement(context.Background()))
		}
	}
	a.Cleanup(a.refreshTopology)
	a.Cleanup(finish)
	return m, finish
}

// refreshTopology has the gateways read the slot maps, as DBSIZE does. A gateway
// that found out later would empty the caches of another test's clients.
func (a *app) refreshTopology() {
	for i := range a.gateways {
		a.connect(i).Want(":...", "DBSIZE")
	}
}
