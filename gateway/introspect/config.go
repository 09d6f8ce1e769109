package introspect

import (
	"bytes"
	"math"
	"slices"

	"example.com/leasehold/gateway/glob"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/slowlog"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/engine"
)

// ConfigGet answers CONFIG GET.
func ConfigGet(s *session.Session, args [][]byte) []byte {
	config, limits := s.Tenant.Config(), s.Limits
	var found []string
	for _, f := range []field{
		{"cluster-enabled", map[bool]string{false: "no", true: "yes"}[config.Policy.ClusterAPI]},
		number("databases", config.Quota.DatabaseCount()),
		number("maxclients", config.Quota.Connections),
		number("maxmemory", config.Quota.MemoryBytes),
		{"maxmemory-policy", evictionPolicy(config.Policy.Eviction)},
		{engine.NotificationsSetting, config.Policy.NotifyKeyspaceEvents},
		number("slowlog-log-slower-than", slowlog.Threshold.Microseconds()),
		number("slowlog-max-len", ledger.SlowLogLength),
		{"latency-monitor-threshold", "0"},
		{"latency-tracking", "no"},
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

// matches reports whether a name in lower case fits a pattern in any case.
func matches(pattern []byte, name string) bool {
	fits, _ := glob.Match(bytes.ToLower(resp.Clip(pattern)), []byte(name), math.MaxInt)
	return fits
}

// ConfigSet answers CONFIG SET. It must be called off the loop.
func ConfigSet(s *session.Session, args [][]byte) []byte {
	const failure = "ERR CONFIG SET failed (possibly related to argument '" + engine.NotificationsSetting + "') - "
	if len(args)%2 != 0 {
		return resp.SyntaxError()
	}
	for pair := range slices.Chunk(args[2:], 2) {
		if !command.Is(pair[0], engine.NotificationsSetting) {
			return resp.Errorf("NOPERM CONFIG SET changes only %s for a tenant, and not '%s'; its other settings are in the console and the REST API",
				engine.NotificationsSetting, resp.Clip(pair[0]))
		}
	}
	events := engine.Events(args[3])
	switch {
	case len(args) > 4:
		return resp.Errorf(failure + "duplicate parameter")
	case len(events) > resp.ClipBytes || !engine.KnownEvents.Has(events):
		return resp.Errorf(failure+"Invalid event class character. Use '%s'.", engine.KnownEvents)
	}
	s.Drain()
	if refused := s.Tenant.SetNotifications(s.Conn.Context(), events); refused != nil {
		return s.Refuse(refused)
	}
	return resp.OK()
}
