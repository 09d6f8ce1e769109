package handler

import (
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

func clientTracking(s *session.Session, args [][]byte) []byte {
	var broadcast, redirect, prefix, optIn, optOut, noLoop bool
	for rest := args[3:]; len(rest) > 0; rest = rest[1:] {
		switch option := rest[0]; {
		case command.Is(option, "redirect") && len(rest) > 1:
			redirect, rest = true, rest[1:]
		case command.Is(option, "prefix") && len(rest) > 1:
			prefix, rest = true, rest[1:]
		case command.Is(option, "bcast"):
			broadcast = true
		case command.Is(option, "optin"):
			optIn = true
		case command.Is(option, "optout"):
			optOut = true
		case command.Is(option, "noloop"):
			noLoop = true
		default:
			return resp.SyntaxError()
		}
	}
	mode := session.TrackingAll
	switch {
	case command.Is(args[2], "off"):
		mode, noLoop = session.TrackingOff, false
	case !command.Is(args[2], "on"):
		return resp.SyntaxError()
	case broadcast:
		return resp.Errorf("NOPERM BCAST is not offered to tenants: the engine would announce other tenants' key names; track the keys that you read")
	case redirect:
		return resp.Errorf("NOPERM REDIRECT is not offered to tenants: two connections can be on different gateways; use RESP3, which needs only one")
	case prefix:
		return resp.Errorf("ERR PREFIX option requires BCAST mode to be enabled")
	case optIn && optOut:
		return resp.Errorf("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case optIn && s.Caching.Mode == session.TrackingOptOut, optOut && s.Caching.Mode == session.TrackingOptIn:
		return resp.Errorf("ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then re-enabling it with a different mode.")
	case s.Version == resp.V2:
		return resp.Errorf("ERR CLIENT TRACKING needs RESP3 to deliver invalidations; send HELLO 3 first")
	case optIn:
		mode = session.TrackingOptIn
	case optOut:
		mode = session.TrackingOptOut
	}

	s.Caching.Mode, s.Caching.NoLoop = mode, noLoop
	if mode == session.TrackingOff {
		s.ForgetReads()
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
		if flags = append(flags, "optin"); c.Asked {
			flags = append(flags, "caching-yes")
		}
	case session.TrackingOptOut:
		if flags = append(flags, "optout"); c.Asked {
			flags = append(flags, "caching-no")
		}
	case session.TrackingAll:
	}
	if c.NoLoop {
		flags = append(flags, "noloop")
	}
	out := resp.AppendBulk(s.Version.AppendMap(nil, 3), "flags")
	out = resp.AppendBulks(s.Version.AppendSet(out, len(flags)), flags...)
	out = append(resp.AppendBulk(out, "redirect"), trackingRedirect(s, nil)...)
	return resp.AppendArray(resp.AppendBulk(out, "prefixes"), 0)
}

func trackingRedirect(s *session.Session, _ [][]byte) []byte {
	if s.Caching.Mode == session.TrackingOff {
		return resp.AppendInt(nil, -1)
	}
	return resp.AppendInt(nil, 0)
}
