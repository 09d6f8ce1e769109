package tenant

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// mostUnreported bounds the kinds of refusal that wait to be reported. Further ones are counted under
// usage.OtherCommands.
const mostUnreported = 4 * usage.MaxRefused

// unknownCommand finds a command's name in Valkey's error for it. A first word of any
// other form may be a value or a secret that was sent by mistake.
var unknownCommand = regexp.MustCompile(`^unknown command '([A-Za-z][A-Za-z.]{0,31})'`)

// Failed counts a command that failed. spec is nil if it is unknown, or if a connection failed between commands.
func (t *Tenant) Failed(spec *command.Spec, cause *refusal.Error, sender *usage.Sender) {
	t.Metrics.Failed(cause.Reason)
	switch {
	case spec != nil && cause.Reason == usage.CommandError: // Its message may quote a value.
	case spec != nil:
		t.refusals.note(spec.Name, cause, sender.Reportable())
	case cause.Reason != usage.CommandError:
		t.refusals.note("", cause, sender.Reportable())
	default:
		if match := unknownCommand.FindStringSubmatch(cause.Message); match != nil {
			t.refusals.note(strings.ToLower(match[1]), refusal.Malformed("unknown command"), sender.Reportable())
		}
	}
}

// refusals gathers, for the tenant's own people, which commands failed, why, and who sent them.
// It is safe for concurrent use.
type refusals struct {
	mu         sync.Mutex
	unreported []usage.Refused
}

func (r *refusals) note(name string, cause *refusal.Error, sender usage.Sender) {
	r.mu.Lock()
	defer r.mu.Unlock()
	reason := cause.Reason.String()
	same := func(seen usage.Refused) bool { return seen.Command == name && seen.Reason == reason }
	at := slices.IndexFunc(r.unreported, same)
	if at < 0 && len(r.unreported) >= mostUnreported {
		name = usage.OtherCommands
		at = slices.IndexFunc(r.unreported, same)
	}
	if at < 0 {
		at, r.unreported = len(r.unreported), append(r.unreported, usage.Refused{
			Command: name, Reason: reason, Client: sender.Name,
			Code: usage.Printable(string(cause.Code), usage.MaxNameBytes), Message: usage.Printable(cause.Message, usage.MaxTextBytes),
		})
	}
	seen := &r.unreported[at]
	seen.Count++
	switch {
	case slices.ContainsFunc(seen.Senders, sender.Like):
	case len(seen.Senders) < usage.MaxSenders:
		seen.Senders = append(seen.Senders, sender)
	default:
		seen.MoreSenders = true
	}
}

// take returns the oldest, as many as a report holds. The rest wait for the next.
func (r *refusals) take() []usage.Refused {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := min(len(r.unreported), usage.MaxRefused)
	oldest := r.unreported[:n:n]
	r.unreported = r.unreported[n:]
	if len(r.unreported) == 0 {
		r.unreported = nil
	}
	return oldest
}
