package migration

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// inAnHour is an expiry that is the same wherever it is set.
var inAnHour = strconv.FormatInt(time.Now().Add(time.Hour).UnixMilli(), 10)

// writeEveryType writes keys of each type, with count elements, whose names start with prefix.
func writeEveryType(t *testing.T, c *wire.Conn, prefix string, count int, fieldExpiry bool) {
	t.Helper()
	element := func(i int) string { return fmt.Sprintf("\x00\xff%d%s", i, strings.Repeat("e", i%40)) }
	each := func(command func(i int) []string) { run(t, c, count, command) }
	once := func(lines ...string) {
		run(t, c, len(lines), func(i int) []string { return words(strings.ReplaceAll(lines[i], "@", prefix)) })
	}
	each(func(i int) []string { return []string{"APPEND", prefix + "string", element(i)} })
	each(func(i int) []string { return []string{"RPUSH", prefix + "list", element(i % 7)} })
	each(func(i int) []string { return []string{"SADD", prefix + "set", element(i)} })
	each(func(i int) []string { return []string{"SADD", prefix + "numbers", strconv.Itoa(i)} })
	each(func(i int) []string { return []string{"ZADD", prefix + "zset", fmt.Sprint(float64(i) / 7), element(i)} })
	each(func(i int) []string { return []string{"HSET", prefix + "hash", element(i), element(i + 1)} })
	each(func(i int) []string { return []string{"PFADD", prefix + "hll", element(i)} })
	each(func(i int) []string {
		return []string{"XADD", prefix + "stream", fmt.Sprint(i+1, "-1"), "f", element(i), "g", ""}
	})
	each(func(i int) []string {
		return []string{"XADD", prefix + "plain", fmt.Sprint(i+1, "-0"), "f", element(i)}
	})
	once("ZADD @zset inf top -inf bottom 1e-320 tiny", "SETBIT @bits 100 1", "GEOADD @geo 13.361389 38.115556 Palermo",
		"PEXPIREAT @string "+inAnHour, "PEXPIREAT @set "+inAnHour, "PEXPIREAT @stream "+inAnHour, "PEXPIREAT @bits 9000000000000000001",
		// Two groups, with entries that are pending although they were trimmed or deleted.
		"XGROUP CREATE @stream a 0", "XREADGROUP GROUP a ann COUNT 6 STREAMS @stream >", "XREADGROUP GROUP a bob COUNT 2 STREAMS @stream >",
		"XGROUP CREATECONSUMER @stream a idle", "XACK @stream a 3-1", "XCLAIM @stream a bob 0 5-1", "XTRIM @stream MINID 2", "XDEL @stream 4-1",
		"XGROUP CREATE @stream b $", "XGROUP CREATE @plain c 0", "XREADGROUP GROUP c cat COUNT 3 STREAMS @plain >",
		"XADD @emptied 5-5 f v", "XDEL @emptied 5-5", "XGROUP CREATE @new g $ MKSTREAM")
	c.Want("+OK", "SET", prefix+"empty", "")
	c.Want("+OK", "SET", prefix+" \r\n\x00*", "odd name")
	if fieldExpiry {
		c.Want("*[:1 :1]", "HPEXPIREAT", prefix+"hash", inAnHour, "FIELDS", "2", element(1), element(count-1))
	}
}

var streamFacts = regexp.MustCompile(`"(length|last-generated-id|max-deleted-entry-id|entries-added)" \S+`)

// describeAll returns all that clients can find out of the keys of writeEveryType, but for how long ago things were.
func describeAll(c *wire.Conn, fieldExpiry bool) map[string]string {
	described := make(map[string]string)
	for _, key := range append(c.Do("KEYS", "small:*").Texts(), c.Do("KEYS", "big:*").Texts()...) {
		kind := c.Do("TYPE", key).Text
		parts := []string{kind, c.Do("PEXPIRETIME", key).Text}
		switch kind {
		case "string":
			c.Do("PFCOUNT", key) // a HyperLogLog keeps the result in its bytes, where it may not have been yet
			parts = append(parts, c.Do("GET", key).Text)
		case "list":
			parts = append(parts, c.Do("LRANGE", key, "0", "-1").Texts()...)
		case "set":
			parts = append(parts, slices.Sorted(slices.Values(c.Do("SMEMBERS", key).Texts()))...)
		case "zset":
			for pair := range slices.Chunk(c.Do("ZRANGE", key, "0", "-1", "WITHSCORES").Texts(), 2) {
				score, _ := strconv.ParseFloat(pair[1], 64)
				parts = append(parts, pair[0], fmt.Sprint(score))
			}
		case "hash":
			fields := slices.Sorted(slices.Values(c.Do("HKEYS", key).Texts()))
			parts = slices.Concat(parts, fields, c.Do(append([]string{"HMGET", key}, fields...)...).Texts())
			if fieldExpiry {
				parts = append(parts, c.Do(append([]string{"HPEXPIRETIME", key, "FIELDS", strconv.Itoa(len(fields))}, fields...)...).Texts()...)
			}
		case "stream":
			parts = append(append(parts, c.Do("XRANGE", key, "-", "+").String()), streamFacts.FindAllString(c.Do("XINFO", "STREAM", key).String(), -1)...)
			for _, group := range c.Do("XINFO", "GROUPS", key).Items {
				name := group.Items[1].Text
				parts = append(parts, group.Texts()[:10]...)
				for _, consumer := range c.Do("XINFO", "CONSUMERS", key, name).Items {
					parts = append(parts, consumer.Texts()[:4]...)
				}
				for _, entry := range c.Do("XPENDING", key, name, "-", "+", "100000").Items {
					parts = append(parts, entry.Items[0].Text, entry.Items[1].Text, entry.Items[3].Text)
				}
			}
		}
		described[key] = strings.Join(parts, "|")
	}
	return described
}

func wantSame(t *testing.T, got, want map[string]string) {
	t.Helper()
	if len(want) == 0 || !slices.Equal(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
		t.Fatalf("the keys are %q, want %q", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
	for key, text := range want {
		same := 0
		for same < min(len(text), len(got[key])) && text[same] == got[key][same] {
			same++
		}
		if from := max(0, same-40); text != got[key] {
			t.Errorf("%q differs:\n got %.200q\nwant %.200q", key, got[key][from:], text[from:])
		}
	}
}

// workGroups changes the groups in ways of which no node sends a notification.
func workGroups(t *testing.T, c *wire.Conn, prefix, acknowledged string) {
	t.Helper()
	lines := []string{
		"XREADGROUP GROUP a ann COUNT 1 STREAMS @stream >", "XACK @stream a " + acknowledged + "-1", "XCLAIM @stream a idle 0 8-1",
		"XREADGROUP GROUP c cat COUNT 1 STREAMS @plain >", "XACK @plain c 1-0",
	}
	run(t, c, len(lines), func(i int) []string { return words(strings.ReplaceAll(lines[i], "@", prefix)) })
}

func TestEveryTypeArrivesWhole(t *testing.T) {
	t.Parallel()
	n := newTenant(t, sharedPlatform(t), "alpha")
	c := n.signIn(0)
	writeEveryType(t, c, "small:", 12, true)
	writeEveryType(t, c, "big:", 6000, true)
	n.move("solo-1")
	for i, step := range words("switch rollback") {
		workGroups(t, c, "small:", strconv.Itoa(6+i))
		workGroups(t, c, "big:", strconv.Itoa(6+i))
		c.Want(":12", "PFCOUNT", "small:hll")
		want := describeAll(c, true)
		if m := n.step(step); m.Progress.Parity.Repaired > 0 {
			t.Errorf("parity had to repair %+v", m.Progress.Parity.Keys)
		}
		wantSame(t, describeAll(c, true), want)
	}
}

func TestParityFindsAndRepairsEveryKindOfDifference(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "alpha", "beta"), "alpha")
	c := n.signIn(0)
	writeEveryType(t, c, "small:", 12, true)
	writeEveryType(t, c, "big:", 6000, true)
	want := describeAll(c, true)
	n.move("beta")

	// The number of keys stays the same: one goes, and one comes.
	harm := []string{
		"SETRANGE small:string 3 X", "SETRANGE big:string 140000 X", "LSET small:list 0 X", "LSET big:list 5000 X", "SADD small:set X", "SREM big:numbers 77",
		"ZINCRBY small:geo 1 Palermo", "ZADD big:zset 5 top", "HSET big:hash X X", "XDEL small:plain 9-0", "XDEL big:plain 4000-0",
		"PERSIST big:set", "EXPIRE small:numbers 5000", "DEL small:empty", "SET small:revived X",
	}
	var harmed []string
	databases := make(map[string]probe.Database)
	for _, line := range append(harm, "- small:hash") {
		name := words(line)[1]
		harmed, databases[name] = append(harmed, name), n.follower(name)
	}
	// No comparison can begin while tenantd is paused.
	devtest.Check(t, n.stack.Tenantd.Pause())
	for _, line := range harm {
		devtest.Check(t, n.direct(databases[words(line)[1]], words(line)...).Error())
	}
	devtest.Check(t, n.direct(databases["small:hash"], "HPERSIST", "small:hash", "FIELDS", "1", "\x00\xff1e").Error())
	devtest.Check(t, n.stack.Tenantd.Resume())

	m := n.until(func(m api.Migration) bool { return m.Progress.Parity.Repaired >= int64(len(harmed)) })
	var listed []string
	for _, key := range m.Progress.Parity.Keys {
		listed = append(listed, key.Text)
	}
	if !slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(harmed))) {
		t.Errorf("parity lists %q, want %q", listed, harmed)
	}
	n.await("ready")
	n.step("switch")
	wantSame(t, describeAll(c, true), want)
}

func TestTheSwitchIsRefusedWhileParityFails(t *testing.T) {
	t.Parallel()
	n := newTenant(t, sharedPlatform(t), "solo-1")
	n.fill(100)
	n.move("solo-2")
	db, epoch := n.follower(key(7)), n.placed().Placement.Epoch
	// Whichever of the repairs and the harm came last, a pass finds some key harmed.
	stop := repeat(t, func(i int) error { return n.direct(db, "SET", key(i%100), "corrupt").Error() })
	n.until(func(m api.Migration) bool { return m.Phase == "dual_write" && !m.Progress.Parity.Passed })
	n.refused("switch", "parity failed", "key:")
	stop()
	if n.placed().Placement.Epoch != epoch {
		t.Error("the tenant was fenced")
	}
	devtest.Eventually(t, func() error {
		_, err := n.api.SwitchMigration(t.Context(), n.id, api.Step{})
		return err
	})
	n.wantFilled(100)
}

func TestCopyingLeavesIdleTimesAndTheRateQuotaAlone(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	n.fill(3000)
	source := n.placed().Holder(t, "")
	run(t, n.signIn(0), 300, func(int) []string { return []string{"RPUSH", "big", strings.Repeat("v", 1000)} })
	for _, name := range []string{key(1), "big"} {
		dump, err := n.direct(source, "DUMP", name).ToString()
		devtest.Check(t, err)
		devtest.Check(t, n.direct(source, "RESTORE", name, "0", dump, "REPLACE", "IDLETIME", "5000").Error())
	}
	operations := func() (sum float64) {
		for _, gateway := range n.stack.Gateways {
			sum += probe.Metric(t, gateway, "leasehold_gateway_operations_total")
		}
		return sum
	}
	before := operations()
	n.move("solo-2")
	if spent := operations() - before; spent != 0 || before == 0 {
		t.Errorf("copying cost the tenant %v operations, after %v of its own", spent, before)
	}
	for _, c := range []struct {
		db  probe.Database
		key string
	}{{source, key(1)}, {source, "big"}, {n.follower(key(1)), key(1)}} {
		if idle, err := n.direct(c.db, "OBJECT", "IDLETIME", c.key).AsInt64(); err != nil || idle < 5000 {
			t.Errorf("%s has been idle on %s for %d s: %v", c.key, c.db.Node.Name(), idle, err)
		}
	}
}

func TestABigKeyGoesInChunksAndOneThatKeepsChangingIsNamed(t *testing.T) {
	t.Parallel()
	const fields, fieldsAtOnce = 400_000, 5000
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	source, c := n.placed().Holder(t, ""), n.signIn(0)
	for first := 0; first < fields; first += fieldsAtOnce {
		command := words("HSET big")
		for i := first; i < first+fieldsAtOnce; i++ {
			command = append(command, strconv.Itoa(i), strconv.Itoa(i))
		}
		devtest.Check(t, n.direct(source, command...).Error())
	}
	// The log of commands that have a large reply, or are large, shows any that would stall a node.
	nodes := []*devstack.Node{source.Node, n.stack.Cluster("solo-2").Primaries()[0]}
	for _, node := range nodes {
		devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "commandlog-reply-larger-than", "262144", "commandlog-request-larger-than", "262144").Error())
	}
	stop := repeat(t, func(int) error {
		time.Sleep(10 * time.Millisecond)
		_, err := succeed(c, words("HINCRBY big changes 1"))
		return err
	})
	settings := unhindered()
	settings.PauseLimitMS = new(int64(20))
	n.start(api.NewMigration{To: words("solo-2"), MigrationPatch: settings})
	m, epoch := n.await("ready"), n.placed().Placement.Epoch
	n.refused("switch", `key \"big\" is large and keeps changing`, "pause limit of 20ms")
	if log := n.stack.Tenantd.LogTail(100); !strings.Contains(log, "the switch was refused") || strings.Contains(log, `big\"`) {
		t.Errorf("the log must tell of it, and not name the key:\n%s", log)
	}
	if n.placed().Placement.Epoch != epoch {
		t.Error("the tenant was fenced")
	}
	if m.Progress.ChangesCopied > 1 {
		t.Errorf("it was copied %d more times, with no rest", m.Progress.ChangesCopied)
	}

	n.update(api.MigrationPatch{PauseLimitMS: new(int64(60_000))})
	stop()
	changes := c.Do("HGET", "big", "changes").String()
	n.step("switch")
	c.Want(":"+strconv.Itoa(fields+1), "HLEN", "big")
	c.Want(changes, "HGET", "big", "changes")
	for _, node := range nodes {
		for _, kind := range words("large-reply large-request") {
			if count, err := node.Do(t.Context(), "COMMANDLOG", "LEN", kind).AsInt64(); err != nil || count > 0 {
				t.Errorf("%s logged %d commands as %s: %v", node.Name(), count, kind, err)
			}
		}
	}
}
