// Package client is for Go applications that want more of a Leasehold tenant than
// a URL gives. It wraps valkey-go, and works against a plain Valkey too.
//
// Every call that does not ask to block ends by its deadline. A write is sent
// again only where it is known not to have run. Retries are within a budget, so
// they cannot turn an outage into an overload.
package client

import (
	"context"
	"fmt"
	"sync"

	"github.com/valkey-io/valkey-go"
)

// Client is safe for concurrent use. Its limits are its own, so a process should
// have one for each tenant.
type Client struct {
	options Options
	link    *link

	ceiling *ceiling
	brake   *brake
	hot     *hotKeys
	budget  *budget
	tally   tally

	reporter *reporter
	closing  sync.Once
}

// New connects to a gateway. valkey.ParseURL gives the connection's settings, of
// which New overrides DisableRetry, ConnLifetime, AlwaysPipelining and ForceSingleClient.
func New(connection valkey.ClientOption, options Options) (*Client, error) {
	options, err := options.resolve()
	if err != nil {
		return nil, fmt.Errorf("leasehold: %w", err)
	}
	link, err := dial(connection)
	if err != nil {
		return nil, fmt.Errorf("leasehold: connect: %w", err)
	}
	c := &Client{
		options: options, link: link,
		ceiling: newCeiling(options.CommandsPerSecond), brake: newBrake(), hot: newHotKeys(), budget: newBudget(options.RetryPercent),
	}
	c.reporter = startReporter(link, &c.tally, options.ReportEvery)
	return c, nil
}

// B returns valkey-go's command builder.
func (c *Client) B() valkey.Builder { return c.link.valkey.B() }

// Do runs a command. As in valkey-go, the command must not be used again unless
// it is pinned.
func (c *Client) Do(ctx context.Context, cmd valkey.Completed) valkey.ValkeyResult {
	return c.DoMulti(ctx, cmd)[0]
}

// DoMulti runs commands as one pipeline, and returns a result for each.
//
// Where all are reads, each is throttled and retried by itself. Otherwise their
// order may matter, as in a transaction, so they are sent all together or not at
// all, and never again.
func (c *Client) DoMulti(ctx context.Context, cmds ...valkey.Completed) []valkey.ValkeyResult {
	call := newCall(cmds)
	c.run(ctx, call)
	results := make([]valkey.ValkeyResult, len(cmds))
	for i, r := range call.requests {
		c.tally.count(r.outcome)
		results[i] = r.result
	}
	return results
}

// Valkey returns the client underneath, for subscriptions, WATCH and client-side
// caching. What goes through it is not limited, retried or counted. Do not close it.
func (c *Client) Valkey() valkey.Client { return c.link.valkey }

// Stats returns the totals since New.
func (c *Client) Stats() Stats { return c.tally.stats() }

// Close sends a last report, for which it waits a second at most, and ends the
// calls that are under way. Later calls fail with valkey.ErrClosing.
func (c *Client) Close() {
	c.closing.Do(func() {
		c.reporter.close()
		c.link.close()
	})
}
