package tenant

import (
	"regexp"
	"strings"
	"sync"
	"unicode"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// unknownCommand finds a command's name in Valkey's error for it. A first word of any
// other form may be a value or a secret that was sent by mistake.
var unknownCommand = regexp.MustCompile(`^unknown command '([A-Za-z][A-Za-z.]{0,31})'`)

// Refusals gathers, for the tenant's own people, the commands that got one of the
// gateway's errors. Between two reports it keeps the first usage.MaxRefused kinds.
// It is safe for concurrent use.
type Refusals struct {
	mu   sync.Mutex
	seen []usage.Refused
}

// Failed counts a command that failed. spec is nil if it is unknown, or if a connection failed between commands.
func (t *Tenant) Failed(spec *command.Spec, cause *refusal.Error, client string) {
	t.Metrics.Failed(cause.Reason)
	t.Refusals.note(spec, cause, client)
}

func (r *Refusals) note(spec *command.Spec, cause *refusal.Error, client string) {
	name, code, message := "", cause.Code, cause.Message
	if spec != nil {
		name = spec.Name
	}
	if cause.Reason == usage.CommandError { // Such a message may quote a value.
		if spec != nil {
			return
		}
		match := unknownCommand.FindStringSubmatch(message)
		if match == nil {
			return
		}
		name, message = strings.ToLower(match[1]), "unknown command"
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
		r.seen = append(r.seen, usage.Refused{Command: name, Code: string(code), Count: 1, Message: reportable(message), Client: reportable(client)})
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
