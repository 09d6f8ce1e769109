package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/command"
)

// maxLabel bounds a client's name and library, which every gateway may list.
const maxLabel = 1024

// Info returns the connection as of its last batch of commands.
func (s *session) Info() tenant.ClientInfo {
	s.infoMu.Lock()
	defer s.infoMu.Unlock()
	return s.info
}

// describe brings Info up to date.
func (s *session) describe(blocked bool) {
	i := &s.info
	was := clientType(*i)
	s.infoMu.Lock()
	i.Protocol, i.Active, i.Command = int(s.version), s.clock(), s.last.Name
	i.Blocked, i.Tracking, i.Queued, i.Watched = blocked, s.caching.mode != trackingOff, -1, 0
	i.Channels, i.Patterns = s.subscriber.Count(pubsub.Channels), s.subscriber.Count(pubsub.Patterns)
	i.ShardChannels = s.subscriber.Count(pubsub.ShardChannels)
	if s.multi != nil {
		i.Queued = len(s.multi.commands)
	}
	if s.watch != nil {
		i.Watched = len(s.watch.keys)
	}
	s.infoMu.Unlock()
	if clientType(*i) != was {
		s.grant.Tenant.Clients.Changed()
	} else {
		s.grant.Tenant.Clients.Stirred()
	}
}

// relabel changes one of the texts in Info.
func (s *session) relabel(field *string, value []byte) {
	s.infoMu.Lock()
	*field = string(value)
	s.infoMu.Unlock()
	if s.grant.Tenant != nil {
		s.grant.Tenant.Clients.Changed()
	}
}

func (s *session) rename(name []byte) { s.relabel(&s.info.Name, name) }

// checkLabel returns nil for text that keeps CLIENT LIST readable, or an error reply.
func checkLabel(what string, text []byte) (failed []byte) {
	if slices.ContainsFunc(text, func(c byte) bool { return c < '!' || c > '~' }) {
		return resp.Errorf("ERR %s cannot contain spaces, newlines or special characters.", what)
	}
	if len(text) > maxLabel {
		return resp.Errorf("ERR %s cannot be longer than %d bytes.", what, maxLabel)
	}
	return nil
}

func (s *session) clientID([][]byte) []byte { return resp.AppendInt(nil, s.info.ID) }

func (s *session) clientName([][]byte) []byte {
	if s.info.Name == "" {
		return s.version.AppendNull(nil)
	}
	return resp.AppendBulk(nil, s.info.Name)
}

func (s *session) setClientName(args [][]byte) []byte {
	if failed := checkLabel("Client names", args[2]); failed != nil {
		return failed
	}
	s.rename(args[2])
	return resp.OK()
}

func (s *session) setClientInfo(args [][]byte) []byte {
	field := &s.info.LibName
	if command.Is(args[2], "lib-ver") {
		field = &s.info.LibVer
	} else if !command.Is(args[2], "lib-name") {
		return resp.Errorf("ERR Unrecognized option '%s'", clip(args[2]))
	}
	if failed := checkLabel(string(args[2]), args[3]); failed != nil {
		return failed
	}
	s.relabel(field, args[3])
	return resp.OK()
}

func (s *session) clientInfo([][]byte) []byte {
	s.describe(false)
	return s.clientLines([]tenant.ClientInfo{s.info})
}

func (s *session) clientList(args [][]byte) []byte {
	filters, failed := s.clientFilters(args[2:])
	if failed != nil {
		return failed
	}
	s.flush()
	s.describe(false)
	infos, failed := s.grant.Tenant.Clients.List()
	if failed != nil {
		return failed
	}
	for _, keep := range filters {
		infos = slices.DeleteFunc(infos, func(i tenant.ClientInfo) bool { return !keep(i) })
	}
	return s.clientLines(infos)
}

type clientFilter func(tenant.ClientInfo) bool

func (s *session) clientFilters(args [][]byte) (filters []clientFilter, failed []byte) {
	for len(args) >= 2 {
		option, value, fromValue := strings.ToLower(string(clip(args[0]))), args[1], args[1:]
		args = args[2:]
		switch {
		case option == "name":
			filters = append(filters, func(i tenant.ClientInfo) bool { return i.Name == string(value) })
		case option == "skipme" && command.Is(value, "yes"):
			filters = append(filters, func(i tenant.ClientInfo) bool { return i.ID != s.info.ID })
		case option == "skipme" && command.Is(value, "no"):
		case option == "type":
			kind := strings.ToLower(string(clip(value)))
			if !slices.Contains([]string{"normal", "pubsub", "master", "primary", "replica", "slave"}, kind) {
				return nil, resp.Errorf("ERR Unknown client type '%s'", clip(value))
			}
			filters = append(filters, func(i tenant.ClientInfo) bool { return clientType(i) == kind })
		case option == "id":
			ids := make(map[int64]bool)
			for args = fromValue; len(args) > 0; args = args[1:] {
				id, ok := resp.ParseInt(args[0])
				if !ok {
					break
				}
				if id < 1 {
					return nil, resp.Errorf("ERR client-id should be greater than 0")
				}
				ids[id] = true
			}
			filters = append(filters, func(i tenant.ClientInfo) bool { return ids[i.ID] })
		default:
			return nil, resp.SyntaxError()
		}
	}
	if len(args) > 0 {
		return nil, resp.SyntaxError()
	}
	return filters, nil
}

func clientType(i tenant.ClientInfo) string {
	if i.Channels+i.Patterns+i.ShardChannels > 0 {
		return "pubsub"
	}
	return "normal"
}

func clientFlags(i tenant.ClientInfo) string {
	var flags string
	for position, set := range []bool{clientType(i) == "pubsub", i.Queued >= 0, i.Blocked, i.Tracking} {
		if set {
			flags += "Pxbt"[position : position+1]
		}
	}
	return cmp.Or(flags, "N")
}

func (s *session) clientLines(infos []tenant.ClientInfo) []byte {
	var text strings.Builder
	seconds := func(since time.Time) int { return max(int(time.Since(since).Seconds()), 0) }
	for _, i := range infos {
		fmt.Fprintf(&text, "id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=%s db=0 ",
			i.ID, i.Addr, i.LocalAddr, i.Name, seconds(i.Connected), seconds(i.Active), clientFlags(i))
		fmt.Fprintf(&text, "sub=%d psub=%d ssub=%d multi=%d watch=%d cmd=%s user=%s resp=%d lib-name=%s lib-ver=%s\n",
			i.Channels, i.Patterns, i.ShardChannels, i.Queued, i.Watched, i.Command,
			s.grant.Tenant.Config().Name, i.Protocol, i.LibName, i.LibVer)
	}
	return s.version.AppendVerbatim(nil, text.String())
}
