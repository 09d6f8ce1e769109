package introspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/command"
)

// maxLabel bounds a client's name and library, which every gateway may list.
const maxLabel = 1024

// CheckLabel returns nil for text that keeps CLIENT LIST readable, or an error reply.
func CheckLabel(what string, text []byte) (failed []byte) {
	if slices.ContainsFunc(text, func(c byte) bool { return c < '!' || c > '~' }) {
		return resp.Errorf("ERR %s cannot contain spaces, newlines or special characters.", what)
	}
	if len(text) > maxLabel {
		return resp.Errorf("ERR %s cannot be longer than %d bytes.", what, maxLabel)
	}
	return nil
}

// ClientID answers CLIENT ID.
func ClientID(s *session.Session, _ [][]byte) []byte { return resp.AppendInt(nil, s.ID()) }

// ClientName answers CLIENT GETNAME.
func ClientName(s *session.Session, _ [][]byte) []byte {
	if s.Info().Name == "" {
		return s.Version.AppendNull(nil)
	}
	return resp.AppendBulk(nil, s.Info().Name)
}

// SetClientName answers CLIENT SETNAME.
func SetClientName(s *session.Session, args [][]byte) []byte {
	if failed := CheckLabel("Client names", args[2]); failed != nil {
		return failed
	}
	s.Rename(args[2])
	return resp.OK()
}

// SetClientInfo answers CLIENT SETINFO.
func SetClientInfo(s *session.Session, args [][]byte) []byte {
	isVersion := command.Is(args[2], "lib-ver")
	if !isVersion && !command.Is(args[2], "lib-name") {
		return resp.Errorf("ERR Unrecognized option '%s'", resp.Clip(args[2]))
	}
	if failed := CheckLabel(string(args[2]), args[3]); failed != nil {
		return failed
	}
	s.Relabel(func(i *tenant.ClientInfo) {
		if isVersion {
			i.LibVer = string(args[3])
		} else {
			i.LibName = string(args[3])
		}
	})
	return resp.OK()
}

// ClientInfo answers CLIENT INFO.
func ClientInfo(s *session.Session, _ [][]byte) []byte {
	s.UpdateInfo(false)
	return clientLines(s, []tenant.ClientInfo{s.Info()})
}

// ClientList answers CLIENT LIST. It must be called off the loop.
func ClientList(s *session.Session, args [][]byte) []byte {
	filters, failed := clientFilters(s, args[2:])
	if failed != nil {
		return failed
	}
	s.UpdateInfo(false)
	infos, failed := s.Tenant.Clients.List()
	if failed != nil {
		return failed
	}
	for _, keep := range filters {
		infos = slices.DeleteFunc(infos, func(i tenant.ClientInfo) bool { return !keep(i) })
	}
	return clientLines(s, infos)
}

type clientFilter func(tenant.ClientInfo) bool

func clientFilters(s *session.Session, args [][]byte) (filters []clientFilter, failed []byte) {
	for len(args) >= 2 {
		option, value, fromValue := strings.ToLower(string(resp.Clip(args[0]))), args[1], args[1:]
		args = args[2:]
		switch {
		case option == "name":
			filters = append(filters, func(i tenant.ClientInfo) bool { return i.Name == string(value) })
		case option == "skipme" && command.Is(value, "yes"):
			filters = append(filters, func(i tenant.ClientInfo) bool { return i.ID != s.ID() })
		case option == "skipme" && command.Is(value, "no"):
		case option == "type":
			kind := strings.ToLower(string(resp.Clip(value)))
			if !slices.Contains([]string{"normal", "pubsub", "master", "primary", "replica", "slave"}, kind) {
				return nil, resp.Errorf("ERR Unknown client type '%s'", resp.Clip(value))
			}
			filters = append(filters, func(i tenant.ClientInfo) bool { return i.Type() == kind })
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

func clientFlags(i tenant.ClientInfo) string {
	var flags string
	for position, set := range []bool{i.Type() == "pubsub", i.Queued >= 0, i.Blocked, i.Tracking} {
		if set {
			flags += "Pxbt"[position : position+1]
		}
	}
	return cmp.Or(flags, "N")
}

func clientLines(s *session.Session, infos []tenant.ClientInfo) []byte {
	var text strings.Builder
	seconds := func(since time.Time) int { return max(int(time.Since(since).Seconds()), 0) }
	for _, i := range infos {
		fmt.Fprintf(&text, "id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=%s db=%d ",
			i.ID, i.Addr, i.LocalAddr, i.Name, seconds(i.Connected), seconds(i.Active), clientFlags(i), i.Database)
		fmt.Fprintf(&text, "sub=%d psub=%d ssub=%d multi=%d watch=%d cmd=%s user=%s resp=%d lib-name=%s lib-ver=%s\n",
			i.Channels, i.Patterns, i.ShardChannels, i.Queued, i.Watched, i.Command,
			s.Tenant.Config().Name, i.Protocol, i.LibName, i.LibVer)
	}
	return s.Version.AppendVerbatim(nil, text.String())
}
