package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/gateway/resp"
)

// A bare Valkey has a shorter turn, since after the turn it still has to run every connection's last command.
const slowTurn, bareSlowTurn = 6 * time.Second, time.Second

// slowCommands measures what each of slowLoads does to a neighbour on the same standalone node, and then
// on a bare Valkey. A tenant with default policies repeats one slow command for slowTurn. Those of its
// commands that do not get a turn on the node are throttled.
//
// The neighbour sends SETs at bystanderRate without waiting for replies. The share of its SETs that take
// longer than keptWaiting is therefore the share of the time for which it is kept waiting. Its longest
// wait is compared with the longest command in the node's own log.
func slowCommands(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	p, err := startSharedNode(ctx, host, s)
	if err != nil {
		return nil, err
	}
	second, err := p.StartGateway(ctx, s.GatewayFlag...)
	if err != nil {
		return nil, err
	}
	neighbour, err := p.addSingle(ctx, "neighbour", quotaBytes, "")
	if err != nil {
		return nil, err
	}
	bareNeighbour, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	idle, err := standBy(ctx, neighbour, lasting(slowTurn/2))
	if err != nil {
		return nil, err
	}
	fmt.Printf("a neighbour sends %d SETs a second, and is kept waiting by one that takes over %v\n", bystanderRate, keptWaiting)
	fmt.Printf("with no load its longest wait is %.1f ms, and it is kept waiting %.1f%% of the time\n\n", idle.longestMillis(), idle.percentWaiting(slowTurn/2))
	fmt.Printf("%-32s %9s %11s %22s %8s %7s %14s %10s %8s %7s\n", "", "alone ms", "longest ms", "neighbour: longest ms", "waiting", "errors", "careless: ran", "throttled", "refused", "failed")

	var verdicts []verdict
	bare := bareNeighbour
	for i, load := range slowLoads() {
		careless, err := p.addSingle(ctx, fmt.Sprint("careless-", i), 256<<20, "")
		if err != nil {
			return nil, err
		}
		elsewhere := careless
		elsewhere.addr, elsewhere.gateway = second.Addr, second
		found, err := load.beside(ctx, neighbour, slowTurn, []endpoint{careless, elsewhere}[:load.gateways])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", load.name, err)
		}
		if verdicts = append(verdicts, found...); load.gateways > 1 {
			continue
		}
		bare = bare.nextDoor()
		if _, err := load.beside(ctx, bareNeighbour, bareSlowTurn, []endpoint{bare}); err != nil {
			return nil, fmt.Errorf("%s on a bare Valkey: %w", load.name, err)
		}
	}
	return verdicts, nil
}

// beside runs the load for a turn, from each of the careless tenant's places, and prints the outcome.
func (l slowLoad) beside(ctx context.Context, neighbour endpoint, turn time.Duration, careless []endpoint) ([]verdict, error) {
	if err := fillWith(ctx, careless[0], l.data...); err != nil {
		return nil, err
	}
	alone, err := l.aloneMillis(ctx, careless[0])
	if err != nil {
		return nil, err
	}
	node := neighbour.nodes[0]
	if err := node.Do(ctx, "COMMANDLOG", "RESET", "SLOW").Error(); err != nil {
		return nil, err
	}
	var got fates
	seen, err := standBy(ctx, neighbour, func(ctx context.Context) error {
		group, groupCtx := errgroup.WithContext(ctx)
		for _, place := range careless {
			load := crowd{to: place, connections: l.connections / len(careless), step: func(c *client, _ *tally) error {
				return c.exchange(l.pipeline, fixed(l.command...), got.count)
			}}
			group.Go(func() error { return load.during(groupCtx, lasting(turn)) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return awaitQuiet(ctx, node)
	})
	if err != nil {
		return nil, err
	}
	// One command's time varies twofold from run to run, so the longest wait is set against the longest run.
	longest, err := longestLogged(ctx, node)
	if err != nil {
		return nil, err
	}
	fmt.Printf("%-32s %9.1f %11.1f %22.1f %7.1f%% %7d %14d %10d %8d %7d\n", l.name+", "+neighbour.side, alone, millis(longest), seen.longestMillis(), seen.percentWaiting(turn),
		seen.errors, got.ran.Load(), got.throttled.Load(), got.refused.Load(), got.failed.Load())
	return []verdict{
		{what: "neighbour's longest wait beyond one command, " + l.name, value: seen.longestMillis() - millis(longest), limit: 50, unit: " ms"},
		{what: "time that the neighbour is kept waiting, " + l.name, value: seen.percentWaiting(turn), limit: 30, bound: under, unit: "%"},
		{what: "neighbour's errors, " + l.name, value: float64(seen.errors)},
	}, nil
}

// awaitQuiet returns once a node answers promptly. Commands that timed out can keep it busy for long.
func awaitQuiet(ctx context.Context, node *devstack.Node) error {
	ctx, cancel := context.WithTimeout(ctx, turnLimit)
	defer cancel()
	for {
		began := time.Now()
		if node.Do(ctx, "PING").Error() == nil && time.Since(began) < 5*keptWaiting {
			return nil
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("wait for %s to be quiet: %w", node.Name(), err)
		}
	}
}

// aloneMillis returns how long one command keeps the node, by the node's own log of slow
// commands. It is the median of three, and 0 for a command that is refused or takes under 1 ms.
func (l slowLoad) aloneMillis(ctx context.Context, at endpoint) (float64, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c, err := dial(ctx, at)
	if err != nil {
		return 0, err
	}
	node := at.nodes[0]
	if err := node.Do(ctx, "CONFIG", "SET", "commandlog-execution-slower-than", "1000", "commandlog-slow-execution-max-len", "10000").Error(); err != nil {
		return 0, err
	}
	var times []float64
	for len(times) < 3 {
		if err := node.Do(ctx, "COMMANDLOG", "RESET", "SLOW").Error(); err != nil {
			return 0, err
		}
		var got fates
		if err := c.exchange(1, fixed(l.command...), got.count); err != nil {
			return 0, err
		}
		if got.throttled.Load() > 0 {
			continue
		}
		longest, err := longestLogged(ctx, node)
		if err != nil {
			return 0, err
		}
		if times = append(times, millis(longest)); longest > time.Second {
			break // one is enough to know
		}
	}
	return median(times), nil
}

func longestLogged(ctx context.Context, node *devstack.Node) (longest time.Duration, err error) {
	entries, err := node.Do(ctx, "COMMANDLOG", "GET", "-1", "SLOW").ToArray()
	for _, entry := range entries {
		fields, err := entry.ToArray()
		if err != nil {
			return 0, err
		}
		micros, err := fields[2].AsInt64()
		if err != nil {
			return 0, err
		}
		longest = max(longest, time.Duration(micros)*time.Microsecond)
	}
	return longest, err
}

// fates counts what became of a careless tenant's commands. It is safe for concurrent use.
type fates struct {
	// refused are those that got ERR, and failed those that got any other error, such as TIMEOUT.
	ran, throttled, refused, failed atomic.Int64
}

func (f *fates) count(reply []byte) {
	switch {
	case !resp.IsError(reply):
		f.ran.Add(1)
	case throttled(reply):
		f.throttled.Add(1)
	case string(resp.ErrorCode(reply)) == "ERR":
		f.refused.Add(1)
	default:
		f.failed.Add(1)
	}
}
