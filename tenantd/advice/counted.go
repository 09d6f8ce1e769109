package advice

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/tenantd/api"
)

// countMargin is the least ratio of an advised quota to its peak. It is wide, because traffic that reaches such a quota is
// slowed or refused.
const countMargin = 2

// counted is a quota on operations or connections, for which advice depends only on the peak.
type counted struct {
	quota api.AdvisedQuota
	unit  string
	// least is the smallest quota that is advised. It leaves room for a deployment or a burst of retries.
	least int64
}

var (
	operations  = counted{api.QuotaOperations, "operations a second", 1000}
	connections = counted{api.QuotaConnections, "connections", 100}
)

func (c counted) advise(quota, peak int64, refused bool) api.Item {
	item := api.Item{Quota: c.quota, Kind: api.AdviceKeep, Current: quota}
	suited := roundCount(countMargin * peak)
	now, most := humanize.Comma(quota), humanize.Comma(peak)
	switch smaller := max(suited, c.least); {
	case float64(peak) >= nearlyFull*float64(quota):
		item.Kind, item.Suggested = api.AdviceRaise, suited
		item.Text = fmt.Sprintf("It reached %s %s, with a quota of %s; %s would leave room.", most, c.unit, now, humanize.Comma(suited))
	case refused:
		item.Text = fmt.Sprintf("Keep the quota of %s %s: the peak was %s. Some were refused; raise it if that goes on.", now, c.unit, most)
	case smaller <= quota/2:
		item.Kind, item.Suggested = api.AdviceLower, smaller
		item.Text = fmt.Sprintf("%s %s would do instead of %s: the peak was %s.", humanize.Comma(smaller), c.unit, now, most)
	default:
		item.Text = fmt.Sprintf("Keep the quota of %s %s: the peak was %s.", now, c.unit, most)
	}
	return item
}

// roundCount rounds up to one of 1, 2, 5, 10, 20, 50...
func roundCount(n int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, round := range []int64{power, 2 * power, 5 * power} {
			if round >= n || power >= 1e18 {
				return round
			}
		}
	}
}
