package quotas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// readThrough reads keys of 1 KB, chosen evenly from so many bytes, and stores those that it misses. Gateways take turns, and so do GET and MGET.
func readThrough(t *testing.T, n *tenant, bytes int64, gateways ...int) (stop func()) {
	var clients []*wire.Conn
	for _, gateway := range gateways {
		clients = append(clients, n.signIn(t, gateway))
	}
	return background(t, func(ctx context.Context) error {
		for turn := 0; ctx.Err() == nil; turn++ {
			keys, c := make([]string, 20), clients[turn%len(clients)]
			for i := range keys {
				keys[i] = fmt.Sprintf("private:%012d", rand.Int64N(bytes/smallValues.bytes))
			}
			replies, err := pipeline(c, append(series(10, func(i int) []string { return []string{"GET", keys[i]} }), append([]string{"MGET"}, keys[10:]...)))
			if err != nil {
				return err
			}
			var writes [][]string
			for i, value := range append(replies[:10:10], replies[10].Items...) {
				if value.Text == "" {
					writes = append(writes, []string{"SET", keys[i], smallValues.value})
				}
			}
			if _, err = pipeline(c, writes); err != nil {
				return err
			}
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	})
}

// awaitCurve waits for the curve of reads that fall evenly on so many bytes, where the hit rate is the part of them that fits.
func awaitCurve(t *testing.T, n *tenant, bytes int64) {
	t.Helper()
	devtest.EventuallyWithin(t, 3*time.Minute, func() error {
		curve, err := n.stack.API.GetHitRateCurve(t.Context(), n.Name)
		if err != nil || len(curve.Items) == 0 {
			return fmt.Errorf("there is no curve (%w)", err)
		}
		for _, point := range curve.Items {
			if want := min(1, float64(point.MemoryBytes)/float64(bytes)); math.Abs(point.HitRate-want) > 0.1 {
				return fmt.Errorf("at %d bytes the curve has %.2f, want %.2f", point.MemoryBytes, point.HitRate, want)
			}
		}
		return nil
	})
}

func TestTheCurveIsMergedAcrossGatewaysFollowsTheWorkloadAndNamesNoKey(t *testing.T) {
	t.Parallel()
	const quota = mib
	n := newTenant(t, platform(t, 2), "alpha", api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{Eviction: new(snapshot.EvictLRU)})
	if curve, err := n.stack.API.GetHitRateCurve(t.Context(), n.Name); err != nil || len(curve.Items) > 0 {
		t.Errorf("with no traffic the curve is %+v (%v)", curve, err)
	}
	stop := readThrough(t, n, 2*quota, 0, 1)
	awaitCurve(t, n, 2*quota)
	ledger, _ := n.ledgerNode(t)
	devtest.Eventually(t, func() error {
		batches, err := ledger.DoIn(t.Context(), snapshot.LedgerDatabase, "HVALS", n.placed.ID.LedgerPrefix()+"samples").AsStrSlice()
		if err != nil || len(batches) == 0 {
			return fmt.Errorf("the ledger holds no samples (%w)", err)
		}
		if strings.Contains(strings.Join(batches, ""), "private") {
			t.Error("the samples name a key")
		}
		return nil
	})
	stop()

	readThrough(t, n, quota/2, 0, 1)
	awaitCurve(t, n, quota/2)
}

func TestScarceMemoryMovesToTheBorrowerThatGainsFromIt(t *testing.T) {
	t.Parallel()
	stack := lendingPlatform(t, "solo")
	newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(27 * mib))}, noEviction).writeWholeQuota(t, largeValues, 0)
	holder, reader := newBorrower(t, stack, "solo", api.PolicyPatch{}), newBorrower(t, stack, "solo", api.PolicyPatch{Eviction: new(snapshot.EvictLRU)})
	fill, _ := smallValues.upTo(lendingNode/2, "")
	holder.flood(t, fill, 0)
	// The holder reads too, but no more than fits in its quota. Equal parts would leave each about 6.5 MiB.
	readThrough(t, holder, mib, 0)
	readThrough(t, reader, 12*mib, 1)
	devtest.EventuallyWithin(t, 3*time.Minute, func() error {
		if use := reader.use(t); use < 9*mib {
			time.Sleep(time.Second) // A count holds the node up.
			return fmt.Errorf("the reader holds %d bytes, and the other %d", use, holder.use(t))
		}
		return nil
	})
	wantOwnQuota(t, holder)
}

func TestTheCurveSeesDeletesThroughAGatewayThatCarriesNoReads(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, 2), "solo", api.QuotaPatch{MemoryBytes: new(int64(mib))}, api.PolicyPatch{Eviction: new(snapshot.EvictLRU)})
	const keys = 200
	readThrough(t, n, keys*smallValues.bytes, 0)
	c := n.signIn(t, 1)
	background(t, func(ctx context.Context) (err error) {
		for ; ctx.Err() == nil && err == nil; time.Sleep(5 * time.Millisecond) {
			_, err = pipeline(c, series(8, func(int) []string { return []string{"DEL", fmt.Sprintf("private:%012d", rand.IntN(keys))} }))
		}
		return err
	})
	// Every key fits, so no size would hit more than the tenant does.
	devtest.EventuallyWithin(t, 3*time.Minute, func() error {
		curve, errCurve := n.stack.API.GetHitRateCurve(t.Context(), n.Name)
		usage, errUsage := n.stack.API.GetUsage(t.Context(), n.Name)
		if err := cmp.Or(errCurve, errUsage); err != nil || len(curve.Items) == 0 {
			return fmt.Errorf("there is no curve (%w)", err)
		}
		if usage.HitRate == nil {
			return errors.New("the tenant has no hit rate")
		}
		if most := curve.Items[len(curve.Items)-1].HitRate; *usage.HitRate > 0.85 || math.Abs(most-*usage.HitRate) > 0.07 {
			return fmt.Errorf("the curve reaches %.2f, and the tenant hits %.2f", most, *usage.HitRate)
		}
		return nil
	})
}
