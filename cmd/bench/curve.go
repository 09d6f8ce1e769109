package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

const (
	// curveWarmUp fills the largest servers, and then replaces much of what they hold.
	curveWarmUp = 120 * time.Second
	// curvePeriod is as far back as a curve looks.
	curvePeriod = 60 * time.Second
)

var (
	evictedKeys = regexp.MustCompile(`(?m)^evicted_keys:(\d+)`)
	expiredKeys = regexp.MustCompile(`(?m)^expired_keys:(\d+)`)
)

// curveTrial is one workload's tenant, and the real servers that its curve should predict.
type curveTrial struct {
	curveWorkload
	tenant  *cache
	servers []curveServer
}

type curveServer struct {
	*cache
	// room is its bytes for data.
	room int
}

// hitRateCurve compares tenants' hit-rate curves with real servers. Each of curveWorkloads goes to a
// tenant, through two gateways in turn, and to four Valkeys with allkeys-lru that have from half to four
// times the tenant's quota for data. A SET follows each miss. Hits are counted for curvePeriod after
// curveWarmUp, and the curve is then read once. The figure is the curve's mean distance from the four
// hit rates.
//
// The workloads run side by side, since nothing is timed. If the machine cannot keep the pace, only the
// workload with TTLs is affected.
func hitRateCurve(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	second, err := p.StartGateway(ctx)
	if err != nil {
		return nil, err
	}
	var trials []curveTrial
	var applications []*application
	for _, workload := range chosen(curveWorkloads(), s.Workload) {
		trial, err := startCurveTrial(ctx, host, p, second, workload)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", workload, err)
		}
		trials, applications = append(trials, trial), append(applications, trial.application())
	}
	fmt.Printf("a quota of %d MiB, through two gateways, with a SET after each miss; hits are counted for %v after %v\n", curveQuota>>20, curvePeriod, curveWarmUp)

	if err := readFor(ctx, curveWarmUp, applications); err != nil {
		return nil, err
	}
	for _, trial := range trials {
		if err := trial.beginCounting(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", trial, err)
		}
	}
	if err := readFor(ctx, curvePeriod, applications); err != nil {
		return nil, err
	}
	var verdicts []verdict
	for _, trial := range trials {
		found, err := trial.judge(ctx, p.API)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", trial, err)
		}
		verdicts = append(verdicts, found)
	}
	return verdicts, nil
}

func startCurveTrial(ctx context.Context, host *devstack.Host, p platform, second *devstack.Gateway, w curveWorkload) (curveTrial, error) {
	trial, items := curveTrial{curveWorkload: w}, w.catalog()
	byFirst, err := p.addTenant(ctx, api.NewTenant{Name: trial.tenantName(), Quota: api.QuotaPatch{MemoryBytes: new(int64(curveQuota))}})
	if err != nil {
		return trial, err
	}
	bySecond := byFirst
	bySecond.addr, bySecond.gateway = second.Addr, second
	if trial.tenant, err = openCache(ctx, items, byFirst, bySecond); err != nil {
		return trial, err
	}
	for _, room := range []int{curveQuota / 2, curveQuota, 2 * curveQuota, 4 * curveQuota} {
		server, _, err := startCacheWithRoom(ctx, host, items, room)
		if err != nil {
			return trial, err
		}
		trial.servers = append(trial.servers, curveServer{server, room})
	}
	return trial, nil
}

// tenantName is the workload's name without dots, which a tenant's name may not have.
func (t curveTrial) tenantName() string { return strings.ReplaceAll(t.name, ".", "-") }

func (t curveTrial) application() *application {
	a := &application{caches: []*cache{t.tenant}, draw: t.reads(), readsPerSecond: t.readsPerSecond}
	for _, server := range t.servers {
		a.caches = append(a.caches, server.cache)
	}
	return a
}

// beginCounting resets the counts of hits. It fails unless every server is warm, which means that it has
// begun to evict or expire keys.
func (t curveTrial) beginCounting(ctx context.Context) error {
	t.tenant.takeCount()
	for _, server := range t.servers {
		evicted, expired, err := server.departures(ctx)
		if err != nil {
			return err
		}
		if evicted+expired == 0 {
			return fmt.Errorf("the server with %d MiB is not full after %v", server.room>>20, curveWarmUp)
		}
		server.takeCount()
		if _, err := server.clients[0].do("CONFIG", "RESETSTAT"); err != nil {
			return err
		}
	}
	return nil
}

// departures returns how many keys have left the server since its statistics were reset.
func (s curveServer) departures(ctx context.Context) (evicted, expired int, err error) {
	info, err := s.at.nodes[0].Do(ctx, "INFO", "stats").ToString()
	return count(evictedKeys, info), count(expiredKeys, info), err
}

// judge reads the tenant's curve, once, and prints it beside the servers' hit rates.
func (t curveTrial) judge(ctx context.Context, admin api.Client) (verdict, error) {
	if err := t.tenant.replies.refusals(); err != nil {
		return verdict{}, err
	}
	fmt.Printf("\n%s: %d reads a second; the tenant itself hit %.2f%%\n", t, t.readsPerSecond, t.tenant.hitPercent())
	curve, err := admin.GetHitRateCurve(ctx, t.tenantName())
	if err != nil {
		fmt.Println("it has no curve:", err) // and so it misses the target
	}
	fmt.Printf("%8s %9s %9s %11s %9s %10s %10s\n", "room", "Valkey", "curve", "difference", "keys", "evicted", "expired")
	var distances []float64
	for _, server := range t.servers {
		keys, errKeys := server.keys()
		evicted, expired, err := server.departures(ctx)
		if err := errors.Join(err, errKeys, server.replies.refusals()); err != nil {
			return verdict{}, err
		}
		predicted := hitPercentAt(curve.Items, server.room)
		difference := predicted - server.hitPercent()
		distances = append(distances, math.Abs(difference))
		fmt.Printf("%4d MiB %8.2f%% %8.2f%% %+11.2f %9d %10d %10d\n", server.room>>20, server.hitPercent(), predicted, difference, keys, evicted, expired)
	}
	return verdict{what: "curve's mean distance from real servers, " + t.name, value: sum(distances) / float64(len(distances)), limit: 2, unit: " points"}, nil
}

// hitPercentAt is NaN, which meets no target, if the curve has no point at that size.
func hitPercentAt(curve []usage.CurvePoint, bytes int) float64 {
	at := slices.IndexFunc(curve, func(p usage.CurvePoint) bool { return p.MemoryBytes == int64(bytes) })
	if at < 0 {
		return math.NaN()
	}
	return 100 * curve[at].HitRate
}
