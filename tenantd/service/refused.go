package service

import (
	"context"
	"strings"
	"time"

	"example.com/leasehold/tenantd/store"
)

// RefusedCommand is all the times that a command got one of the gateway's errors.
type RefusedCommand struct {
	Command string    `json:"command"`
	Code    string    `json:"code" doc:"The error's first word."`
	Count   int64     `json:"count"`
	At      time.Time `json:"at" doc:"The last time."`
	Message string    `json:"message" doc:"The rest of the error, then."`
	Client  string    `json:"client,omitempty" doc:"The name of a connection that got it then."`
	Remedy  string    `json:"remedy"`
}

// RefusedCommands lists a tenant's refused commands of the last week, the latest first.
func (s *Service) RefusedCommands(ctx context.Context, name string) (Page[RefusedCommand], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[RefusedCommand]{}, err
	}
	refused, err := s.Store.RefusedCommands(ctx, tenant.ID)
	return whole(refused, func(r store.RefusedCommand) RefusedCommand {
		return RefusedCommand{r.Command, r.Code, r.Count, r.At.UTC(), r.Message, r.Client, refusalRemedy(r.Code, r.Message)}
	}), err
}

func refusalRemedy(code, message string) string {
	says := func(words string) bool { return strings.Contains(message, words) }
	switch {
	case code == "THROTTLED" && says("hot key"):
		return "Cache this key in the application, spread it over several keys, or lift its limit."
	case code == "THROTTLED" && (says("share of the node") || says("max_command_ms")):
		return "Send fewer slow commands and scripts at once, or work on big keys in smaller parts. No quota lifts this limit."
	case code == "THROTTLED":
		return "Send less, or raise the quota that the error names."
	case code == "OOM":
		return "Raise the memory quota, delete keys, or choose the eviction policy lru."
	case code == "CROSSSLOT":
		return "Give the keys one hash tag, as in {user1}:a and {user1}:b, or have the tenant moved to mode single."
	case code == "UNAVAILABLE":
		return "It did not run, so retry it. If this goes on and no fault rule is the cause, tell an admin."
	case code == "TIMEOUT":
		return "Look for slow commands and big keys, or raise the timeout. A write may have run."
	case says("read-only"):
		return "Sign in with a credential that may write."
	case says("scripts are off"):
		return "Turn scripts on in the tenant's settings."
	case says("script stopped"):
		return "Have the script do less in one run, or ask an admin to raise the limit that the error names."
	case says("stalled"):
		return "Have the script or command do less in one run."
	case says("payload is damaged"):
		return "Send RESTORE exactly the bytes that DUMP gave."
	case says("is predicted"):
		return "Ask for less at a time, in the way that the error names."
	case says("would stall"):
		return "Keep within the limit that the error names."
	case says("unknown command"):
		return "Check the spelling. Modules' commands are not offered."
	}
	return "Tenants share servers, so this is not offered. Turn off the client feature that sends it."
}
