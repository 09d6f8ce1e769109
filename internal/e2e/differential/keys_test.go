package differential

import (
	"fmt"
	"testing"

	"example.com/leasehold/internal/e2e/wire"
	"example.com/leasehold/internal/snapshot"
)

func TestCopyAndRestoreKeepEveryKindOfValueWithItsExpiry(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		c, prefix := p.connect(t, 3), p.prefixes[0]
		c.seed(prefix)
		c.each("HPEXPIREAT " + prefix + "hasha 9000000000000 FIELDS 1 a")
		for i, key := range c.same([]string{"KEYS", "*"})[0].Texts() {
			c.each(fmt.Sprintf("SET %s-old v EX 100000", key))
			if i%2 == 0 {
				c.each("EXPIREAT " + key + " 9100000000")
			}
			c.each("COPY "+key+" "+key+"-copy", "COPY "+key+" "+key+"-old", "COPY "+key+" "+key+"-old REPLACE", "COPY "+key+" "+key)
			c.same([]string{"RESTORE", key + "-restored", "0", c.gateway.Do("DUMP", key).Text})
			if usage := c.gateway.Do("MEMORY", "USAGE", key); usage.Kind != ':' || usage.Text == "0" {
				t.Errorf("MEMORY USAGE %s: %s", key, usage)
			}
		}
		c.sameKeyspace()
	})
}

func TestThereIsOnlyDatabaseZero(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		c := p.connect(t, 2)
		for _, number := range []string{"0", "00", "-1", "16", "x", "2147483648", "-2147483649", "9223372036854775808"} {
			c.each("SELECT "+number, "COPY {k}a {k}b DB "+number)
		}
		c.gateway.Want("-ERR DB index is out of range", "SELECT", "1")
		c.gateway.Want("-ERR DB index is out of range", "COPY", "{k}a", "{k}b", "DB", "1")
	})
}

func TestSortFollowsPatternsWithinAHashTag(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		c := p.connect(t, 2)
		c.each("RPUSH {k} 1 2 3", "MSET {k}w1 3 {k}w2 1 {k}w3 2", "HSET {k}h1 f one", "SORT {k} BY {k}w* GET # GET {k}h*->f",
			"SORT_RO {k} BY nosort GET {k}w* DESC", "SORT {k} BY {k}w* STORE {k}out", "SORT {k} GET {k}nostar")
		if p.sharded() {
			c.gateway.Want("-ERR GET option of SORT denied...", "SORT", "{k}", "GET", "nostar")
		} else {
			c.each("SORT {k} GET nostar")
		}
		c.sameKeyspace()
	})
}

func TestKeysOfDifferentHashTagsAreNotUsedTogether(t *testing.T) {
	p := newPair(t, snapshot.ModeSharded)
	c := wire.SignIn(t, p.gateway, p.tenant.Credential, 2)
	for _, request := range [][]string{
		{"COPY", "a", "b"}, {"SORT", "a", "STORE", "b"}, {"SORT", "a", "BY", "w*"}, {"SORT_RO", "{a}", "GET", "{b}*"}, {"SORT", "{*}", "BY", "{*}"},
		{"RENAME", "a", "b"}, {"MSETNX", "a", "1", "b", "2"}, {"EVAL", "return 1", "2", "a", "b"}, {"WATCH", "a", "b"},
		{"GEORADIUS", "{a}", "1", "1", "1", "km", "STORE", "{a}b", "STORE", "b"},
	} {
		reply := c.Want("-CROSSSLOT...", request...)
		wantWords(t, reply.Text, "hash", "single")
	}
}
