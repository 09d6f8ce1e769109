package data_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

// future is the start of 2100, in milliseconds.
const future = "4102444800000"

// usedDatabases are those that fill writes to.
var usedDatabases = []string{"0", "1", "15"}

func must(t *testing.T, c *wire.Conn, words ...string) wire.Value {
	t.Helper()
	reply := c.Do(words...)
	if reply.Kind == '-' {
		t.Fatalf("%.60q: %s", words, reply)
	}
	return reply
}

// add sends a command with the words of n elements, some hundreds at a time.
func add(t *testing.T, c *wire.Conn, command string, n int, element func(i string) []string) {
	t.Helper()
	for first := 0; first < n; first += 200 {
		words := strings.Fields(command)
		for i := first; i < min(first+200, n); i++ {
			words = append(words, element(strconv.Itoa(i))...)
		}
		must(t, c, words...)
	}
}

// noise does not compress much.
func noise(bytes int) string {
	random := make([]byte, bytes)
	_, _ = rand.Read(random) // never fails
	return string(random)
}

func addStrings(t *testing.T, c *wire.Conn, prefix string, n, bytes int) {
	t.Helper()
	add(t, c, "MSET", n, func(i string) []string { return []string{prefix + i, noise(bytes)} })
}

// addList writes a list of n elements of 10,000 bytes.
func addList(t *testing.T, c *wire.Conn, key string, n int) {
	t.Helper()
	add(t, c, "RPUSH "+key, n, func(string) []string { return []string{noise(10_000)} })
}

// addCollections writes one key of each type, with n elements that have so much padding.
func addCollections(t *testing.T, c *wire.Conn, name string, n, padding int) {
	t.Helper()
	pad := strings.Repeat("\x00p", padding/2)
	add(t, c, "RPUSH list:"+name, n, func(i string) []string { return []string{i + pad, "-" + i} })
	add(t, c, "SADD set:"+name, n, func(i string) []string { return []string{"m" + i + pad} })
	add(t, c, "SADD numbers:"+name, n, func(i string) []string { return []string{i} })
	add(t, c, "ZADD sorted:"+name, n, func(i string) []string { return []string{i + ".5", i + pad} })
	must(t, c, "ZADD", "sorted:"+name, "-inf", "lowest", "inf", "highest")
	add(t, c, "HSET hash:"+name, n, func(i string) []string { return []string{i, i + pad} })
	stream := "stream:" + name
	for i := range n {
		c.Send("XADD", stream, fmt.Sprintf("%d-%d", 1+i/3, i%3), "field"+strconv.Itoa(i%5/4), pad, "n", strconv.Itoa(i))
		if i%100 == 99 || i == n-1 {
			for range i%100 + 1 {
				c.Want(`"...`)
			}
		}
	}
	for _, command := range []string{
		"XGROUP CREATE KEY workers 0", "XGROUP CREATE KEY idle $", "XGROUP CREATECONSUMER KEY idle nobody",
		"XREADGROUP GROUP workers ann COUNT 3 STREAMS KEY >", "XREADGROUP GROUP workers bob COUNT 1 STREAMS KEY >",
		"XACK KEY workers 1-0", "XCLAIM KEY workers bob 0 1-2", "XDEL KEY 1-1", "XADD KEY 99999-0 last one", "XDEL KEY 99999-0",
	} {
		must(t, c, strings.Fields(strings.ReplaceAll(command, "KEY", stream))...)
	}
	must(t, c, "PEXPIREAT", "list:"+name, future)
}

func addExpiringFields(t *testing.T, c *wire.Conn, name string, n, padding int) {
	t.Helper()
	add(t, c, "HSET fields:"+name, n, func(i string) []string { return []string{i, strings.Repeat("f", padding)} })
	must(t, c, "HPEXPIREAT", "fields:"+name, future, "FIELDS", "2", "0", "2")
}

// fill writes every type in each of its encodings, with commands that Redis 6.2 has.
func fill(t *testing.T, c *wire.Conn) {
	t.Helper()
	for _, database := range slices.Backward(usedDatabases) {
		must(t, c, "SELECT", database)
		for key, value := range map[string]string{
			"": "no name", "\x00\xff\r\n{ }": "\x00\xff", "7": "-100", "70000": "30000", "int32": "-2000000000", "int64": "9000000000",
			"empty": "", "database": database, strings.Repeat("name", 500): strings.Repeat("compress", 5000), "noise": noise(70_000),
		} {
			must(t, c, "SET", key, value)
		}
		must(t, c, "PEXPIREAT", "7", future)
		must(t, c, "PFADD", "visitors", "a", "b")
		must(t, c, "GEOADD", "places", "13.36", "38.11", "palermo")
		must(t, c, "XGROUP", "CREATE", "no-entries", "waiting", "$", "MKSTREAM")
		addCollections(t, c, "small", 5, 0)
	}
	addCollections(t, c, "medium", 1000, 100)
}

// view says what a comparison can rely on.
type view struct {
	// old leaves out what Redis 6.2 does not have, and how exactly keys expire.
	old bool
	// fields adds the expiry of hashes' fields.
	fields bool
}

// contents describes each key of the databases that fill uses.
func (v view) contents(t *testing.T, c *wire.Conn) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, database := range slices.Backward(usedDatabases) {
		must(t, c, "SELECT", database)
		for _, key := range must(t, c, "KEYS", "*").Texts() {
			expiry := ""
			if !v.old {
				expiry = must(t, c, "PEXPIRETIME", key).Text
			} else if ttl := must(t, c, "TTL", key).Text; ttl != "-1" {
				expiry = fmt.Sprint(len(ttl), " digits")
			}
			all[fmt.Sprintf("%s %q", database, key)] = expiry + " " + v.value(t, c, key)
		}
	}
	return all
}

func (v view) value(t *testing.T, c *wire.Conn, key string) string {
	t.Helper()
	switch kind := must(t, c, "TYPE", key).Text; kind {
	case "string":
		return must(t, c, "GET", key).String()
	case "list":
		return "list " + must(t, c, "LRANGE", key, "0", "-1").String()
	case "set":
		return fmt.Sprintf("set %q", slices.Sorted(slices.Values(must(t, c, "SMEMBERS", key).Texts())))
	case "zset":
		return "zset " + must(t, c, "ZRANGE", key, "0", "-1", "WITHSCORES").String()
	case "hash":
		fields := pairs(must(t, c, "HGETALL", key))
		text := fmt.Sprint(fields)
		if v.fields {
			text += must(t, c, append([]string{"HPEXPIRETIME", key, "FIELDS", strconv.Itoa(len(fields))}, slices.Sorted(maps.Keys(fields))...)...).String()
		}
		return text
	}
	info := pairs(must(t, c, "XINFO", "STREAM", key, "FULL", "COUNT", "0"))
	text := fmt.Sprint(info["length"], info["last-generated-id"], info["entries"])
	if !v.old {
		text += fmt.Sprint(info["entries-added"], info["max-deleted-entry-id"], info["recorded-first-entry-id"])
	}
	for _, item := range info["groups"].Items {
		group := pairs(item)
		if text += fmt.Sprint(group["name"], group["last-delivered-id"], group["pending"]); !v.old {
			text += fmt.Sprint(group["entries-read"])
		}
		for _, item := range group["consumers"].Items {
			consumer := pairs(item)
			text += fmt.Sprint(consumer["name"], consumer["seen-time"], consumer["pending"])
		}
	}
	return text
}

func pairs(reply wire.Value) map[string]wire.Value {
	all := map[string]wire.Value{}
	for pair := range slices.Chunk(reply.Items, 2) {
		all[pair[0].Text] = pair[1]
	}
	return all
}

func same(t *testing.T, what string, got, want map[string]string) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Errorf("%s has %d keys, want %d", what, len(got), len(want))
	}
	for key, value := range want {
		if have := got[key]; have != value {
			at := 0
			for at < min(len(have), len(value)) && have[at] == value[at] {
				at++
			}
			t.Errorf("%s: key %.60s differs at %d: got %.150s, want %.150s", what, key, at, have[max(0, at-50):], value[max(0, at-50):])
		}
	}
}
