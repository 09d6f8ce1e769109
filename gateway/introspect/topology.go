package introspect

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/keyhash"
)

// Clients in cluster mode and those of Sentinel ask where the server is. For both, the tenant is one primary
// at its pool's address. Every gateway gives the same answer, so it holds behind a load balancer.

// usualPrimaryName is the one that Sentinel's example configuration has, and so that many applications do.
const usualPrimaryName = "mymaster"

// address returns the pool's, or else the one that the client has reached.
func address(s *session.Session) (host string, port int) {
	host, digits, _ := net.SplitHostPort(cmp.Or(s.Directory.Address(), s.Info().LocalAddr)) // Both are well formed.
	port, _ = strconv.Atoi(digits)
	return host, port
}

// identity returns 40 hex digits that stand for something of the tenant's, and never change.
func identity(s *session.Session, what string) string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "%s of tenant %d", what, s.Tenant.Config().ID)))
}

// ServerMode returns what HELLO and INFO say that the server is.
func ServerMode(s *session.Session) string {
	if s.Policy.ClusterAPI {
		return "cluster"
	}
	return "standalone"
}

// NotACluster is the error for a command of cluster mode. Clients look for these very words to choose standalone mode.
func NotACluster() *refusal.Error {
	return refusal.New(refusal.Generic, "This instance has cluster support disabled")
}

// Cluster answers ASKING, and those of CLUSTER's subcommands that are offered.
func Cluster(s *session.Session, args [][]byte) []byte {
	if !s.Policy.ClusterAPI {
		return NotACluster().Reply()
	}
	const last = keyhash.Slots - 1
	spec, _ := command.Commands().Find(args)
	host, port := address(s)
	v, id := s.Version, identity(s, "node")
	switch strings.TrimPrefix(spec.Name, "cluster|") {
	case "slots":
		out := resp.AppendInt(resp.AppendInt(resp.AppendArray(resp.AppendArray(nil, 1), 3), 0), last)
		out = resp.AppendInt(resp.AppendBulk(resp.AppendArray(out, 4), host), port)
		return v.AppendMap(resp.AppendBulk(out, id), 0)
	case "shards":
		out := resp.AppendBulk(v.AppendMap(resp.AppendArray(nil, 1), 3), "slots")
		out = resp.AppendBulk(resp.AppendInt(resp.AppendInt(resp.AppendArray(out, 2), 0), last), "nodes")
		out = resp.AppendInt(resp.AppendBulks(v.AppendMap(resp.AppendArray(out, 1), 7), "id", id, "port"), port)
		out = resp.AppendInt(resp.AppendBulks(out, "ip", host, "endpoint", host, "role", "master", "replication-offset"), 0)
		return resp.AppendBulks(out, "health", "online", "id", identity(s, "shard"))
	case "nodes":
		return v.AppendVerbatim(nil, fmt.Sprintf("%s %s:%d@0 myself,master - 0 0 1 connected 0-%d\n", id, host, port, last))
	case "info":
		return v.AppendVerbatim(nil, fmt.Sprintf("cluster_state:ok\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%[1]d\r\ncluster_slots_pfail:0\r\n"+
			"cluster_slots_fail:0\r\ncluster_known_nodes:1\r\ncluster_size:1\r\ncluster_current_epoch:1\r\ncluster_my_epoch:1\r\n", keyhash.Slots))
	case "myid":
		return resp.AppendBulk(nil, id)
	case "myshardid":
		return resp.AppendBulk(nil, identity(s, "shard"))
	case "keyslot":
		return resp.AppendInt(nil, keyhash.Slot(keyhash.Tag(args[2])))
	case "help":
		return Help(s, args)
	}
	return resp.OK()
}

// PrimaryAddress answers SENTINEL GET-MASTER-ADDR-BY-NAME, whatever the name.
func PrimaryAddress(s *session.Session, _ [][]byte) []byte {
	host, port := address(s)
	return resp.AppendCommand(nil, host, strconv.Itoa(port))
}

// Primary answers SENTINEL MASTER, whatever the name.
func Primary(s *session.Session, args [][]byte) []byte {
	return describePrimary(s, string(resp.Clip(args[2])))
}

// Primaries answers SENTINEL MASTERS. A client that looks for its own name there finds the tenant's, and the usual one.
func Primaries(s *session.Session, _ [][]byte) []byte {
	var all [][]byte
	for _, name := range slices.Compact([]string{s.Tenant.Config().Name, usualPrimaryName}) {
		all = append(all, describePrimary(s, name))
	}
	return resp.Array(all)
}

func describePrimary(s *session.Session, name string) []byte {
	host, port := address(s)
	fields := []string{
		"name", name, "ip", host, "port", strconv.Itoa(port), "runid", identity(s, "run"), "flags", "master", "role-reported", "master",
		"config-epoch", "0", "num-slaves", "0", "num-other-sentinels", "0", "quorum", "1",
	}
	return resp.AppendBulks(s.Version.AppendMap(nil, len(fields)/2), fields...)
}

// NoOthers answers SENTINEL REPLICAS and SENTINELS. The policy read_from has replicas serve reads, and the pool has its gateways.
func NoOthers(*session.Session, [][]byte) []byte { return resp.AppendArray(nil, 0) }
