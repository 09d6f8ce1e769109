package session

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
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

func (s *session) tenantInfo(args [][]byte) []byte {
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
		for _, f := range s.infoSection(section) {
			fmt.Fprintf(&text, "%s:%s\r\n", f.name, f.value)
		}
	}
	return s.version.AppendVerbatim(nil, text.String())
}

func (s *session) infoSection(section string) []field {
	config := s.grant.Tenant.Config()
	switch section {
	case "Server":
		return []field{
			{"redis_version", serverVersion}, {"redis_mode", "standalone"}, {"server_name", "valkey"},
			{"valkey_version", engineVersion}, {"server_mode", "standalone"},
			number("uptime_in_seconds", time.Since(s.server.started)/time.Second),
			{"leasehold_tenant", config.Name}, {"leasehold_mode", string(config.Mode)},
		}
	case "Clients":
		return []field{number("connected_clients", s.grant.Tenant.Clients.Count()), number("maxclients", config.Quota.Connections)}
	case "Memory":
		s.settle()
		used := s.grant.Tenant.Memory.Reading(s.ctx, min(s.policy.Timeout()/4, readingWait)).Bytes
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
	keys := s.grant.Tenant.Memory.Latest().Keys // an estimate will do, where a count takes a scan
	if !keyspace.SizeScans(s.line.Map()) {
		keys, _ = resp.Integer(s.line.Across(keyspace.Stored))
	}
	if keys > 0 {
		return []field{{"db0", "keys=" + strconv.FormatInt(keys, 10)}}
	}
	return nil
}

func (s *session) configGet(args [][]byte) []byte {
	config, limits := s.grant.Tenant.Config(), s.server.Limits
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
	return resp.AppendBulks(s.version.AppendMap(nil, len(found)/2), found...)
}
