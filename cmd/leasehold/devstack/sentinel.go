package devstack

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/internal/engine"
)

const (
	sentinelCount = 3
	// Sentinels are slow to suspect a node until AwaitFailover, so that a loaded
	// machine causes no failover by itself. Both times are in milliseconds.
	slowDownAfter, quickDownAfter = "60000", "2000"
)

// startSentinels has Sentinels monitor the primary under the cluster's name, and
// waits until each knows the others and every replica.
func (c *Cluster) startSentinels(ctx context.Context) error {
	c.Sentinels = make([]*Node, sentinelCount)
	group, groupCtx := errgroup.WithContext(ctx)
	for i := range c.Sentinels {
		group.Go(func() (err error) {
			c.Sentinels[i], err = c.startSentinel(groupCtx, i)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.awaitSentinels(ctx, "to meet", func(view engine.SentinelView) bool {
		return view.Sentinels == sentinelCount && len(view.Readable) == c.options.Replicas && view.Quorate && !view.Down
	})
}

func (c *Cluster) startSentinel(ctx context.Context, index int) (*Node, error) {
	port, err := c.host.ReservePorts(1)
	if err != nil {
		return nil, err
	}
	settings := Settings{
		"bind": loopback, "port": strconv.Itoa(port),
		"sentinel monitor":                 fmt.Sprintf("%s %s %d %d", c.Name, c.options.hostname(), c.Primaries()[0].config.ports.client, sentinelCount/2+1),
		"sentinel auth-user":               c.Name + " " + c.Admin.Name,
		"sentinel auth-pass":               c.Name + " " + c.Admin.Password,
		"sentinel down-after-milliseconds": c.Name + " " + slowDownAfter,
		// After a split vote, the next election waits for twice this.
		"sentinel failover-timeout": c.Name + " 3000",
		"sentinel sentinel-user":    c.SentinelAdmin.Name,
		"sentinel sentinel-pass":    c.SentinelAdmin.Password,
	}
	if c.options.Hostnames {
		maps.Copy(settings, Settings{"sentinel resolve-hostnames": "yes", "sentinel announce-hostnames": "yes", "sentinel announce-ip": localhost})
	}
	maps.Copy(settings, c.tlsSettings(port))
	access := c.Access()
	access.User = c.SentinelAdmin
	node, err := c.host.startNode(ctx, nodeConfig{
		name: fmt.Sprintf("%s.sentinel-%d", c.Name, index+1), server: c.server, flags: []string{"--sentinel"},
		hostname: c.options.hostname(), ports: nodePorts{client: port}, settings: settings, users: initialUsers(c.SentinelAdmin), admin: access,
	})
	if err != nil {
		return nil, err
	}
	// By default news takes up to ten seconds, and a Sentinel that was starved of
	// CPU stands aside for thirty. A restart brings those defaults back.
	return node, node.must(ctx, "SENTINEL", "DEBUG",
		"INFO-PERIOD", "1000", "PING-PERIOD", "500", "ASK-PERIOD", "500", "PUBLISH-PERIOD", "500", "TILT-PERIOD", "1000")
}

// AwaitFailover has the running Sentinels replace a primary that was killed or
// paused, and returns the new one once they all name it. None may be paused.
func (c *Cluster) AwaitFailover(ctx context.Context, old *Node) (*Node, error) {
	if err := c.setDownAfter(ctx, quickDownAfter); err != nil {
		return nil, err
	}
	var heir string
	if err := c.awaitSentinels(ctx, "to replace "+old.Name(), func(view engine.SentinelView) bool {
		heir = view.Primary
		return heir != old.Addr && !view.FailingOver
	}); err != nil {
		return nil, err
	}
	index := slices.Index(c.Addrs(), heir)
	if index < 0 {
		return nil, fmt.Errorf("the Sentinels name %s, which is not a node of %s", heir, c.Name)
	}
	return c.Nodes()[index], c.setDownAfter(ctx, slowDownAfter)
}

func (c *Cluster) setDownAfter(ctx context.Context, milliseconds string) error {
	for _, sentinel := range running(c.Sentinels) {
		if err := sentinel.must(ctx, "SENTINEL", "SET", c.Name, "down-after-milliseconds", milliseconds); err != nil {
			return err
		}
	}
	return nil
}

// awaitSentinels waits until the running Sentinels name one primary, in views that are wanted.
func (c *Cluster) awaitSentinels(ctx context.Context, what string, wanted func(engine.SentinelView) bool) error {
	return await(ctx, "the Sentinels of "+c.Name+" "+what, func(ctx context.Context) error {
		var agreed string
		for _, sentinel := range running(c.Sentinels) {
			client, err := sentinel.Client(0)
			if err != nil {
				return err
			}
			view, err := engine.AskSentinel(ctx, client, c.Name)
			if err != nil {
				return err
			}
			if !wanted(view) || agreed != "" && view.Primary != agreed {
				return fmt.Errorf("%s sees %+v", sentinel.Name(), view)
			}
			agreed = view.Primary
		}
		return nil
	})
}
