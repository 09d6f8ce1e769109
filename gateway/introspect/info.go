// Package introspect answers the commands by which a client asks about its server or describes
// itself. The answers show the tenant as if it were a server of its own, and nothing of any other.
package introspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/tenant"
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

// size writes bytes as Valkey does.
func size(name string, bytes int64) field {
	value, unit := float64(bytes), 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	if unit == 0 {
		return field{name, strconv.FormatInt(bytes, 10) + "B"}
	}
	return field{name, fmt.Sprintf("%.2f%c", value, "BKMGTPE"[unit])}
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

// section is a part of INFO. An optional one must be asked for.
type section struct {
	name     string
	fields   func(*description) []field
	optional bool
}

// description is one INFO's view of its tenant.
type description struct {
	*session.Session
	config *snapshot.Tenant
	// counts is nil until stats has been called.
	counts map[string]int64
	gauges tenant.Gauges
}

func (d *description) stats() (map[string]int64, tenant.Gauges) {
	if d.counts == nil {
		d.PublishCounts()
		d.counts, d.gauges = d.Tenant.Stats.Read()
	}
	return d.counts, d.gauges
}

// TenantInfo answers INFO. It must be called off the loop.
func TenantInfo(s *session.Session, args [][]byte) []byte {
	asked := func(names ...string) bool {
		return slices.ContainsFunc(args[1:], func(arg []byte) bool {
			return slices.ContainsFunc(names, func(name string) bool { return command.Is(arg, name) })
		})
	}
	var text strings.Builder
	d := &description{Session: s, config: s.Tenant.Config()}
	for _, part := range []section{
		{name: "Server", fields: (*description).server}, {name: "Clients", fields: (*description).clients}, {name: "Memory", fields: (*description).memory},
		{name: "Persistence", fields: (*description).persistence}, {name: "Stats", fields: (*description).totals}, {name: "Replication", fields: (*description).replication},
		{name: "Commandstats", fields: (*description).commands, optional: true}, {name: "Errorstats", fields: (*description).errors},
		{name: "Cluster", fields: (*description).cluster}, {name: "Keyspace", fields: (*description).keyspace},
	} {
		if !asked(strings.ToLower(part.name), "all", "everything") && (part.optional || len(args) > 1 && !asked("default")) {
			continue
		}
		if text.Len() > 0 {
			text.WriteString("\r\n")
		}
		fmt.Fprintf(&text, "# %s\r\n", part.name)
		for _, f := range part.fields(d) {
			fmt.Fprintf(&text, "%s:%s\r\n", f.name, f.value)
		}
	}
	return s.Version.AppendVerbatim(nil, text.String())
}
