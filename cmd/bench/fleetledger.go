package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// leaseAtScale has many gateways' shares of one tenant's rate renewed on a real node.
func leaseAtScale(ctx context.Context, host *devstack.Host) (err error) {
	node, err := host.StartPlainValkey(ctx)
	if err != nil {
		return err
	}
	loops, err := loop.Start(1)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, loops.Close()) }()
	group := loops.NewGroup()
	user := snapshot.User{Name: "default", Password: "any"}
	cluster := backend.NewCluster(snapshot.Cluster{Name: "ledger", Kind: snapshot.KindStandalone, Addrs: []string{node.Addr}, Gateway: user}, group, nil, slog.New(slog.DiscardHandler))
	defer cluster.Close()
	pool := backend.NewConnPool(cluster, group, backend.Profile{User: user, Version: resp.V2, MaxReply: 1 << 20})
	defer pool.Close()
	router := func() *route.Router {
		return route.NewRouter(&route.Map{Clusters: []*backend.Cluster{cluster}}, []*backend.ConnPool{pool}, route.Settings{Task: group.NewTask(), Version: resp.V2, MaxReply: 1 << 20})
	}
	fmt.Printf("\n%-44s %8s %8s\n", "a tenant that sends twice its quota", "admitted", "ledger")
	for _, gateways := range []int{fleetGateways / fleetPools, 100, fleetGateways} {
		admitted, percent, err := overdraw(ctx, gateways, router, node.PID())
		if err != nil {
			return err
		}
		fmt.Printf("%-44s %7.2f× %7.1f%% of a core\n", fmt.Sprint("through ", gateways, " gateways"), admitted, percent)
	}
	return nil
}

// overdraw returns the part of the quota that was admitted, and the CPU of the ledger's node.
func overdraw(ctx context.Context, gateways int, router func() *route.Router, node int) (admitted, percent float64, err error) {
	const rate, settle, window, step = 1_000_000, 3 * time.Second, 5 * time.Second, 10 * time.Millisecond
	shares := make([]*quota.Shares, gateways)
	for i := range shares {
		book := ledger.New(snapshot.TenantID(gateways), router, slog.Default())
		shares[i] = quota.New(snapshot.Quota{OpsPerSecond: rate, BytesPerSecond: 1 << 40, Connections: 10_000},
			func(claim ledger.ShareRequest) (ledger.Share, bool) {
				return book.RequestShare(fmt.Sprint("gateway-", i), claim)
			})
		defer shares[i].Close()
	}
	send := func(while time.Duration) (ops int) {
		cost := quota.Cost{Ops: int(2 * rate * step.Seconds() / float64(gateways))}
		for end, tick := time.Now().Add(while), time.Tick(step); time.Now().Before(end) && ctx.Err() == nil; <-tick {
			for _, s := range shares {
				if wait, _ := s.Take(time.Now(), cost, 0); wait == 0 {
					ops += cost.Ops
				}
			}
		}
		return ops
	}
	send(settle)
	before, err := cpuSeconds(node)
	if err != nil {
		return 0, 0, err
	}
	ops := send(window)
	after, err := cpuSeconds(node)
	return float64(ops) / rate / window.Seconds(), 100 * (after - before) / window.Seconds(), err
}
