package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/tenantd/api"
)

const (
	failoverTimeout = time.Second
	writersPerNode  = 2
)

// failover measures what clients see when a primary is lost. A tenant writes to each of four primaries,
// which have a replica each. Two primaries are lost, one by SIGKILL and one by SIGSTOP. The other two
// are then lost in the same ways, with tenantd and Postgres stopped.
//
// The targets are bounds, so each figure is the worst of the four trials. The times are those of single
// commands, and one pause of the machine can break the target for an open breaker. The slowest write on
// a healthy node is printed to show such pauses.
func failover(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	const trials = 4
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	stack, err := host.StartStack(ctx, devstack.StackOptions{
		Binary: s.Binary, GatewayFlags: s.GatewayFlag, Clusters: []devstack.ClusterOptions{{Name: "alpha", Primaries: trials, Replicas: 1}},
	})
	if err != nil {
		return nil, err
	}
	tenant, err := stack.API.CreateTenant(ctx, api.NewTenant{Name: "failover", Team: devstack.Demo, Policy: api.PolicyPatch{TimeoutMS: new(failoverTimeout.Milliseconds())}})
	if err != nil {
		return nil, err
	}
	writers, err := newWriters(ctx, stack, tenant)
	for _, w := range writers {
		defer w.client.Close()
	}
	if err != nil {
		return nil, err
	}

	var worst outage
	for i, victim := range stack.Clusters[0].Primaries() {
		name, harm := "kill -9", victim.Kill
		if i%2 == 1 {
			name, harm = "SIGSTOP", victim.Pause
		}
		if i >= trials/2 {
			name += ", no control plane"
			if err := errors.Join(stack.Tenantd.Kill(), stack.Postgres.Stop()); err != nil {
				return nil, err
			}
		}
		o, err := loseNode(ctx, stack, writers, victim, harm)
		if err = errors.Join(err, victim.Kill()); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		fmt.Printf("%-26s %6d writes, %d errors elsewhere, slowest %.0f ms, %.1f ms with the breaker open (%.1f ms on healthy nodes), served %.0f ms after promotion\n",
			name, o.writes, o.elsewhere, millis(o.slowest), millis(o.whileOpen), millis(o.healthy), millis(o.recovery))
		worst.elsewhere += o.elsewhere
		worst.slowest, worst.whileOpen, worst.recovery = max(worst.slowest, o.slowest), max(worst.whileOpen, o.whileOpen), max(worst.recovery, o.recovery)
	}
	return []verdict{
		{what: "errors on other nodes' keys in a failover", value: float64(worst.elsewhere)},
		{what: "worst answer past its deadline", value: millis(max(worst.slowest-failoverTimeout, 0)), limit: 100, unit: " ms"},
		{what: "worst answer with the breaker open", value: millis(worst.whileOpen), limit: 10, unit: " ms"},
		{what: "worst time from promotion to service", value: millis(worst.recovery), limit: 1000, unit: " ms"},
	}, nil
}

// writer is a connection that writes one key.
type writer struct {
	client valkey.Client
	key    string
	node   *devstack.Node // the key's first primary
}

type write struct {
	began, ended time.Time
	failed       bool
}

func newWriters(ctx context.Context, stack *devstack.Stack, tenant api.CreatedTenant) (writers []writer, err error) {
	cluster, gateway := stack.Clusters[0], stack.Gateways[0]
	have := make(map[*devstack.Node]int)
	for i := 0; len(writers) < writersPerNode*len(cluster.Primaries()); i++ {
		w := writer{key: fmt.Sprint("key", i)}
		if w.node, err = cluster.Owner(ctx, keyhash.Slot([]byte(w.key))); err != nil {
			return writers, err
		}
		if have[w.node]++; have[w.node] > writersPerNode {
			continue
		}
		if w.client, err = gateway.Access(tenant.Credential).Dial(gateway.Addr); err != nil {
			return writers, err
		}
		writers = append(writers, w)
	}
	return writers, nil
}

func (w writer) run(ctx context.Context, until <-chan struct{}) (writes []write) {
	for {
		began := time.Now()
		err := w.client.Do(ctx, w.client.B().Set().Key(w.key).Value(strings.Repeat("v", 256)).Build()).Error()
		writes = append(writes, write{began, time.Now(), err != nil})
		select {
		case <-until:
			return writes
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// outage is what clients saw of the loss of a primary.
type outage struct {
	writes, elsewhere            int
	slowest, whileOpen, recovery time.Duration
	// healthy is the slowest write on another node, which shows the machine's own pauses.
	healthy time.Duration
}

func loseNode(ctx context.Context, stack *devstack.Stack, writers []writer, victim *devstack.Node, harm func() error) (o outage, err error) {
	stop, writes := make(chan struct{}), make([][]write, len(writers))
	var running sync.WaitGroup
	for i, w := range writers {
		running.Go(func() { writes[i] = w.run(ctx, stop) })
	}
	time.Sleep(time.Second)
	opened, promoted, err := watchFailover(ctx, stack, victim, harm)
	time.Sleep(2 * time.Second)
	close(stop)
	if running.Wait(); err != nil {
		return o, err
	}
	for i, w := range writers {
		lastFailure := -1
		for j, write := range writes[i] {
			took := write.ended.Sub(write.began)
			if w.node != victim {
				o.healthy = max(o.healthy, took)
			}
			if o.writes, o.slowest = o.writes+1, max(o.slowest, took); !write.failed {
				continue
			}
			if lastFailure = j; w.node != victim {
				o.elsewhere++
			} else if write.began.After(opened) {
				o.whileOpen = max(o.whileOpen, took)
			}
		}
		if w.node != victim {
			continue
		}
		if lastFailure+1 == len(writes[i]) {
			return o, errors.New("service did not return within 2 s of the promotion")
		}
		o.recovery = max(o.recovery, writes[i][lastFailure+1].ended.Sub(promoted))
	}
	if o.whileOpen == 0 {
		return o, errors.New("no write met the open breaker")
	}
	return o, nil
}

// watchFailover harms a primary, and returns when its breaker was first seen
// open, and when its replica was last seen to be one.
func watchFailover(ctx context.Context, stack *devstack.Stack, victim *devstack.Node, harm func() error) (opened, promoted time.Time, err error) {
	replica := stack.Clusters[0].Replicas(victim)[0]
	for err = harm(); err == nil; time.Sleep(10 * time.Millisecond) {
		var text string
		if opened.IsZero() {
			if text, err = stack.Gateways[0].HTTP.Text(ctx, "/metrics"); strings.Contains(text, `down_primaries{cluster="alpha"} 1`) {
				opened = time.Now()
			}
		}
		if asked := time.Now(); err == nil {
			if text, err = replica.Do(ctx, "INFO", "replication").ToString(); strings.Contains(text, "role:master") {
				break
			}
			promoted = asked
		}
	}
	if err == nil && opened.IsZero() {
		err = errors.New("the breaker did not open before the promotion")
	}
	return opened, promoted, err
}
