package introspect

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/tenant"
)

// These are the sections of INFO. They leave out each field that cannot be known for one tenant of a node.

func (d *description) server() []field {
	counts, _ := d.stats()
	_, port := address(d.Session)
	mode, uptime := ServerMode(d.Session), max(0, time.Now().Unix()-counts[ledger.StatsSince])
	return []field{
		{"redis_version", ServerVersion}, {"redis_mode", mode}, {"server_name", "valkey"}, {"valkey_version", engineVersion}, {"server_mode", mode},
		number("arch_bits", strconv.IntSize), {"run_id", identity(d.Session, "run")}, number("tcp_port", port), number("server_time_usec", time.Now().UnixMicro()),
		number("uptime_in_seconds", uptime), number("uptime_in_days", uptime/(24*60*60)),
		{"leasehold_tenant", d.config.Name}, {"leasehold_mode", string(d.config.Mode)},
	}
}

func (d *description) clients() []field {
	_, now := d.stats()
	return []field{
		number("connected_clients", now.Connected), number("maxclients", d.config.Quota.Connections), number("blocked_clients", now.Blocked),
		number("tracking_clients", now.Tracking), number("pubsub_clients", now.PubSub), number("watching_clients", now.Watching),
	}
}

// memory gives one figure for all three of Valkey's, since a tenant does not pay for its nodes' overhead or fragmentation.
func (d *description) memory() []field {
	d.Drain()
	reading := d.Tenant.Memory.RecentMeasurement(d.Conn.Context(), min(d.Policy.Timeout()/4, readingWait))
	used, quota := reading.Bytes, d.config.Quota.MemoryBytes
	return []field{
		number("used_memory", used), size("used_memory_human", used), number("used_memory_rss", used), size("used_memory_rss_human", used),
		number("used_memory_dataset", used), number("maxmemory", quota), size("maxmemory_human", quota),
		{"maxmemory_policy", evictionPolicy(d.config.Policy.Eviction)}, {"mem_fragmentation_ratio", "1.00"},
		number("borrowed_memory", reading.Borrowed), size("borrowed_memory_human", reading.Borrowed), number("burst_memory", d.config.Quota.MemoryCeiling()),
		number("fullest_node_memory", reading.FullestBytes), number("fullest_node_maxmemory", reading.FullestCap),
	}
}

func (d *description) persistence() []field {
	return []field{{"loading", "0"}, {"async_loading", "0"}, {"rdb_bgsave_in_progress", "0"}, {"aof_enabled", "0"}, {"aof_rewrite_in_progress", "0"}}
}

func (d *description) totals() (fields []field) {
	counts, now := d.stats()
	for name := range strings.FieldsSeq(`total_connections_received total_commands_processed total_net_input_bytes total_net_output_bytes
		rejected_connections evicted_keys keyspace_hits keyspace_misses total_error_replies`) {
		fields = append(fields, number(name, counts[name]))
	}
	return append(fields, number("instantaneous_ops_per_sec", int64(math.Round(now.Commands))),
		field{"instantaneous_input_kbps", fmt.Sprintf("%.2f", now.ReceivedBytes/1024)}, field{"instantaneous_output_kbps", fmt.Sprintf("%.2f", now.SentBytes/1024)})
}

// replication counts the replicas that every key has, which is what a client can WAIT for.
func (d *description) replication() []field {
	fewest, _ := d.Router.Map().ReplicaCounts()
	return []field{{"role", "master"}, number("connected_slaves", fewest)}
}

func (d *description) commands() (fields []field) {
	counts, _ := d.stats()
	names := make(map[string]bool)
	for count := range counts {
		if name, _, _ := strings.Cut(count, " "); strings.HasPrefix(name, tenant.CommandStat) {
			names[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		calls, micros := counts[name+" calls"], counts[name+" usec"]
		fields = append(fields, field{name, fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
			calls, micros, float64(micros)/float64(max(calls, 1)), counts[name+" rejected_calls"], counts[name+" failed_calls"])})
	}
	return fields
}

func (d *description) errors() (fields []field) {
	counts, _ := d.stats()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if strings.HasPrefix(name, tenant.ErrorStat) {
			fields = append(fields, field{name, "count=" + strconv.FormatInt(counts[name], 10)})
		}
	}
	return fields
}

func (d *description) cluster() []field {
	if d.Policy.ClusterAPI {
		return []field{{"cluster_enabled", "1"}}
	}
	return []field{{"cluster_enabled", "0"}}
}

// keyspace has no lines while a node is down. Clients send INFO as a health check, so it must not fail or wait for that
// node.
func (d *description) keyspace() (fields []field) {
	var counts map[int]keyspace.Count
	d.Drain()
	admission.InSteps(d.Session, nodetime.Work{Name: "info", Work: cost.Work{Most: cost.Unbounded}}, func(own *route.Router) (failed []byte) {
		router := d.Tenant.AsGateway()
		router.Task, router.Pace, router.Late = d.Task, own.Pace, own.Late
		counts, failed = keyspace.CountKeys(router)
		return failed
	})
	// If the count includes a migration's copies, the memory meter's estimate of the tenant's own keys is used instead.
	share, stored := 1.0, 0.0
	for _, count := range counts {
		stored += count.Keys
	}
	if keyspace.HasStrays(d.Router.Map()) {
		share = min(1, float64(d.Tenant.Memory.Latest().Keys)/stored)
	}
	for _, index := range slices.Sorted(maps.Keys(counts)) {
		c := counts[index]
		fields = append(fields, field{"db" + strconv.Itoa(index), fmt.Sprintf("keys=%.0f,expires=%.0f,avg_ttl=%.0f,keys_with_volatile_items=%.0f",
			share*c.Keys, share*c.Expiring, c.LifeMS/max(c.Expiring, 1), share*c.WithExpiringFields)})
	}
	return fields
}
