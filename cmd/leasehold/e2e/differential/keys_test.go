package differential

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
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

func TestDatabasesAreValkeys(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		c := p.connect(t, 2)
		for _, number := range []string{"1", "15", "0", "00", "-1", "16", "x", "2147483648", "-2147483649", "9223372036854775808"} {
			c.each("SET {k}a v EX 1000", "COPY {k}a {k}b DB "+number, "MOVE {k}a "+number, "SELECT "+number, "DBSIZE", "TTL {k}a", "GET {k}b")
		}
		for _, lines := range []string{
			"SET k kept; SELECT 1; SET k gone; FLUSHDB; DBSIZE; SELECT 0; GET k",
			"MULTI; SET {k}a 0; SELECT 1; SET {k}a 1; SELECT 16; MOVE {k}a 2; SELECT 2; EXEC; GET {k}a; SELECT 0; GET {k}a",
			"MULTI; SELECT 1; DISCARD; GET {k}a; MULTI; SELECT 1; NOTHING; EXEC; GET {k}a",
			"WATCH {k}a; SELECT 1; SET {k}a other; MULTI; GET {k}a; EXEC; SELECT 0",
			"WATCH {k}a; SELECT 1; WATCH {k}b; SET {k}b changed; MULTI; SELECT 2; EXEC; GET {k}b; SELECT 0",
			"WATCH {k}a; SELECT 2; SET {k}a v; COPY {k}a {k}a DB 0 REPLACE; MULTI; EXEC",
			"SELECT 1; RPUSH queue job; SELECT 2; BLPOP queue 0.01; SELECT 1; BLPOP queue 0; KEYS *; SCAN 0 COUNT 1000; FLUSHALL; SELECT 0; DBSIZE",
		} {
			c.each(strings.Split(lines, "; ")...)
			c.sameKeyspace()
		}
	})
}

func TestScriptsSelectAndMoveAsOnValkey(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		c := p.connect(t, 2)
		for _, source := range []string{
			"redis.call('select', 1) return redis.call('incr', KEYS[1])",
			"redis.call('set', KEYS[1], 5) return {redis.call('MOVE', KEYS[1], '2'), redis.pcall('move', KEYS[1], 0), redis.pcall('move', KEYS[1], 16)}",
			"for i = 0, 2 do redis.call('select', i) redis.call('incr', KEYS[1]) end return redis.pcall('select', ARGV[1] + 14)",
			"return {redis.call(ARGV[2], ARGV[1]), redis.call('get', KEYS[1])}",
		} {
			run := []string{"EVAL", source, "1", "{k}", "2", "SELECT"}
			c.same(run, []string{"GET", "{k}"}, []string{"MULTI"}, run, []string{"GET", "{k}"}, []string{"SELECT", "1"}, run, []string{"EXEC"})
			c.sameKeyspace()
		}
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
