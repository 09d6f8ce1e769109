package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/internal/devstack/tools"
)

const (
	valueBytes  = 256
	connections = 50
	keys        = 100_000
	// turnLimit ends a turn against a proxy that has stopped answering.
	turnLimit = 5 * time.Minute
)

// load is a number of SETs on random keys, followed by as many GETs.
type load struct {
	pipeline int
	requests int
}

// sample is what one turn under a load measured.
type sample struct {
	cpuMicros    float64 // for each operation
	opsPerSecond float64
	p99Millis    float64 // of SET or GET, whichever is worse
}

// fill writes every key, so that each GET returns a value.
func fill(ctx context.Context, p proxy) error {
	_, err := load{pipeline: 16, requests: keys}.generate(ctx, p, "-t", "set", "--sequential")
	return err
}

// measure runs one turn. valkey-benchmark fails on any error reply; a proxy
// that answered without doing the work is caught by the nodes' own counts.
func (l load) measure(ctx context.Context, p proxy) (sample, error) {
	for _, node := range p.nodes {
		if err := node.Do(ctx, "CONFIG", "RESETSTAT").Error(); err != nil {
			return sample{}, fmt.Errorf("reset the counts of %s: %w", node.Name(), err)
		}
	}
	before, err := cpuSeconds(p.pid)
	if err != nil {
		return sample{}, err
	}
	report, err := l.generate(ctx, p, "-t", "set,get")
	if err != nil {
		return sample{}, err
	}
	after, err := cpuSeconds(p.pid)
	if err != nil {
		return sample{}, err
	}
	if err := l.checkServed(ctx, p); err != nil {
		return sample{}, err
	}
	s, err := parseReport(report)
	s.cpuMicros = (after - before) * 1e6 / float64(2*l.requests)
	return s, err
}

// generate runs valkey-benchmark and returns its CSV report.
func (l load) generate(ctx context.Context, p proxy, flags ...string) ([]byte, error) {
	bin, err := tools.Valkey().Find(ctx)
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(p.addr)
	if err != nil {
		return nil, err
	}
	flags = append(flags, "--csv", "-h", host, "-p", port, "-n", strconv.Itoa(l.requests), "-P", strconv.Itoa(l.pipeline),
		"-c", strconv.Itoa(connections), "-d", strconv.Itoa(valueBytes), "-r", strconv.Itoa(keys))
	if p.secret != "" {
		// It takes a password in no other way. This one dies with the scenario.
		flags = append(flags, "-a", p.secret)
	}
	ctx, cancel := context.WithTimeout(ctx, turnLimit)
	defer cancel()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "valkey-benchmark"), flags...)
	cmd.Stderr = &complaints
	report, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("valkey-benchmark against %s: %w\n%s", p.name, errors.Join(err, ctx.Err()), strings.TrimSpace(complaints.String()))
	}
	return report, nil
}

var (
	setCalls = regexp.MustCompile(`(?m)^cmdstat_set:calls=(\d+)`)
	getHits  = regexp.MustCompile(`(?m)^keyspace_hits:(\d+)`)
)

func (l load) checkServed(ctx context.Context, p proxy) error {
	var sets, hits int
	for _, node := range p.nodes {
		info, err := node.Do(ctx, "INFO", "stats", "commandstats").ToString()
		if err != nil {
			return fmt.Errorf("read the counts of %s: %w", node.Name(), err)
		}
		sets += count(setCalls, info)
		hits += count(getHits, info)
	}
	// valkey-benchmark hangs up with its last pipelines still in flight.
	if least := l.requests - connections*l.pipeline; sets < least || hits < least {
		return fmt.Errorf("of %d requests each, the nodes behind %s ran %d SETs and had a value for %d GETs", l.requests, p.name, sets, hits)
	}
	return nil
}

func count(field *regexp.Regexp, info string) int {
	match := field.FindStringSubmatch(info)
	if match == nil {
		return 0 // INFO leaves out commands that never ran
	}
	n, _ := strconv.Atoi(match[1]) // the pattern admits only digits
	return n
}

// parseReport joins the rows of valkey-benchmark's CSV, which cover equal
// numbers of requests.
func parseReport(report []byte) (sample, error) {
	rows, err := csv.NewReader(bytes.NewReader(report)).ReadAll()
	if err != nil || len(rows) < 2 {
		return sample{}, fmt.Errorf("valkey-benchmark's report is not a table: %q", report)
	}
	rateColumn, p99Column := slices.Index(rows[0], "rps"), slices.Index(rows[0], "p99_latency_ms")
	if rateColumn < 0 || p99Column < 0 {
		return sample{}, fmt.Errorf("valkey-benchmark's report lacks rps or p99_latency_ms: %q", rows[0])
	}
	var s sample
	var secondsPerRequest float64
	for _, row := range rows[1:] {
		rate, errRate := strconv.ParseFloat(row[rateColumn], 64)
		p99, errP99 := strconv.ParseFloat(row[p99Column], 64)
		if err := errors.Join(errRate, errP99); err != nil {
			return sample{}, fmt.Errorf("read valkey-benchmark's report: %w", err)
		}
		secondsPerRequest += 1 / rate
		s.p99Millis = max(s.p99Millis, p99)
	}
	s.opsPerSecond = float64(len(rows)-1) / secondsPerRequest
	return s, nil
}
