package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

//go:embed jobs.js
var jobsProgram string

const unlockScript = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) else return 0 end"

// scriptCost measures the node's CPU for scripts that real applications run: releasing a lock, and a
// BullMQ job, which the real library adds, fetches and finishes. A bare Valkey, this build and the build
// in --baseline take turns. A ratio is the median of the rounds' ratios. Without --baseline there is no
// target.
func scriptCost(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	modules, err := findNodeModules()
	if err != nil {
		return nil, err
	}
	bare, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	if err := bare.nodes[0].Do(ctx, "CONFIG", "SET", "maxmemory-policy", "noeviction").Error(); err != nil {
		return nil, err
	}
	places := []endpoint{bare}
	for _, b := range s.builds() {
		p, err := startSharedNode(ctx, host, b.settings)
		if err != nil {
			return nil, err
		}
		place, err := p.addSingle(ctx, "bench", 256<<20, snapshot.EvictNone)
		if err != nil {
			return nil, err
		}
		place.side = b.name
		places = append(places, place)
	}

	var verdicts []verdict
	fmt.Printf("%-32s %12s %14s\n", "", "node CPU µs", "against bare")
	for _, work := range []struct {
		name string
		turn func(endpoint) (float64, error)
	}{
		{"unlock script", func(at endpoint) (float64, error) { return unlockMicros(ctx, at, int(40_000*s.Scale)) }},
		{"BullMQ job", func(at endpoint) (float64, error) { return jobMicros(ctx, at, modules, int(2000*s.Scale)) }},
	} {
		micros, err := alternate(s.Rounds, places, work.turn)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", work.name, err)
		}
		for i, place := range places {
			fmt.Printf("%-32s %12.2f %13.2f×\n", work.name+", "+place.side, median(micros[i]), median(ratios(micros[i], micros[0])))
		}
		if s.Baseline != "" {
			verdicts = append(verdicts, verdict{what: "node's CPU against the baseline's, " + work.name, value: median(ratios(micros[1], micros[2])), limit: 1.25, unit: "×"})
		}
	}
	return verdicts, nil
}

// unlockMicros takes some locks, and returns the node's CPU for releasing each.
func unlockMicros(ctx context.Context, at endpoint, locks int) (float64, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c, err := dial(ctx, at)
	if err != nil {
		return 0, err
	}
	loaded, err := c.do("SCRIPT", "LOAD", unlockScript)
	if err != nil {
		return 0, err
	}
	// There are spare locks, since each connection can send one more unlock after the count is reached.
	take := crowd{to: at, connections: 1, step: pipelined(100, onKey("SET", "lock:", counting(), "token", "PX", "600000"))}
	if err := cmp.Or(take.serve(ctx, locks+connections), take.refusals()); err != nil {
		return 0, err
	}
	sha, next := string(resp.Text(loaded)), counting()
	unlock := func(dst []byte) []byte {
		return resp.AppendCommand(dst, "EVALSHA", sha, "1", "lock:"+strconv.Itoa(next()), "token")
	}
	release := crowd{to: at, connections: connections, step: func(c *client, t *tally) error {
		if err := c.send(1, unlock); err != nil {
			return err
		}
		reply, err := c.receive()
		if deleted, _ := resp.Integer(reply); err == nil && deleted != 1 {
			return fmt.Errorf("a lock was not released: %q", reply)
		}
		t.served.Add(1)
		return err
	}}
	micros, err := nodeMicros(ctx, at.nodes, func() error { return release.serve(ctx, locks) })
	return micros / float64(release.served.Load()), err
}

// jobMicros returns the node's CPU for adding, fetching and finishing each of some jobs.
func jobMicros(ctx context.Context, at endpoint, modules string, jobs int) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, turnLimit)
	defer cancel()
	address := url.URL{Scheme: "redis", Host: at.addr}
	if at.secret != "" {
		address.User = url.UserPassword("", at.secret)
	}
	cmd := exec.CommandContext(ctx, "node", "--eval", jobsProgram)
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules, "REDIS_URL="+address.String(), "JOBS="+strconv.Itoa(jobs))
	micros, err := nodeMicros(ctx, at.nodes, func() error {
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("run BullMQ against the %s: %w\n%s", at.side, err, output)
		}
		return nil
	})
	return micros / float64(jobs), err
}

// findNodeModules returns the packages that the tests of real clients install.
func findNodeModules() (string, error) {
	pins, err := os.ReadFile("cmd/leasehold/e2e/clients/node/package-lock.json")
	if err != nil {
		return "", fmt.Errorf("run this from the top of the repository: %w", err)
	}
	cache := os.Getenv(tools.CacheVariable)
	if cache == "" {
		own, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		cache = filepath.Join(own, "leasehold")
	}
	sum := sha256.Sum256(pins)
	folder := filepath.Join(cache, fmt.Sprintf("clients-node-%x", sum[:4]))
	if _, err := os.Stat(filepath.Join(folder, ".complete")); err != nil {
		return "", fmt.Errorf("BullMQ was not found; `make test-clients` installs it: %w", err)
	}
	return filepath.Abs(filepath.Join(folder, "node_modules"))
}
