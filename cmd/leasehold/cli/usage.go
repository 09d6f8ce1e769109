package cli

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/tenantd/api"
)

type usageCommand struct {
	connection
	Show            showUsage           `cmd:"" help:"Show a tenant's memory, present rates and totals."`
	History         showHistory         `cmd:"" help:"Show a tenant's usage over time."`
	HitRateCurve    showCurve           `cmd:"" help:"Show what a tenant would hit with other amounts of memory."`
	HotKeys         listHotKeys         `cmd:"" help:"List the keys that are hot now."`
	BigKeys         listBigKeys         `cmd:"" help:"List the biggest keys that are known."`
	Commands        showCommands        `cmd:"" help:"Show the last minute by command, and why commands failed or waited."`
	Flushes         listFlushes         `cmd:"" help:"List the FLUSHDB and FLUSHALL commands, and who sent them."`
	SlowCommands    listSlowCommands    `cmd:"" help:"List the commands that nodes found slow."`
	RefusedCommands listRefusedCommands `cmd:"" help:"List the commands that gateways refused in the last week."`
	RunawayScripts  listRunawayScripts  `cmd:"" help:"List the scripts and commands that stalled a node, and what became of them."`
}

type showUsage struct{ ofTenant }

func (c *showUsage) Run(ctx context.Context, s *session) error {
	used, err := s.client.GetUsage(ctx, string(c.Tenant))
	return show(s, used, err, describeUsage)
}

func describeUsage(u api.Usage) []table {
	measured := ""
	if u.MeasuredAt != nil {
		measured = timeText(*u.MeasuredAt) + " (" + humanize.Time(*u.MeasuredAt) + ")"
	}
	totals := table{
		{"TOTALS"},
		{"commands", countText(u.Totals.Commands)},
		{"operations", countText(u.Totals.Operations)},
		{"received", bytesText(u.Totals.ReceivedBytes)},
		{"sent", bytesText(u.Totals.SentBytes)},
		{"hits", countText(u.Totals.Hits)},
		{"misses", countText(u.Totals.Misses)},
		{"evictions", countText(u.Totals.Evictions)},
		{"node-time", millisecondsText(u.Totals.NodeTimeMS)},
	}
	for _, reason := range slices.Sorted(maps.Keys(u.Totals.Refusals)) {
		totals = append(totals, row{"refused: " + reason, countText(u.Totals.Refusals[reason])})
	}
	for _, reason := range slices.Sorted(maps.Keys(u.Totals.Errors)) {
		if _, refuses := u.Totals.Refusals[reason]; !refuses && u.Totals.Errors[reason] > 0 {
			totals = append(totals, row{"failed: " + reason, countText(u.Totals.Errors[reason])})
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(u.Totals.Waits)) {
		if n := u.Totals.Waits[reason]; n > 0 {
			totals = append(totals, row{"waited: " + reason, waitsText(n, u.Totals.WaitMS[reason])})
		}
	}
	tables := []table{{
		{"memory", bytesText(u.MemoryBytes)},
		{"borrowed", bytesText(u.BorrowedMemoryBytes)},
		{"keys", countText(u.Keys)},
		{"measured", measured},
		{"connections", countText(u.Connections)},
		{"ops-per-second", rateText(u.OpsPerSecond)},
		{"received-per-second", bytesText(int64(u.ReceivedBytesPerSecond))},
		{"sent-per-second", bytesText(int64(u.SentBytesPerSecond))},
		{"evictions-per-second", rateText(u.EvictionsPerSecond)},
		{"commands-per-second", rateText(u.CommandsPerSecond)},
		{"errors-per-second", rateText(u.ErrorsPerSecond)},
		{"waits-per-second", rateText(u.WaitsPerSecond)},
		{"refusals-per-second", rateText(u.RefusalsPerSecond)},
		{"node-time-per-second", millisecondsText(u.NodeTimeMSPerSecond)},
		{"hit-rate", percentText(u.HitRate)},
		{"latency-p50", millisecondsText(u.LatencyP50MS)},
		{"latency-p99", millisecondsText(u.LatencyP99MS)},
	}, totals}
	// Zeros would say that all is well with applications that report nothing.
	if client := u.Totals.Client; client != (api.ClientCounts{}) {
		tables = append(tables, table{
			{"REPORTED BY CLIENTS"},
			{"timeouts-per-second", rateText(u.ClientTimeoutsPerSecond)},
			{"errors-per-second", rateText(u.ClientErrorsPerSecond)},
			{"requests", countText(client.Requests)},
			{"timeouts", countText(client.Timeouts)},
			{"errors", countText(client.Errors)},
			{"retries", countText(client.Retries)},
			{"shed", countText(client.Shed)},
		})
	}
	return tables
}

type showHistory struct {
	ofTenant
	From moment `placeholder:"TIME" help:"A time such as 2026-01-31T00:00:00Z, or how long ago, such as 6h. An hour before --to by default."`
	To   moment `placeholder:"TIME" help:"As --from. Now by default."`
	Step string `placeholder:"TIME" help:"Whole minutes, such as 5m. By default 1m, 1h or 24h, to suit the range."`
}

func (c *showHistory) Run(ctx context.Context, s *session) error {
	history, err := s.client.GetHistory(ctx, string(c.Tenant), api.HistoryRequest{From: time.Time(c.From), To: time.Time(c.To), Step: c.Step})
	return show(s, history, err, func(h api.History) []table {
		rows := table{{"START", "MEMORY", "KEYS", "OPERATIONS", "RECEIVED", "SENT", "HIT-RATE", "P99", "EVICTIONS", "REFUSALS", "CLIENT-TIMEOUTS", "CLIENT-ERRORS", "NODE-TIME", "BORROWED", "ERRORS", "WAITS"}}
		for _, p := range h.Items {
			rows = append(rows, row{
				timeText(p.Start), bytesText(p.PeakMemoryBytes), countText(p.PeakKeys), countText(p.Operations),
				bytesText(p.ReceivedBytes), bytesText(p.SentBytes), percentText(p.HitRate), millisecondsText(p.LatencyP99MS),
				countText(p.Evictions), countText(p.Refused()), countText(p.Client.Timeouts), countText(p.Client.Errors), millisecondsText(p.NodeTimeMS),
				bytesText(p.PeakBorrowedMemoryBytes), countText(p.Failed()), countText(p.Waited()),
			})
		}
		return []table{rows}
	})
}

type listHotKeys struct {
	ofTenant
	By api.Heat `placeholder:"ops|bytes" help:"What to rank them by. Operations by default."`
}

func (c *listHotKeys) Run(ctx context.Context, s *session) error {
	keys, err := s.client.ListHotKeys(ctx, string(c.Tenant), api.HotKeysRequest{By: c.By})
	return show(s, keys, err, pageRows(row{"OPS/S", "BYTES/S", "KEY"}, func(k api.HotKey) row {
		return row{rateText(k.OpsPerSecond), bytesText(int64(k.BytesPerSecond)), placedKeyText(k.Key)}
	}))
}

type listBigKeys struct{ ofTenant }

func (c *listBigKeys) Run(ctx context.Context, s *session) error {
	keys, err := s.client.ListBigKeys(ctx, string(c.Tenant))
	return show(s, keys, err, pageRows(row{"SIZE", "KEY"}, func(k api.BigKey) row {
		return row{bytesText(k.Bytes), placedKeyText(k.Key)}
	}))
}

func rateText(perSecond float64) string { return strconv.FormatFloat(perSecond, 'f', 1, 64) }

func millisecondsText(ms float64) string {
	return time.Duration(ms * float64(time.Millisecond)).Round(time.Microsecond).String()
}

func percentText(fraction *float64) string {
	if fraction == nil {
		return ""
	}
	return rateText(100**fraction) + "%"
}
