package protocol

import (
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/tenantd/api"
)

const strayKey = "-CROSSSLOT The script cannot use the key..."

// sameSlot returns other hash tags in the slot of one. A node cannot tell them from it.
func sameSlot(tag string, count int) (others []string) {
	for i := 0; len(others) < count; i++ {
		if other := "k" + strconv.Itoa(i); keyhash.Slot([]byte(other)) == keyhash.Slot([]byte(tag)) {
			others = append(others, other)
		}
	}
	return others
}

func TestAScriptCannotUseAKeyOfAnotherHashTag(t *testing.T) {
	t.Parallel()
	whenSharded(t, func(a *app) {
		c := a.connect(0)
		const write, read = "return redis.call('set', ARGV[1], 1)", "return redis.call('get', ARGV[1])"
		keys := sameSlot("own", 4)
		for i := range 20 {
			keys = append(keys, "key:"+strconv.Itoa(i))
		}
		for _, key := range keys {
			for _, firstLine := range []string{"", "#!lua\n", "#!lua flags=allow-cross-slot-keys\n"} {
				c.Want(strayKey, "EVAL", firstLine+write, "1", "{own}", key)
			}
			c.Want(strayKey, "EVAL", "return redis.call('mset', KEYS[1], 1, ARGV[1], 1)", "1", "{own}", key)
			c.Want(strayKey, "EVAL", write, "0", key)
			c.Want(strayKey, "EVAL", write, "0", key, "{own}")
			c.Want(strayKey, "EVAL_RO", read, "1", "{own}", key)
			c.Want(strayKey, "EVALSHA_RO", load(c, read), "0", key)

			run := "EVALSHA " + load(c, write)
			replies := transact(c, run+" 1 {own} "+key, run+" 0 "+key).Next().Items
			if len(replies) != 2 || !strings.HasPrefix(replies[0].Text, "CROSSSLOT") || !strings.HasPrefix(replies[1].Text, "CROSSSLOT") {
				a.Errorf("in a transaction, %s got %s", key, replies)
			}
		}
		c.Want(":0", "DBSIZE")
	})
}

func TestAScriptCanUseUndeclaredKeysOfItsHashTag(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		a.setPolicy(api.PolicyPatch{SplitTransactions: new(true)})
		c := a.connect(0)
		// Its argument has no hash tag that could route it.
		hash := load(c, "return redis.call('incr', '{' .. ARGV[1] .. '}:n')")
		for i := range 10 {
			tag := "tag" + strconv.Itoa(i)
			keyless := "EVALSHA " + hash + " 0 " + tag
			c.Want(":1", "EVALSHA", hash, "1", tag, tag)
			c.Want(":2", "EVALSHA", hash, "0", tag, "{"+tag+"}")
			transact(c, keyless, "GET {"+tag+"}:n", keyless, "EXISTS elsewhere").Want(`*[:3 "3" :4 :0]`)
			c.Want("+OK", "WATCH", tag)
			transact(c, keyless).Want("*[:5]")
			c.Want(`"5"`, "GET", "{"+tag+"}:n")
		}
	})
}

func TestOnOneClusterAScriptWithNoDeclaredKeysKeepsToTheFirstHashTagItUses(t *testing.T) {
	t.Parallel()
	c := appOn(t, devtest.SharedStack(t), api.NewTenant{Mode: sharded, Clusters: []string{"alpha"}}, 2).connect(0)
	tags := sameSlot("", 2) // Such a script goes to the node of slot 0.
	const both = "redis.call('incr', ARGV[1]) return redis.call('incr', ARGV[2])"
	c.Want(":2", "EVAL", both, "0", tags[0], tags[0])
	c.Want(strayKey, "EVAL", both, "0", tags[0], tags[1])
	c.Want(strayKey, "EVAL", both, "1", tags[0], tags[0], tags[1])
	c.Want(`*["4" nil]`, "MGET", tags[0], tags[1])
}
