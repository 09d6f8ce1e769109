package neighbours

import (
	"encoding/binary"
	"hash/crc64"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
)

// withChecksum replaces the checksum of a DUMP payload with the one that fits the rest.
func withChecksum(payload []byte) string {
	const jones = 0x95ac9329ac4bc9b5
	body := payload[:len(payload)-8]
	// Package crc64 inverts its state before and after, and Valkey does not.
	return string(binary.LittleEndian.AppendUint64(body, ^crc64.Update(^uint64(0), crc64.MakeTable(jones), body)))
}

func TestDamagedRestoreIsRefusedOnANodeThatWasRegisteredWithoutSanitizing(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{
		{Name: "solo", Kind: snapshot.KindStandalone, Settings: devstack.Settings{"sanitize-dump-payload": "no"}},
	}})
	careless := signIn(t, stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo")))
	neighbour := signIn(t, stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo")))
	neighbour.Want("+OK", "SET", "kept", "v")

	careless.Want(":1", "HSET", "hash", "field", "value")
	dump := careless.Do("DUMP", "hash").Text
	careless.Want("+OK", "RESTORE", "copy", "0", withChecksum([]byte(dump)))
	careless.Want(`"value"`, "HGET", "copy", "field")

	// The byte before the field holds its length, which now reaches past the end of the hash.
	payload := []byte(dump)
	payload[strings.Index(dump, "field")-1] = 0x80 | 60
	// These two get past the node's own check: a sorted set with the score nan, and a set that declares 2^26 members.
	const footer = "\x0b\x00checksum"
	notANumber := withChecksum([]byte("\x11\x0f\x0f\x00\x00\x00\x02\x00\x81a\x02\x83nan\x04\xff" + footer))
	for _, damaged := range []string{withChecksum(payload), notANumber, withChecksum([]byte("\x02\x80\x04\x00\x00\x00\x01a" + footer))} {
		for way, commands := range map[string][][]string{
			"directly":         {{"RESTORE", "broken", "0", damaged}},
			"in a transaction": {{"MULTI"}, {"RESTORE", "broken", "0", damaged}, {"HGETALL", "broken"}, {"EXEC"}},
			"in a script":      {{"EVAL", "redis.call('RESTORE', KEYS[1], 0, ARGV[1]) return redis.call('HGETALL', KEYS[1])", "1", "broken", damaged}},
		} {
			var replies string
			for _, words := range commands {
				replies += careless.Do(words...).String()
			}
			if !strings.Contains(replies, "Bad data format") {
				t.Errorf("%q %s: got %s", damaged, way, replies)
			}
			careless.Want("*[]", "HGETALL", "broken")
			neighbour.Want(`"v"`, "GET", "kept")
		}
	}

	careless.Want("+OK", "SET", "stored", notANumber)
	careless.Want("-ERR in a script RESTORE takes only...", "EVAL", "return redis.call('restore', 'broken', 0, redis.call('get', 'stored'))", "0")
	careless.Want("+OK", "EVAL", "return redis.call('restore', 'second', 0, redis.call('dump', 'hash'))", "0")
	careless.Want("+OK", "EVAL", "return redis.call(ARGV[2], 'third', 0, redis.call(ARGV[1], 'hash'))", "0", "DUMP", "RESTORE")
	careless.Want("+OK", "EVAL", "return redis.call('restore', 'fourth', 0, ARGV[1])", "0", dump)
}
