package tenant

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// unknownCommand finds a command's name in Valkey's error for it. A first word of any
// other form may be a value or a secret that was sent by mistake.
var unknownCommand = regexp.MustCompile(`^ERR unknown command '([A-Za-z][A-Za-z.]{0,31})'`)

// Refusals gathers, for the tenant's own people, the commands that got one of the
// gateway's errors. Between two reports it keeps the first usage.MaxRefused kinds.
// It is safe for concurrent use.
type Refusals struct {
	mu   sync.Mutex
	seen []usage.Refused
}

// Note takes an error reply to a command, whose spec is nil if it is unknown.
func (r *Refusals) Note(spec *command.Spec, reply []byte, client string) {
	text := resp.Text(reply)
	code, message, _ := bytes.Cut(text, []byte(" "))
	switch string(code) {
	case "THROTTLED", "OOM", "CROSSSLOT", "NOPERM", "UNAVAILABLE", "TIMEOUT":
	case "ERR":
		if spec != nil && !bytes.Contains(message, []byte("would stall a node")) && !bytes.HasPrefix(text, []byte(route.ScriptStopped)) {
			return
		}
	default:
		return
	}
	var name string
	if spec != nil {
		name = spec.Name
	} else if match := unknownCommand.FindSubmatch(text); match != nil {
		name, message = strings.ToLower(string(match[1])), []byte("unknown command") // the rest quotes its arguments
	} else {
		return
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.seen {
		if seen := &r.seen[i]; seen.Command == name && seen.Code == string(code) {
			seen.Count++
			return
		}
	}
	if len(r.seen) < usage.MaxRefused {
		r.seen = append(r.seen, usage.Refused{Command: name, Code: string(code), Count: 1, Message: reportable(string(message)), Client: reportable(client)})
	}
}

func (r *Refusals) take() (seen []usage.Refused) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, r.seen = r.seen, nil
	return seen
}

func reportable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), usage.MaxTextBytes)], "?"))
}
