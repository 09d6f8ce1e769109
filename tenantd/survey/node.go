// Package survey reads the roles, versions and settings of a deployment's nodes, and checks whether tenants
// can share them. It changes nothing. [Inspect] surveys a whole deployment when a cluster is registered, and
// package provision calls [Read] and [CheckSettings] from then on.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// Node is what one node says about itself.
type Node struct {
	Addr string
	// RunID differs for every start of the process.
	RunID string
	// Version is empty where the server is not Valkey.
	Version string
	// redisVersion is the server's version of Redis, or the one that Valkey claims to be compatible with.
	redisVersion string
	Kind         snapshot.Kind

	Primary bool
	// Upstream is the node that a replica follows, and Linked whether it does so now.
	Upstream string
	Linked   bool
	// Synced is true for a replica that has completed a sync. Offset is how much of the primary's stream of
	// writes it has.
	Synced bool
	Offset int64
	// ReplicationID is shared by a primary and its linked replicas.
	ReplicationID string
	Replicas      []string

	// UsedBytes, ResidentBytes and MaxBytes are its used_memory, used_memory_rss and maxmemory.
	UsedBytes, ResidentBytes, MaxBytes int64
	// Occupied lists the databases that hold keys.
	Occupied []int
	clients  int64
	config   map[string]string
	sentinel bool
}

// Read asks the node at addr about itself, through client.
func Read(ctx context.Context, client valkey.Client, addr string) (Node, error) {
	replies := client.DoMulti(ctx,
		client.B().Info().Section("server", "clients", "memory", "replication", "cluster", "keyspace").Build(),
		client.B().ConfigGet().Parameter(settingNames()...).Build())
	info, err := replies[0].ToString()
	if err != nil {
		// Before Redis 7.0, INFO takes one section. A server that fails this too has no version to check.
		server, _ := client.Do(ctx, client.B().Info().Section("server").Build()).ToString()
		return Node{}, cmp.Or(parseInfo(server).checkAge(), fmt.Errorf("INFO: %w", err))
	}
	node := parseInfo(info)
	if err := node.checkAge(); err != nil {
		return Node{}, err
	}
	node.Addr = addr
	if node.sentinel {
		return Node{}, addrsProblem("the server is a Sentinel; give sentinel.name, the name under which it monitors the primary")
	}
	if node.config, err = replies[1].AsStrMap(); err != nil {
		return Node{}, fmt.Errorf("CONFIG GET: %w", err)
	}
	return node, nil
}

// RunID returns the run id in a node's answer to INFO.
func RunID(info string) string { return parseInfo(info).RunID }

func parseInfo(info string) Node {
	node := Node{Kind: snapshot.KindStandalone}
	var upstreamHost string
	for name, value := range engine.InfoFields(info) {
		switch name {
		case "run_id":
			node.RunID = value
		case "valkey_version":
			node.Version = value
		case "redis_version":
			node.redisVersion = value
		case "server_mode", "redis_mode":
			node.sentinel = value == "sentinel"
		case "cluster_enabled":
			if value == "1" {
				node.Kind = snapshot.KindCluster
			}
		case "role":
			node.Primary = value == "master"
		case "master_host":
			upstreamHost = value
		case "master_port":
			node.Upstream = net.JoinHostPort(upstreamHost, value)
		case "master_link_status":
			node.Linked = value == "up"
			node.Synced = node.Linked
		case "master_link_down_since_seconds":
			node.Synced = value != "-1"
		case "slave_repl_offset":
			node.Offset = engine.InfoInt(value)
		case "used_memory":
			node.UsedBytes = engine.InfoInt(value)
		case "used_memory_rss":
			node.ResidentBytes = engine.InfoInt(value)
		case "maxmemory":
			node.MaxBytes = engine.InfoInt(value)
		case "connected_clients":
			node.clients = engine.InfoInt(value)
		case "master_replid":
			node.ReplicationID = value
		}
		if number, ok := engine.InfoIndex(name, "db"); ok {
			node.Occupied = append(node.Occupied, number)
		}
		// A tool that only reads the replication stream has the port 0.
		if _, ok := engine.InfoIndex(name, "slave"); ok && engine.InfoAttribute(value, "port") != "0" {
			node.Replicas = append(node.Replicas, engine.JoinEndpoint(engine.InfoAttribute(value, "ip")+":"+engine.InfoAttribute(value, "port")))
		}
	}
	slices.Sort(node.Replicas)
	return node
}

// MaxMemory returns the node's memory limit, or 0 if it has none.
func (n Node) MaxMemory() int64 { return n.number("maxmemory") }

// Notifications returns the node's notify-keyspace-events.
func (n Node) Notifications() string { return n.config[engine.NotificationsSetting] }

// Databases returns how many databases the node has.
func (n Node) Databases() int { return max(1, int(n.number(n.databasesSetting()))) }

func (n Node) databasesSetting() string {
	if n.Kind == snapshot.KindCluster {
		return "cluster-databases"
	}
	return "databases"
}

func (n Node) number(setting string) int64 {
	value, _ := strconv.ParseInt(n.config[setting], 10, 64) // 0 where the setting is missing
	return value
}

// Limits returns the least memory and the fewest databases among nodes.
// Replicas count, since any of them may be promoted.
func Limits(nodes []Node) (memory int64, databases int) {
	for _, n := range nodes {
		if limit := n.MaxMemory(); limit > 0 && (memory == 0 || limit < memory) {
			memory = limit
		}
		if databases == 0 || n.Databases() < databases {
			databases = n.Databases()
		}
	}
	return memory, databases
}
