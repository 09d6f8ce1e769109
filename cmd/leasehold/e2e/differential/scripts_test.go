package differential

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func shaOf(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }

// padded returns a script of about size bytes that returns n.
func padded(n, size int) string { return fmt.Sprintf("return %d --%s", n, strings.Repeat("x", size)) }

func TestATransactionChangesScriptsInOrderAndOnlyIfItRuns(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		const one, two = "return(1)", "return(2)"
		c := p.connect(t, 2)
		exists := "SCRIPT EXISTS " + shaOf(one) + " " + shaOf(two)
		runOne, runTwo := "EVALSHA "+shaOf(one)+" 0", "EVALSHA "+shaOf(two)+" 0"

		c.each("MULTI", runOne, exists, "SCRIPT LOAD "+one, runOne, exists, "SCRIPT FLUSH", runOne, "EVAL "+two+" 0", runTwo, "EXEC", exists)
		for _, change := range []string{"SCRIPT FLUSH", "SCRIPT LOAD " + one, "EVAL " + one + " 0"} {
			c.each("WATCH k", "INCR k", "MULTI", change, "EXEC", exists, runOne, runTwo)
		}
	})
}

func TestATransactionCanRunALargeScriptManyTimes(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		c := p.connect(t, 2)
		// Sent whole each time, it would come to far more than a request may be.
		source := padded(1, 400<<10)
		c.same([]string{"SCRIPT", "LOAD", source})
		c.same(slices.Concat([][]string{{"MULTI"}}, slices.Repeat([][]string{{"EVALSHA", shaOf(source), "1", "k"}}, 500), [][]string{{"EXEC"}})...)
	})
}

func TestATransactionCanRunMoreScriptsThanANodeKeeps(t *testing.T) {
	c := newPair(t, snapshot.ModeSingle).connect(t, 2)
	var evals [][]string
	for n := range 520 {
		evals = append(evals, []string{"EVAL", padded(n, 0), "0"})
	}
	c.same(slices.Concat([][]string{{"MULTI"}}, evals, evals[:1], [][]string{{"EXEC"}})...)
}

func TestScriptsAreBoundedInNumberAndSize(t *testing.T) {
	stack := devtest.SharedStack(t)
	limited, err := stack.StartGateway(t.Context(), "--max-scripts=3", "--max-script-bytes=4KiB", "--max-total-script-bytes=6KiB",
		"--max-request-bytes=16KiB", "--max-argument-bytes=16KiB", "--max-reply-bytes=64KiB")
	devtest.Check(t, err)
	t.Cleanup(func() { devtest.Check(t, limited.Stop()) })
	tenant := newTenant(t, snapshot.ModeSharded, api.PolicyPatch{SplitTransactions: new(true)})
	connect := func(t *testing.T) *wire.Conn {
		c := wire.SignIn(t, limited.Addr, tenant.Credential, 2)
		c.Want("+OK", "SCRIPT", "FLUSH")
		return c
	}
	load := func(c *wire.Conn, source string) { c.Want(`"`+shaOf(source)+`"`, "SCRIPT", "LOAD", source) }
	const full = "-ERR a tenant can load at most 3 scripts, of 6144 bytes in all..."

	t.Run("each", func(t *testing.T) {
		c := connect(t)
		c.Want("-ERR the script is 4107 bytes long, and the limit is 4096", "SCRIPT", "LOAD", padded(1, 4096))
		c.Want("-ERR the script is 4107 bytes long, and the limit is 4096", "EVAL", padded(1, 4096), "0")
	})
	t.Run("number", func(t *testing.T) {
		c := connect(t)
		c.Want(":0", "EVAL", padded(0, 0), "0")
		c.Want(":1", "EVAL", padded(1, 0), "0")
		for n := 1; n <= 3; n++ {
			load(c, padded(n, 0))
		}
		c.Want(full, "SCRIPT", "LOAD", padded(4, 0))
		load(c, padded(3, 0))
		c.Want(":5", "EVAL", padded(5, 0), "0")
		c.Want("*[:0 :1 :1 :1 :0]", "SCRIPT", "EXISTS", shaOf(padded(0, 0)), shaOf(padded(1, 0)), shaOf(padded(2, 0)), shaOf(padded(3, 0)), shaOf(padded(4, 0)))
		for n := 1; n <= 3; n++ {
			c.Want(fmt.Sprint(":", n), "EVALSHA", shaOf(padded(n, 0)), "0")
		}
	})
	t.Run("total", func(t *testing.T) {
		c := connect(t)
		load(c, padded(1, 4000))
		c.Want(full, "SCRIPT", "LOAD", padded(2, 4000))
		c.Want("+OK", "SCRIPT", "FLUSH", "ASYNC")
		load(c, padded(2, 4000))
	})
	t.Run("in a transaction", func(t *testing.T) {
		c, source := connect(t), padded(1, 4000)
		load(c, source)
		c.Want("+OK", "MULTI")
		for n := range 5 {
			c.Want("+QUEUED", "EVALSHA", shaOf(source), "1", fmt.Sprint(n))
		}
		c.Want("-EXECABORT Transaction discarded because of: with its scripts the transaction is larger than the limit...", "EXEC")
		c.Want("+OK", "MULTI")
		for range 20 {
			c.Want("+QUEUED", "SCRIPT", "SHOW", shaOf(source))
		}
		c.Want("-ERR the command ran, but its reply is larger...", "EXEC")
	})
	t.Run("on every gateway", func(t *testing.T) {
		c, other, source := connect(t), wire.SignIn(t, stack.Gateways[0].Addr, tenant.Credential, 3), padded(7, 0)
		load(c, source)
		for n := range 20 {
			other.Want(":7", "EVALSHA", shaOf(source), "1", fmt.Sprint(n))
		}
		c.Want("+OK", "SCRIPT", "FLUSH")
		other.Want("*[:0]", "SCRIPT", "EXISTS", shaOf(source))
		devtest.Eventually(t, func() error {
			if reply := other.Do("EVALSHA", shaOf(source), "0"); !strings.HasPrefix(reply.String(), "-NOSCRIPT") {
				return fmt.Errorf("a flushed script answers %s", reply)
			}
			return nil
		})
	})
}
