package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/gateway/resp"
)

var usedMemory = regexp.MustCompile(`(?m)^used_memory:(\d+)`)

// readCount is what some reads found.
type readCount struct{ reads, misses int }

func (r readCount) plus(other readCount) readCount {
	return readCount{r.reads + other.reads, r.misses + other.misses}
}

// missPercent is NaN for no reads, which meets no target.
func (r readCount) missPercent() float64 { return 100 * float64(r.misses) / float64(r.reads) }

func (r readCount) hitPercent() float64 { return 100 - r.missPercent() }

// cache is one place where an application caches its items. A SET follows each miss.
type cache struct {
	at    endpoint
	items catalog
	// clients take turns, a batch each.
	clients []*client
	batches int

	replies tally
	readCount
}

// openCache connects to each of the ways to reach one cache.
func openCache(ctx context.Context, items catalog, ways ...endpoint) (*cache, error) {
	c := &cache{at: ways[0], items: items}
	for _, way := range ways {
		client, err := dial(ctx, way)
		if err != nil {
			return nil, err
		}
		c.clients = append(c.clients, client)
	}
	return c, nil
}

// startCacheWithRoom starts a bare Valkey with allkeys-lru that has room bytes for data. Its
// maxmemory is higher by overhead, which is what it uses when it is empty and has its connections.
func startCacheWithRoom(ctx context.Context, host *devstack.Host, items catalog, room int) (c *cache, overhead int, err error) {
	bare, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, 0, err
	}
	if c, err = openCache(ctx, items, bare); err != nil {
		return nil, 0, err
	}
	// A command's statistics take memory from its first use.
	for _, args := range [][]string{{"SET", "first", ""}, {"GET", "first"}, {"DEL", "first"}, {"INFO", "memory"}} {
		if _, err := c.clients[0].do(args...); err != nil {
			return nil, 0, err
		}
	}
	if overhead, err = sumInfo(ctx, bare.nodes, "memory", usedMemory); err != nil {
		return nil, 0, err
	}
	_, err = c.clients[0].do("CONFIG", "SET", "maxmemory", strconv.Itoa(room+overhead))
	return c, overhead, err
}

// nextClient gives the client whose turn it is a new deadline, since a whole run can outlast one.
func (c *cache) nextClient() (*client, error) {
	c.batches++
	client := c.clients[c.batches%len(c.clients)]
	return client, client.conn.SetDeadline(time.Now().Add(turnLimit))
}

// read gets the items, and writes those that were missing.
func (c *cache) read(items []int) error {
	client, err := c.nextClient()
	if err != nil {
		return err
	}
	misses, err := c.items.readAside(client, items, &c.replies)
	c.readCount = c.plus(readCount{len(items), misses})
	return err
}

// write stores the items without reading them.
func (c *cache) write(items []int) error {
	client, err := c.nextClient()
	if err != nil {
		return err
	}
	return client.exchange(len(items), c.items.set(inOrder(items)), c.replies.count)
}

// takeCount returns what the reads have found since the last call.
func (c *cache) takeCount() readCount {
	found := c.readCount
	c.readCount = readCount{}
	return found
}

func (c *cache) keys() (int, error) {
	reply, err := c.clients[0].do("DBSIZE")
	keys, _ := resp.Integer(reply) // any other reply is an error
	return int(keys), err
}

// application sends the same requests, at the same time, to several caches.
type application struct {
	caches []*cache
	// draw picks the item of each read.
	draw           numbers
	readsPerSecond int
}

// send starts to give one batch to each cache.
func (a *application) send(group *errgroup.Group, items []int, do func(*cache, []int) error) {
	if len(items) == 0 {
		return
	}
	for _, c := range a.caches {
		group.Go(func() error {
			if err := do(c, items); err != nil {
				return fmt.Errorf("%s at %s: %w", c.at.side, c.at.addr, err)
			}
			return nil
		})
	}
}

// ticksPerSecond keeps batches so small that their replies take little of a small server's memory.
const ticksPerSecond = 100

// everyTick calls start for each tick of a period, and waits for what it has started. On a
// machine that cannot keep up, every tick is still made and the period takes longer.
func everyTick(ctx context.Context, period time.Duration, start func(group *errgroup.Group, tick, ticks int)) error {
	ticks, began := int(period*ticksPerSecond/time.Second), time.Now()
	for tick := range ticks {
		if err := sleep(ctx, time.Until(began.Add(time.Duration(tick)*time.Second/ticksPerSecond))); err != nil {
			return err
		}
		var group errgroup.Group
		start(&group, tick, ticks)
		if err := group.Wait(); err != nil {
			return err
		}
	}
	if took := time.Since(began); took > period+period/10 {
		fmt.Printf("(the requests of %v took %v)\n", period, took.Round(time.Second))
	}
	return nil
}

// readFor runs the applications side by side, each at its own rate.
func readFor(ctx context.Context, period time.Duration, applications []*application) error {
	return everyTick(ctx, period, func(group *errgroup.Group, tick, _ int) {
		for _, a := range applications {
			items := make([]int, a.readsPerSecond*(tick+1)/ticksPerSecond-a.readsPerSecond*tick/ticksPerSecond)
			for i := range items {
				items[i] = a.draw()
			}
			a.send(group, items, (*cache).read)
		}
	})
}
