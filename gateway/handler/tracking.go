package handler

import (
	"slices"
	"strings"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/engine"
)

// A client in BCAST mode has at most maxPrefixes, each of up to maxPrefixBytes.
const maxPrefixes, maxPrefixBytes = 256, 1 << 10

// trackingOptions are those of CLIENT TRACKING.
type trackingOptions struct {
	broadcast, optIn, optOut, noLoop bool
	redirect                         int64
	prefixes                         []string
}

func parseTracking(s *session.Session, args [][]byte) (o trackingOptions, failed []byte) {
	for rest := args; len(rest) > 0 && failed == nil; rest = rest[1:] {
		switch option := rest[0]; {
		case command.Is(option, "redirect") && len(rest) > 1:
			rest = rest[1:]
			id, ok := resp.ParseInt(rest[0])
			if o.redirect != 0 {
				return o, resp.Errorf("ERR A client can only redirect to a single other client")
			} else if !ok {
				return o, resp.NotAnInteger()
			}
			o.redirect, failed = id, s.CheckRedirect(id)
		case command.Is(option, "prefix") && len(rest) > 1:
			rest = rest[1:]
			if len(rest[0]) > maxPrefixBytes || len(o.prefixes)+len(s.Caching.Prefixes) >= maxPrefixes {
				return o, resp.Errorf("ERR a client can have at most %d prefixes, of up to %d bytes each", maxPrefixes, maxPrefixBytes)
			}
			o.prefixes = append(o.prefixes, string(rest[0]))
		case command.Is(option, "bcast"):
			o.broadcast = true
		case command.Is(option, "optin"):
			o.optIn = true
		case command.Is(option, "optout"):
			o.optOut = true
		case command.Is(option, "noloop"):
			o.noLoop = true
		default:
			return o, resp.SyntaxError()
		}
	}
	return o, failed
}

func clientTracking(s *session.Session, args [][]byte) []byte {
	o, failed := parseTracking(s, args[3:])
	was, mode := s.Caching.Mode, session.TrackingAll
	switch {
	case failed != nil:
		return failed
	case command.Is(args[2], "off"):
		s.StopTracking()
		return resp.OK()
	case !command.Is(args[2], "on"):
		return resp.SyntaxError()
	case !o.broadcast && o.prefixes != nil:
		return resp.Errorf("ERR PREFIX option requires BCAST mode to be enabled")
	case was != session.TrackingOff && o.broadcast != (was == session.TrackingBroadcast):
		return resp.Errorf("ERR You can't switch BCAST mode on/off before disabling tracking for this client, and then re-enabling it with a different mode.")
	case o.broadcast && (o.optIn || o.optOut):
		return resp.Errorf("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case o.optIn && o.optOut:
		return resp.Errorf("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case o.optIn && was == session.TrackingOptOut, o.optOut && was == session.TrackingOptIn:
		return resp.Errorf("ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then re-enabling it with a different mode.")
	case o.broadcast:
		return startBroadcast(s, o)
	case o.optIn:
		mode = session.TrackingOptIn
	case o.optOut:
		mode = session.TrackingOptOut
	}
	s.Track(mode, o.noLoop, o.redirect, nil)
	return resp.OK()
}

func startBroadcast(s *session.Session, o trackingOptions) []byte {
	const overlaps = "ERR Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap."
	hearsAll := func() bool {
		return engine.Events(s.Tenant.Config().Policy.NotifyKeyspaceEvents).Has(engine.AllChanges)
	}
	refused := resp.Errorf("NOPERM BCAST goes by the tenant's keyspace events, so an admin must first add A to its policy notify_keyspace_events; or track the keys that you read")
	if !hearsAll() {
		return refused
	}
	for i, prefix := range o.prefixes {
		overlap := func(other string) bool { return strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) }
		if at := slices.IndexFunc(s.Caching.Prefixes, overlap); at >= 0 {
			return resp.Errorf(overlaps, prefix, "an existing", s.Caching.Prefixes[at])
		}
		if at := slices.IndexFunc(o.prefixes[i+1:], overlap); at >= 0 {
			return resp.Errorf(overlaps, prefix, "another provided", o.prefixes[i+1+at])
		}
	}
	prefixes := slices.Sorted(slices.Values(slices.Concat(s.Caching.Prefixes, o.prefixes)))
	if o.prefixes == nil { // The empty prefix covers any that it had.
		prefixes = []string{""}
	}
	s.Track(session.TrackingBroadcast, o.noLoop, o.redirect, prefixes)
	if !hearsAll() { // The policy has changed meanwhile.
		s.StopTracking()
		return refused
	}
	return resp.OK()
}

func clientCaching(s *session.Session, args [][]byte) []byte {
	yes, no := command.Is(args[2], "yes"), command.Is(args[2], "no")
	switch {
	case s.Caching.Mode == session.TrackingOff:
		return resp.Errorf("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case yes && s.Caching.Mode != session.TrackingOptIn:
		return resp.Errorf("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case no && s.Caching.Mode != session.TrackingOptOut:
		return resp.Errorf("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	case !yes && !no:
		return resp.SyntaxError()
	}
	s.Caching.Asked = true
	return resp.OK()
}

func trackingInfo(s *session.Session, _ [][]byte) []byte {
	c := s.Caching
	flags := []string{"on"}
	switch c.Mode {
	case session.TrackingOff:
		flags = []string{"off"}
	case session.TrackingOptIn:
		flags = append(flags, "optin")
		if c.Asked {
			flags = append(flags, "caching-yes")
		}
	case session.TrackingOptOut:
		flags = append(flags, "optout")
		if c.Asked {
			flags = append(flags, "caching-no")
		}
	case session.TrackingBroadcast:
		flags = append(flags, "bcast")
	case session.TrackingAll:
	}
	if c.NoLoop {
		flags = append(flags, "noloop")
	}
	if s.RedirectBroken() {
		flags = append(flags, "broken_redirect")
	}
	out := resp.AppendBulk(s.Version.AppendMap(nil, 3), "flags")
	out = resp.AppendBulks(s.Version.AppendSet(out, len(flags)), flags...)
	out = append(resp.AppendBulk(out, "redirect"), trackingRedirect(s, nil)...)
	return resp.AppendCommand(resp.AppendBulk(out, "prefixes"), c.Prefixes...)
}

func trackingRedirect(s *session.Session, _ [][]byte) []byte {
	if s.Caching.Mode == session.TrackingOff {
		return resp.AppendInt(nil, -1)
	}
	return resp.AppendInt(nil, s.Caching.Redirect)
}
