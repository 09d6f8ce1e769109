package protocol

import (
	"crypto/sha1"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

const counting = "return redis.call('incr', KEYS[1])"

func sha(script string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(script))) }

func load(c *wire.Conn, script string) string {
	return c.Want(strconv.Quote(sha(script)), "SCRIPT", "LOAD", script).Text
}

func TestScriptIsValidOnEveryNodeThroughEveryGateway(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		first, second := a.connect(0), a.connect(1)
		// The gateway treats a long script differently in a pipeline.
		evaluated, long := counting+" -- by EVAL", counting+" --"+strings.Repeat("x", 40<<10)
		second.Want("-NOSCRIPT ...", "EVALSHA", sha(evaluated), "1", "k")
		first.Want(":1", "EVAL", evaluated, "1", "k")
		hashes := []string{sha(evaluated), load(first, counting), strings.ToUpper(load(first, long))}
		second.Want("*[:1 :1 :1 :0]", "SCRIPT", "EXISTS", hashes[0], hashes[1], hashes[2], sha("unknown"))

		const keys = 30
		for _, hash := range hashes {
			for i := range keys {
				key := hash + strconv.Itoa(i)
				second.SendRaw(pipeline("EVALSHA "+hash+" 1 "+key, "INCR "+key))
			}
			for range keys {
				second.Want(":1")
				second.Want(":2")
			}
		}
		transact(second, "EVALSHA "+load(first, counting+" -- new")+" 1 k", "GET k").Want(`*[:2 "2"]`)
	})
}

func TestScriptFlushReachesEveryGatewayAndNoOtherTenant(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		first, second, theirs := a.connect(0), a.connect(1), a.neighbour().connect(1)
		const constant = "return 1"
		hash := load(first, constant)
		theirs.Want("-NOSCRIPT ...", "EVALSHA", hash, "0")
		load(theirs, constant)
		for range 2 {
			second.Want(":1", "EVALSHA", hash, "0")
		}

		first.Want("+OK", "SCRIPT", "FLUSH")
		gone := first.Want("-NOSCRIPT ...", "EVALSHA", hash, "0")
		second.Want("*[:0]", "SCRIPT", "EXISTS", hash)
		a.await(second, gone.String(), "EVALSHA", hash, "0")
		theirs.Want("*[:1]", "SCRIPT", "EXISTS", hash)
		theirs.Want(":1", "EVALSHA", hash, "0")
	})
}

func TestScriptSurvivesTheNodesForgettingIt(t *testing.T) {
	everyWay(t, func(a *app) {
		c := a.connect(0)
		hash := load(c, counting)
		c.Want(":1", "EVALSHA", hash, "1", "k")
		a.ask(a.locate("k").node, "SCRIPT", "FLUSH")
		c.Want(":2", "EVALSHA", hash, "1", "k")
	})
}
