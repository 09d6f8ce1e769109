package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
)

const countScript = `#!lua flags=no-writes,allow-cross-slot-keys
local bytes = 0
for _, key in ipairs(redis.call('KEYS', '*')) do
  bytes = bytes + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', '0') + 32
end
return bytes`

var (
	usedDatabase = regexp.MustCompile(`(?m)^db(\d+):`)
	datasetBytes = regexp.MustCompile(`(?m)^used_memory_dataset:(\d+)`)
)

// countableCluster does not take the count for a runaway script.
func countableCluster() devstack.ClusterOptions {
	return devstack.ClusterOptions{Settings: devstack.Settings{"busy-reply-threshold": "5000"}}
}

// census counts an application's memory on the nodes themselves, without trusting the gateway. The use
// is MEMORY USAGE plus 32 bytes for every key, and one script on each node adds it up.
type census struct {
	endpoint
	// stored is the database's number on the nodes.
	stored int
}

// newCensus finds an application's database by where a key of its own turns up.
func newCensus(ctx context.Context, of endpoint) (census, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c, err := dial(ctx, of)
	if err != nil {
		return census{}, err
	}
	marker := rand.Text()
	if _, err := c.do("SET", marker, ""); err != nil {
		return census{}, err
	}
	for _, node := range of.nodes {
		info, err := node.Do(ctx, "INFO", "keyspace").ToString()
		if err != nil {
			return census{}, fmt.Errorf("list the databases of %s: %w", node.Name(), err)
		}
		for _, match := range usedDatabase.FindAllStringSubmatch(info, -1) {
			database, _ := strconv.Atoi(match[1]) // the pattern admits only digits
			// The nodes that lack its slot answer with an error.
			if deleted, _ := node.DoIn(ctx, database, "DEL", marker).AsInt64(); deleted == 1 {
				return census{endpoint: of, stored: database}, nil
			}
		}
	}
	return census{}, errors.New("a key that was just written is on no node")
}

// count returns the use at one instant. The gateway is paused meanwhile, or each
// node would be caught at another stage of an eviction. CLIENT PAUSE will not do:
// after it, Valkey 9.1.0 can leave the rest of a pipeline unanswered.
func (c census) count(ctx context.Context) (bytes int, err error) {
	if c.gateway != nil {
		if err := c.gateway.Pause(); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, c.gateway.Resume()) }()
	}
	return sumOver(c.nodes, func(node *devstack.Node) (int, error) {
		bytes, err := node.DoIn(ctx, c.stored, "EVAL_RO", countScript, "0").AsInt64()
		return int(bytes), err
	})
}

// peak returns the highest count until stop is closed. Counting stalls the nodes, so regular counts take
// only a tenth of the time. The nodes' own totals are read every 5 ms, and bring on a further count when
// they suggest a new peak between the quota and the limit. A shorter peak can be missed.
func (c census) peak(ctx context.Context, quota, limit int, stop <-chan struct{}) (peak int, err error) {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	var due time.Time
	var overhead int // of the totals over the last count
	for {
		total, err := sumInfo(ctx, c.nodes, "memory", datasetBytes)
		if err != nil {
			return 0, err
		}
		rising := peak <= limit && total-overhead > max(peak, quota)+quota/100
		if began := time.Now(); rising || began.After(due) {
			bytes, err := c.count(ctx)
			if err != nil {
				return 0, err
			}
			peak, overhead, due = max(peak, bytes), total-bytes, began.Add(10*time.Since(began))
		}
		select {
		case <-stop:
			last, err := c.count(ctx)
			return max(peak, last), err
		case <-ticker.C:
		}
	}
}

// sumInfo adds up one field of a section of INFO.
func sumInfo(ctx context.Context, nodes []*devstack.Node, section string, field *regexp.Regexp) (int, error) {
	return sumOver(nodes, func(node *devstack.Node) (int, error) {
		info, err := node.Do(ctx, "INFO", section).ToString()
		return count(field, info), err
	})
}

// sumOver asks all nodes at once.
func sumOver(nodes []*devstack.Node, ask func(*devstack.Node) (int, error)) (sum int, err error) {
	var group errgroup.Group
	answers := make([]int, len(nodes))
	for i, node := range nodes {
		group.Go(func() (err error) {
			if answers[i], err = ask(node); err != nil {
				return fmt.Errorf("ask %s: %w", node.Name(), err)
			}
			return nil
		})
	}
	err = group.Wait()
	for _, answer := range answers {
		sum += answer
	}
	return sum, err
}
