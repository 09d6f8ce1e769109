package metrics

import (
	"testing"
	"time"

	"example.com/leasehold/internal/usage"
)

func TestWhatClientsReportIsBoundedOverTimeForEachTenant(t *testing.T) {
	var most usage.ClientCounts
	for i := range most {
		most[i] = usage.MaxClientCount
	}
	loud, quiet, now := NewTenant(), NewTenant(), time.Now()
	if !loud.ClientReported(now, most) || loud.ClientReported(now.Add(time.Second), most) {
		t.Error("the largest report must count once, and not again a second later")
	}
	if got := loud.Counts().Client; got != most {
		t.Errorf("the totals are %v", got)
	}
	if !quiet.ClientReported(now, most) || !loud.ClientReported(now.Add(time.Minute), most) {
		t.Error("the bound holds for another tenant, or for ever")
	}
}
