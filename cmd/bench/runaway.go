package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

// runaway is a script that takes far too much of a node's time or memory.
type runaway struct {
	name, source string
	// bounded, if not empty, replaces an endless source on a bare Valkey, and ends after two seconds.
	bounded string
	keys    int
}

func runaways() []runaway {
	looping := func(name, body string, keys int) runaway {
		const write = "redis.call('SET', 'k', 'v') "
		return runaway{name, write + "while true do " + body + " end", write + "local t = os.clock() while os.clock() - t < 2 do " + body + " end", keys}
	}
	return []runaway{
		looping("endless loop", "", 0),
		looping("loop of KEYS", "redis.call('KEYS', '*')", 200_000),
		{name: "string.rep", source: "return #string.rep('x', 2^28)"},
		{name: "20 million tables", source: "local t = {} for i = 1, 2e7 do t[i] = {} end return #t"},
		{name: "string.find", source: "return string.find(string.rep('a', 1200), '.-.-b')"},
	}
}

// runawayScripts runs each of runaways once, beside the neighbour of slowCommands. It measures the
// neighbour's longest wait and the growth of the node's resident memory, against the default limits on
// scripts. A script stops only between two commands, so one slow KEYS can take its loop past the target.
//
// Each script has new servers, since a node keeps memory that it once took, and may not recover at all.
func runawayScripts(ctx context.Context, _ *devstack.Host, s settings) (verdicts []verdict, err error) {
	fmt.Printf("%-32s %22s %7s %16s  %s\n", "", "neighbour: longest ms", "errors", "node grew by MiB", "the script's reply")
	for _, r := range runaways() {
		found, err := scenario{run: r.compare}.runAlone(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
		verdicts = append(verdicts, found...)
	}
	return verdicts, nil
}

func (r runaway) compare(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	p, err := startSharedNode(ctx, host, s)
	if err != nil {
		return nil, err
	}
	var ours neighbours
	for i, name := range []string{"careless", "neighbour"} {
		if ours[i], err = p.addSingle(ctx, name, 128<<20, ""); err != nil {
			return nil, err
		}
	}
	verdicts, err := r.beside(ctx, ours)
	if err != nil {
		return nil, err
	}
	bare, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	if r.bounded != "" {
		r.source = r.bounded
	}
	_, err = r.beside(ctx, neighbours{bare, bare.nextDoor()})
	return verdicts, err
}

// beside runs the script once as the first of pair, prints the outcome, and kills the node.
func (r runaway) beside(ctx context.Context, pair neighbours) (_ []verdict, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	node := pair[0].nodes[0]
	defer func() { err = errors.Join(err, node.Kill()) }()
	keys := collection{[]string{"MSET"}, r.keys, func(i int) []string { return []string{"key:" + strconv.Itoa(i), "v"} }}
	if err := fillWith(ctx, pair[0], keys); err != nil {
		return nil, err
	}
	c, err := dial(ctx, pair[0])
	if err != nil {
		return nil, err
	}
	before, err := processStatus(node.PID())
	if err != nil {
		return nil, err
	}
	outcome := "no error"
	seen, err := standBy(ctx, pair[1], func(ctx context.Context) error {
		err := c.exchange(1, fixed("EVAL", r.source, "0"), func(reply []byte) {
			if resp.IsError(reply) {
				outcome = string(resp.Text(reply))
			}
		})
		// The node may go on after the reply: with the script, or with collecting its garbage.
		return errors.Join(err, sleep(ctx, time.Second))
	})
	if err != nil {
		return nil, err
	}
	after, err := processStatus(node.PID())
	if err != nil {
		return nil, err
	}
	grew := float64(after.VmHWM) - float64(before.VmRSS)
	fmt.Printf("%-32s %22.1f %7d %16.1f  %.70s\n", r.name+", "+pair[0].side, seen.longestMillis(), seen.errors, grew/(1<<20), outcome)
	return []verdict{
		{what: "neighbour's longest wait against max_command_ms, " + r.name, value: seen.longestMillis() / snapshot.DefaultMaxCommandMS, limit: 1.5, unit: "×"},
		{what: "node's growth against script_memory_bytes, " + r.name, value: grew / snapshot.DefaultScriptMemoryBytes, limit: 3, bound: under, unit: "×"},
		{what: "neighbour's errors, " + r.name, value: float64(seen.errors)},
	}, nil
}

// processStatus has a process's resident memory, now and at its highest.
func processStatus(pid int) (procfs.ProcStatus, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStatus{}, fmt.Errorf("read resident memory: %w", err)
	}
	return process.NewStatus()
}
