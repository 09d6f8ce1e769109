package protocol

import (
	"fmt"
	"strings"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

// cache is a client that caches as the protocol allows: it keeps a value from
// its reply until an invalidation that comes after that reply.
type cache struct {
	*wire.Conn
	app    *app
	values map[string]string
}

func (a *app) cachingClient(gateway int, options ...string) *cache {
	a.Helper()
	c := &cache{Conn: a.connect(gateway), app: a, values: make(map[string]string)}
	c.Want("+OK", append([]string{"CLIENT", "TRACKING", "ON"}, options...)...)
	return c
}

// reply returns the next reply, having acted on the invalidations before it.
func (c *cache) reply() wire.Value {
	c.app.Helper()
	for {
		value := c.Next()
		switch {
		case value.Kind == '-':
			c.app.Fatalf("got %s", value)
		case value.Kind != '>':
			return value
		case value.Items[1].Null:
			clear(c.values)
		default:
			for _, key := range value.Items[1].Texts() {
				delete(c.values, key)
			}
		}
	}
}

// run pipelines commands and returns the last reply.
func (c *cache) run(commands ...string) (last wire.Value) {
	c.app.Helper()
	c.SendRaw(pipeline(commands...))
	for range commands {
		last = c.reply()
	}
	return last
}

// read caches keys with a pipeline of GETs.
func (c *cache) read(keys ...string) {
	c.app.Helper()
	for _, key := range keys {
		c.Send("GET", key)
	}
	for _, key := range keys {
		value := c.reply()
		c.values[key] = value.String()
	}
}

// readTogether caches keys with one MGET.
func (c *cache) readTogether(keys ...string) {
	c.app.Helper()
	for i, value := range c.run("MGET " + strings.Join(keys, " ")).Items {
		c.values[keys[i]] = value.String()
	}
}

// readInTransaction caches a key as valkey-go does, for a client in OPTIN mode.
func (c *cache) readInTransaction(key string) {
	c.app.Helper()
	value := c.run("CLIENT CACHING YES", "MULTI", "PTTL "+key, "GET "+key, "EXEC").Items[1]
	c.values[key] = value.String()
}

func (c *cache) await(check func() error) {
	c.app.Helper()
	devtest.Eventually(c.app.T, func() error {
		c.run("PING")
		return check()
	})
}

func (c *cache) awaitDropped(keys ...string) {
	c.app.Helper()
	c.await(func() error {
		for _, key := range keys {
			if value, cached := c.values[key]; cached {
				return fmt.Errorf("%s is still cached as %s", key, value)
			}
		}
		return nil
	})
}

// awaitFresh waits until all that is cached is what truth reads.
func (c *cache) awaitFresh(truth *wire.Conn) {
	c.app.Helper()
	c.await(func() error {
		for key, value := range c.values {
			if now := truth.Do("GET", key).String(); now != value {
				return fmt.Errorf("%s is cached as %s, and is now %s", key, value, now)
			}
		}
		return nil
	})
}
