package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"example.com/leasehold/tenantd/api"
)

type showCommands struct{ ofTenant }

func (c *showCommands) Run(ctx context.Context, s *session) error {
	used, err := s.client.GetCommandUsage(ctx, string(c.Tenant))
	return show(s, used, err, func(used api.CommandUsage) []table {
		if len(used.Items)+len(used.Reasons) == 0 {
			return []table{sentence("No command has been sent in the last minute.")}
		}
		tables := []table{tabulate(row{"COMMAND", "CALLS", "OPERATIONS", "ERRORS", "WAITS"}, used.Items, func(n api.CommandCount) row {
			return row{n.Command, countText(n.Calls), countText(n.Operations), countText(n.Errors), countText(n.Waits)}
		})}
		for _, r := range used.Reasons {
			tables = append(tables, table{
				{"reason", r.Reason}, {"errors", countText(r.Errors)}, {"waits", waitsText(r.Waits, r.WaitMS)}, {"cause", r.Cause}, {"remedy", r.Remedy},
			})
		}
		return tables
	})
}

func waitsText(waits int64, ms float64) string {
	if waits == 0 {
		return countText(waits)
	}
	return countText(waits) + ", for " + millisecondsText(ms/float64(waits)) + " on average"
}

type listFlushes struct{ ofTenant }

func (c *listFlushes) Run(ctx context.Context, s *session) error {
	flushes, err := s.client.ListFlushes(ctx, string(c.Tenant))
	return show(s, flushes, err, func(flushes api.Flushes) []table {
		tables := []table{tabulate(row{"AT", "COMMAND", "DATABASE", "TIMES", "OUTCOME", "CLIENT"}, flushes.Items, func(f api.Flush) row {
			database, outcome := "all", "done"
			if f.Database != nil {
				database = strconv.Itoa(*f.Database)
			}
			if f.Failed {
				outcome = "failed"
			}
			return row{timeText(f.At), f.Command, database, countText(f.Count), outcome, senderText(&f.Client)}
		})}
		if flushes.Omitted > 0 {
			tables = append(tables, sentence(fmt.Sprintf("Not listed: %s more, too old or too many to keep.", countText(flushes.Omitted))))
		}
		return tables
	})
}

type listSlowCommands struct{ ofTenant }

func (c *listSlowCommands) Run(ctx context.Context, s *session) error {
	commands, err := s.client.ListSlowCommands(ctx, string(c.Tenant))
	return show(s, commands, err, newestRows(row{"AT", "DURATION", "COMMAND", "KEY", "REMEDY", "CLIENT"}, func(slow api.SlowCommand) row {
		key := ""
		if slow.Name() != "" {
			key = slow.Spelled()
		}
		return row{timeText(slow.At), millisecondsText(slow.DurationMS), slow.Command, key, slow.Remedy, senderText(slow.Client)}
	}))
}

type listRefusedCommands struct{ ofTenant }

func (c *listRefusedCommands) Run(ctx context.Context, s *session) error {
	refused, err := s.client.ListRefusedCommands(ctx, string(c.Tenant))
	return show(s, refused, err, func(list api.Newest[api.RefusedCommand]) (tables []table) {
		for _, r := range list.Items {
			entry := table{{"command", r.Command}, {"reason", r.Reason}, {"error", r.Code + " " + r.Message}, {"times", countText(r.Count)}, {"last", timeText(r.At)}}
			for _, client := range r.Clients {
				entry = append(entry, row{"client", senderText(&client)})
			}
			if len(r.Clients) == 0 {
				entry = append(entry, row{"client", r.Client})
			}
			if r.ClientsCut {
				entry = append(entry, row{"client", "and others"})
			}
			tables = append(tables, append(entry, row{"remedy", r.Remedy}))
		}
		if len(tables) == 0 {
			return []table{sentence("Nothing has been refused in the last week.")}
		}
		return withCutNote(list, tables...)
	})
}

type listRunawayScripts struct{ ofTenant }

func (c *listRunawayScripts) Run(ctx context.Context, s *session) error {
	runaways, err := s.client.ListRunawayScripts(ctx, string(c.Tenant))
	return show(s, runaways, err, newestRows(row{"AT", "SHA", "CLUSTER", "NODE", "OUTCOME", "WHAT"}, func(r api.RunawayScript) row {
		return row{timeText(r.At), r.SHA, r.Cluster, r.Node, string(r.Outcome), cmp.Or(strings.ToUpper(r.Command), "script")}
	}))
}

func newestRows[T any](header row, summarize func(T) row) func(api.Newest[T]) []table {
	return func(list api.Newest[T]) []table { return withCutNote(list, tabulate(header, list.Items, summarize)) }
}

func withCutNote[T any](list api.Newest[T], tables ...table) []table {
	if list.Cut {
		return append(tables, sentence(fmt.Sprintf("Only the latest %d are kept.", len(list.Items))))
	}
	return tables
}

// senderText is empty for nil.
func senderText(s *api.Sender) string {
	if s == nil {
		return ""
	}
	text := strings.TrimSpace(s.Name+" "+s.Address) + ", credential " + s.CredentialID
	if s.CredentialDescription != "" {
		text += " (" + s.CredentialDescription + ")"
	}
	return text
}
