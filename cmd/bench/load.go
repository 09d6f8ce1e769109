package main

import (
	"bytes"
	"cmp"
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

	"example.com/leasehold/cmd/leasehold/devstack/tools"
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
	pipeline, requests, connections, valueBytes, keys int
	// width, if not 0, puts MGETs of so many keys in place of both.
	width int
	// own has this program generate it, with each connection as another tenant.
	// valkey-benchmark has one address, and rounds short times.
	own bool
	// failures, unless nil, counts the errors of an own load, which then do not end it.
	failures *failures
}

// standard returns the load that the others are variations of.
func standard(pipeline, requests int) load {
	return load{pipeline: pipeline, requests: requests, connections: connections, valueBytes: valueBytes, keys: keys}
}

func (l load) with(change func(*load)) load {
	change(&l)
	return l
}

func (l load) tenants() int {
	if l.own {
		return l.connections
	}
	return 1
}

func (l load) String() string {
	what := fmt.Sprintf("%d SETs then as many GETs", l.requests)
	if l.width > 0 {
		what = fmt.Sprintf("%d MGETs of %d keys", l.requests, l.width)
	}
	return fmt.Sprintf("%s: %d bytes, %d keys, %d tenants, %d connections, pipeline %d", what, l.valueBytes, l.keys, l.tenants(), l.connections, l.pipeline)
}

// sample is what one turn under a load measured.
type sample struct {
	cost         // for each command
	opsPerSecond float64
	// Of SET or GET, whichever is worse.
	p50Millis, p99Millis float64
}

// fill writes every key, so that each GET returns a value.
func (l load) fill(ctx context.Context, p proxy) error {
	if l.requests, l.pipeline = l.keys, 16; !l.own {
		_, err := l.generate(ctx, p, "-t", "set", "--sequential")
		return err
	}
	_, err := l.drive(ctx, p, l.everyKey)
	return err
}

// everyKey makes the SETs with which one connection of an own load fills its tenant.
func (l load) everyKey() command {
	return onKey("SET", workingPrefix, counting(), filler(l.valueBytes))
}

// measure runs one turn. An error reply fails the turn, unless the load counts errors. The nodes' own
// counts catch a proxy that answered without doing the work.
func (l load) measure(ctx context.Context, p proxy) (sample, error) {
	for _, node := range p.nodes {
		if err := node.Do(ctx, "CONFIG", "RESETSTAT").Error(); err != nil {
			return sample{}, fmt.Errorf("reset the counts of %s: %w", node.Name(), err)
		}
	}
	before, err := costSoFar(p.pid)
	if err != nil {
		return sample{}, err
	}
	s, commands, err := l.turn(ctx, p)
	if err != nil {
		return sample{}, err
	}
	after, err := costSoFar(p.pid)
	s.cost = after.since(before, commands)
	if l.failures != nil && l.failures.total() > 0 {
		return s, err // the nodes lack what was refused, and the errors already miss a target
	}
	return s, cmp.Or(err, l.checkServed(ctx, p))
}

func (l load) turn(ctx context.Context, p proxy) (s sample, commands int, err error) {
	tests, commands := []string{"-t", "set,get"}, 2*l.requests
	if l.own {
		some := uniform(l.keys / l.connections)
		s, err = l.drive(ctx, p,
			func() command { return onKey("SET", workingPrefix, some, filler(l.valueBytes)) },
			func() command { return onKey("GET", workingPrefix, some) })
		return s, commands, err
	}
	if l.width > 0 {
		tests, commands = append([]string{"MGET"}, slices.Repeat([]string{"key:__rand_int__"}, l.width)...), l.requests
	}
	report, err := l.generate(ctx, p, tests...)
	if err == nil {
		s, err = parseReport(report)
	}
	return s, commands, err
}

// generate runs valkey-benchmark and returns its CSV report.
func (l load) generate(ctx context.Context, p proxy, tests ...string) ([]byte, error) {
	bin, err := tools.Valkey().Find(ctx)
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(p.places[0].addr)
	if err != nil {
		return nil, err
	}
	flags := []string{"--csv", "-h", host, "-p", port, "-n", strconv.Itoa(l.requests), "-P", strconv.Itoa(l.pipeline),
		"-c", strconv.Itoa(l.connections), "-d", strconv.Itoa(l.valueBytes), "-r", strconv.Itoa(l.keys)}
	if secret := p.places[0].secret; secret != "" {
		// It takes a password in no other way. This one dies with the scenario.
		flags = append(flags, "-a", secret)
	}
	if caFile := p.places[0].caFile; caFile != "" {
		flags = append(flags, "--tls", "--cacert", caFile)
	}
	ctx, cancel := context.WithTimeout(ctx, turnLimit)
	defer cancel()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "valkey-benchmark"), append(flags, tests...)...)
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
	if least := l.requests - l.connections*l.pipeline; l.width == 0 && sets < least || hits < least*max(1, l.width) {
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
	rateColumn, p50Column, p99Column := slices.Index(rows[0], "rps"), slices.Index(rows[0], "p50_latency_ms"), slices.Index(rows[0], "p99_latency_ms")
	if min(rateColumn, p50Column, p99Column) < 0 {
		return sample{}, fmt.Errorf("valkey-benchmark's report lacks rps, p50_latency_ms or p99_latency_ms: %q", rows[0])
	}
	var s sample
	var secondsPerRequest float64
	for _, row := range rows[1:] {
		rate, errRate := strconv.ParseFloat(row[rateColumn], 64)
		p50, errP50 := strconv.ParseFloat(row[p50Column], 64)
		p99, errP99 := strconv.ParseFloat(row[p99Column], 64)
		if err := errors.Join(errRate, errP50, errP99); err != nil {
			return sample{}, fmt.Errorf("read valkey-benchmark's report: %w", err)
		}
		secondsPerRequest += 1 / rate
		s.p50Millis, s.p99Millis = max(s.p50Millis, p50), max(s.p99Millis, p99)
	}
	s.opsPerSecond = float64(len(rows)-1) / secondsPerRequest
	return s, nil
}
