package service

import (
	"context"
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/store"
)

// Explained is a reason for errors or waits, with what to do about it.
type Explained struct {
	Reason string `json:"reason" doc:"As in usage, such as ops_quota."`
	Cause  string `json:"cause" doc:"The reason in a sentence."`
	Remedy string `json:"remedy"`
}

func explainReason(name string) Explained {
	explained := Explained{Reason: name}
	if reason, known := usage.ParseReason(name); known { // Gateways are upgraded first, and may know of more.
		explained.Cause, explained.Remedy = health.Describe(reason)
	}
	return explained
}

// RefusedCommand is all the times that a command failed for one reason.
type RefusedCommand struct {
	Command string `json:"command" doc:"Empty for a connection that was closed between commands, and (others) for commands that were too many to name."`
	Explained
	Count      int64     `json:"count"`
	At         time.Time `json:"at" doc:"The last time."`
	Code       string    `json:"code" doc:"The error's first word, then."`
	Message    string    `json:"message" doc:"The rest of the error."`
	Client     string    `json:"client,omitempty" doc:"The name of a connection that got it then."`
	Clients    []Sender  `json:"clients" nullable:"false" doc:"The latest first. Connections that differ only in their ports are one."`
	ClientsCut bool      `json:"clients_cut" doc:"Set where there have been more clients than these."`
}

// RefusedCommands lists a tenant's refused commands of the last week, the latest first.
func (s *Service) RefusedCommands(ctx context.Context, name string) (Newest[RefusedCommand], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Newest[RefusedCommand]{}, err
	}
	refused, err := s.Store.RefusedCommands(ctx, tenant.ID)
	return newest(refused, store.MaxRefusedCommands, func(r store.RefusedCommand) RefusedCommand {
		return RefusedCommand{
			Command: r.Command, Explained: explainReason(r.Reason), Count: r.Count, At: r.At.UTC(), Code: r.Code, Message: r.Message,
			Client: r.Client, Clients: whole(r.Senders, presentSender).Items, ClientsCut: r.MoreSenders,
		}
	}), err
}
