// Command example shows the client package at work, on keys that start with
// "example:" and expire after a minute.
//
//	LEASEHOLD_URL=redis://TENANT:SECRET@127.0.0.1:6380 go run ./gateway/client/example
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/gateway/client"
)

func main() {
	if err := run(context.Background(), os.Getenv("LEASEHOLD_URL")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) error {
	connection, err := valkey.ParseURL(url)
	if err != nil {
		return fmt.Errorf("set LEASEHOLD_URL to a tenant's URL: %w", err)
	}
	c, err := client.New(connection, client.Options{Timeout: 10 * time.Second, CommandsPerSecond: 1000})
	if err != nil {
		return err
	}
	defer c.Close() // which sends the last report

	if err := write(ctx, c); err != nil {
		return err
	}
	readBatch(ctx, c)
	if err := countVisit(ctx, c); err != nil {
		return err
	}
	fmt.Printf("%+v\n", c.Stats())
	return nil
}

// write tells a write that did not run from one that may have.
func write(ctx context.Context, c *client.Client) error {
	err := c.Do(ctx, c.B().Set().Key("example:ada").Value("Lovelace").Ex(time.Minute).Build()).Error()
	switch {
	case err == nil:
		fmt.Println("stored")
	case errors.Is(err, client.ErrThrottled), errors.Is(err, client.ErrUnavailable):
		fmt.Println("not stored:", err)
	case errors.Is(err, client.ErrOutcomeUnknown):
		fmt.Println("perhaps stored:", err)
	default:
		return err
	}
	return nil
}

// readBatch tells a miss, which a cache should fill, from a failure, on which
// filling would send all of a node's load to the database.
func readBatch(ctx context.Context, c *client.Client) {
	for _, item := range c.GetMany(ctx, "example:ada", "example:grace") {
		switch {
		case item.Err != nil:
			fmt.Println(item.Key, "failed:", item.Err)
		case item.Found:
			fmt.Println(item.Key, "is", item.Value)
		default:
			fmt.Println(item.Key, "is missing")
		}
	}
}

// countVisit runs a transaction, which is never sent twice.
func countVisit(ctx context.Context, c *client.Client) error {
	results := c.DoMulti(ctx,
		c.B().Multi().Build(),
		c.B().Incr().Key("example:visits").Build(),
		c.B().Expire().Key("example:visits").Seconds(60).Build(),
		c.B().Exec().Build())
	replies, err := results[3].AsIntSlice()
	if err != nil {
		return fmt.Errorf("count a visit: %w", err)
	}
	fmt.Println("visit", replies[0])
	return nil
}
