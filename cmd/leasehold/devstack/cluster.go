package devstack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// ClusterOptions describe a Valkey deployment. The zero value is three
// primaries in cluster mode, fit for tenants to share.
type ClusterOptions struct {
	// Name defaults to one that is new in the Host.
	Name string
	// Kind defaults to snapshot.KindCluster.
	Kind snapshot.Kind
	// Primaries defaults to 3. A standalone cluster has one.
	Primaries int
	// Replicas is the number for each primary.
	Replicas int
	// Sentinel has three Sentinels monitor a standalone cluster, on free ports.
	Sentinel bool
	// Redis has the nodes run Redis 7.0, which tenants cannot share.
	Redis bool
	// MaxMemory is in bytes for each node, and defaults to DefaultMaxMemory.
	MaxMemory int64
	// Settings are added to those of a shared node, or replace them. An empty
	// "aclfile" gives nodes that have no ACL file.
	Settings Settings
	// TLS, unless nil, makes the nodes speak only TLS.
	TLS *Certificates
	// Hostnames has the nodes and Sentinels announce localhost, and be reached by that name.
	Hostnames bool

	// firstPorts, unless zero, are the first node's ports, and the other
	// nodes' follow on from them.
	firstPorts nodePorts
	// username defaults to "admin", and password to a new one.
	username, password string
}

func (o ClusterOptions) standalone() bool { return o.Kind == snapshot.KindStandalone }

const localhost = "localhost"

func (o ClusterOptions) hostname() string {
	if o.Hostnames {
		return localhost
	}
	return loopback
}

func (o ClusterOptions) primaries() int {
	if o.standalone() {
		return cmp.Or(o.Primaries, 1)
	}
	return cmp.Or(o.Primaries, 3)
}

// Cluster is a running Valkey deployment of either kind.
type Cluster struct {
	Name  string
	Kind  snapshot.Kind
	Admin snapshot.User
	// Sentinels are empty without ClusterOptions.Sentinel. They monitor the
	// primary as Name, and SentinelAdmin is their admin.
	Sentinels     []*Node
	SentinelAdmin snapshot.User

	host    *Host
	options ClusterOptions
	server  string

	mu sync.Mutex
	// shards holds each first primary, followed by its replicas.
	shards [][]*Node
}

// StartCluster starts a deployment and waits until every node serves, agrees
// on the slots, and is in sync with its primary.
func (h *Host) StartCluster(ctx context.Context, options ClusterOptions) (*Cluster, error) {
	c := &Cluster{
		Name: options.Name, Kind: cmp.Or(options.Kind, snapshot.KindCluster),
		Admin:         snapshot.User{Name: cmp.Or(options.username, "admin"), Password: cmp.Or(options.password, rand.Text())},
		SentinelAdmin: snapshot.User{Name: "sentinel-admin", Password: cmp.Or(options.password, rand.Text())},
		host:          h, options: options,
	}
	if c.Name == "" {
		c.Name = h.nextName(string(c.Kind))
	}
	if err := c.start(ctx); err != nil {
		return nil, fmt.Errorf("start cluster %s: %w", c.Name, err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	primaries := c.options.primaries()
	if primaries < 1 || c.options.Replicas < 0 || c.options.standalone() && primaries > 1 {
		return fmt.Errorf("kind %s cannot have %d primaries with %d replicas each", c.Kind, primaries, c.options.Replicas)
	}
	if c.options.Sentinel && !c.options.standalone() {
		return errors.New("only a standalone cluster can have Sentinels")
	}
	tool, program := tools.Valkey(), "valkey-server"
	if c.options.Redis {
		tool, program = tools.Redis(), "redis-server"
	}
	folder, err := tool.Find(ctx)
	if err != nil {
		return err
	}
	c.server = filepath.Join(folder, program)
	group, groupCtx := errgroup.WithContext(ctx)
	c.shards = make([][]*Node, primaries)
	for s := range c.shards {
		c.shards[s] = make([]*Node, 1+c.options.Replicas)
		for r := range c.shards[s] {
			group.Go(func() (err error) {
				c.shards[s][r], err = c.startNode(groupCtx, r*primaries+s)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if c.options.standalone() {
		return c.formStandalone(ctx)
	}
	return c.formCluster(ctx)
}

func (c *Cluster) startNode(ctx context.Context, index int) (*Node, error) {
	ports := nodePorts{c.options.firstPorts.client + index, c.options.firstPorts.bus + index}
	if c.options.firstPorts == (nodePorts{}) {
		first, err := c.host.ReservePorts(2)
		if err != nil {
			return nil, err
		}
		ports = nodePorts{first, first + 1}
	}
	node, err := c.host.startNode(ctx, nodeConfig{
		name: fmt.Sprintf("%s.%d", c.Name, index+1), server: c.server, hostname: c.options.hostname(), ports: ports,
		settings: c.nodeSettings(ports), users: initialUsers(c.Admin), admin: c.Access(),
	})
	if err != nil || c.Kind != snapshot.KindCluster {
		return node, err
	}
	if node.ID, err = node.Do(ctx, "CLUSTER", "MYID").ToString(); err != nil {
		return nil, fmt.Errorf("CLUSTER MYID on %s: %w", node.Name(), err)
	}
	return node, nil
}

// Access returns how to sign in to the nodes as the admin.
func (c *Cluster) Access() engine.Access {
	access := engine.Access{User: c.Admin}
	if c.options.Hostnames {
		access.Hostnames = []string{localhost}
	}
	if c.options.TLS != nil {
		access.TLS = c.options.TLS.ClientConfig
	}
	return access
}

// Primaries returns the nodes that were started as primaries.
func (c *Cluster) Primaries() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	var primaries []*Node
	for _, shard := range c.shards {
		primaries = append(primaries, shard[0])
	}
	return primaries
}

// Replicas returns the nodes that were started as replicas of primary.
func (c *Cluster) Replicas(primary *Node) []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, shard := range c.shards {
		if shard[0] == primary {
			return slices.Clone(shard[1:])
		}
	}
	return nil
}

// Nodes returns the primaries, then the replicas.
func (c *Cluster) Nodes() []*Node {
	nodes := c.Primaries()
	for _, primary := range c.Primaries() {
		nodes = append(nodes, c.Replicas(primary)...)
	}
	return nodes
}

// Addrs returns the address of each of Nodes.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, node := range c.Nodes() {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// AddPrimary joins a new node, with no slots and no replicas, to the cluster.
func (c *Cluster) AddPrimary(ctx context.Context) (*Node, error) {
	if c.Kind != snapshot.KindCluster {
		return nil, errors.New("a standalone cluster has only one primary")
	}
	others := c.Nodes()
	node, err := c.startNode(ctx, len(others))
	if err != nil {
		return nil, err
	}
	if err := meet(ctx, node, running(others)); err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.shards = append(c.shards, []*Node{node})
	c.mu.Unlock()
	return node, c.AwaitAgreement(ctx)
}
