// Package introspect answers the commands by which a client asks about its server or describes
// itself. The answers show the tenant as if it were a server of its own, and nothing of any other.
package introspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
)

// The server that HELLO and INFO name. Clients turn on RESP3 features only for
// "redis" from this version on, and Valkey 9.1 has the commands that they then use.
const (
	ServerName    = "redis"
	ServerVersion = "7.4.0"
)

// engineVersion is the Valkey release whose commands tenants get.
const engineVersion = "9.1.0"

// readingWait is how long INFO waits for a new reading of the tenant's memory.
const readingWait = 100 * time.Millisecond

// field is a line of INFO, or a parameter of CONFIG GET.
type field struct{ name, value string }

func number[N ~int | ~int64](name string, n N) field {
	return field{name, strconv.FormatInt(int64(n), 10)}
}

func size(name string, bytes int64) field {
	return field{name, strings.ReplaceAll(humanize.IBytes(uint64(bytes)), " ", "")}
}

// evictionPolicy returns Valkey's name for a tenant's.
func evictionPolicy(eviction snapshot.Eviction) string {
	switch eviction {
	case snapshot.EvictLRU:
		return "allkeys-lru"
	case snapshot.EvictNone:
		return "noeviction"
	default:
		return string(eviction)
	}
}

// TenantInfo answers INFO. It must be called off the loop.
func TenantInfo(s *session.Session, args [][]byte) []byte {
	asked := func(section string) bool {
		return len(args) == 1 || slices.ContainsFunc(args[1:], func(arg []byte) bool {
			return command.Is(arg, strings.ToLower(section)) || command.Is(arg, "all") || command.Is(arg, "everything") || command.Is(arg, "default")
		})
	}
	var text strings.Builder
	for _, section := range []string{"Server", "Clients", "Memory", "Persistence", "Replication", "Cluster", "Keyspace"} {
		if !asked(section) {
			continue
		}
		if text.Len() > 0 {
			text.WriteString("\r\n")
		}
		fmt.Fprintf(&text, "# %s\r\n", section)
		for _, f := range infoSection(s, section) {
			fmt.Fprintf(&text, "%s:%s\r\n", f.name, f.value)
		}
	}
	return s.Version.AppendVerbatim(nil, text.String())
}

func infoSection(s *session.Session, section string) []field {
	config := s.Tenant.Config()
	switch section {
	case "Server":
		return []field{
			{"redis_version", ServerVersion}, {"redis_mode", "standalone"}, {"server_name", "valkey"},
			{"valkey_version", engineVersion}, {"server_mode", "standalone"},
			number("uptime_in_seconds", time.Since(s.Started)/time.Second),
			{"leasehold_tenant", config.Name}, {"leasehold_mode", string(config.Mode)},
		}
	case "Clients":
		return []field{number("connected_clients", s.Tenant.Clients.Count()), number("maxclients", config.Quota.Connections)}
	case "Memory":
		s.Settle()
		used := s.Tenant.Memory.Reading(s.Conn.Context(), min(s.Policy.Timeout()/4, readingWait)).Bytes
		return []field{
			number("used_memory", used), size("used_memory_human", used),
			number("maxmemory", config.Quota.MemoryBytes), size("maxmemory_human", config.Quota.MemoryBytes),
			{"maxmemory_policy", evictionPolicy(config.Policy.Eviction)},
		}
	case "Persistence":
		return []field{{"loading", "0"}, {"async_loading", "0"}}
	case "Replication":
		return []field{{"role", "master"}, {"connected_slaves", "0"}}
	case "Cluster":
		return []field{{"cluster_enabled", "0"}}
	}
	// Clients send INFO to see whether they may go on, so a node that is down
	// costs them this line and no more.
	keys := s.Tenant.Memory.Latest().Keys // an estimate will do, where a count takes a scan
	if !keyspace.SizeScans(s.Router.Map()) {
		keys, _ = resp.Integer(s.Router.Across(keyspace.Stored))
	}
	if keys > 0 {
		return []field{{"db0", "keys=" + strconv.FormatInt(keys, 10)}}
	}
	return nil
}

// ConfigGet answers CONFIG GET.
func ConfigGet(s *session.Session, args [][]byte) []byte {
	config, limits := s.Tenant.Config(), s.Limits
	var found []string
	for _, f := range []field{
		{"cluster-enabled", "no"},
		{"databases", "1"},
		number("maxclients", config.Quota.Connections),
		number("maxmemory", config.Quota.MemoryBytes),
		{"maxmemory-policy", evictionPolicy(config.Policy.Eviction)},
		{"notify-keyspace-events", ""},
		number("proto-max-bulk-len", limits.Request.ArgumentBytes),
		{"timeout", "0"},
		// A tenant is a cache, whatever its nodes do for themselves.
		{"appendonly", "no"},
		{"save", ""},
	} {
		i := slices.IndexFunc(args[2:], func(pattern []byte) bool { return matches(pattern, f.name) })
		if i < 0 {
			continue
		}
		// A client that gives a whole name looks for it in the reply as it gave it.
		if command.Is(args[2+i], f.name) {
			f.name = string(args[2+i])
		}
		found = append(found, f.name, f.value)
	}
	return resp.AppendBulks(s.Version.AppendMap(nil, len(found)/2), found...)
}
