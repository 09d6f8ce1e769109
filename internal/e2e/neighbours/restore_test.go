package neighbours

import (
	"encoding/binary"
	"hash/crc64"
	"strings"
	"testing"

	"example.com/leasehold/internal/devstack"
	"example.com/leasehold/internal/devstack/devtest"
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
	damaged := withChecksum(payload)
	for way, commands := range map[string][][]string{
		"directly":         {{"RESTORE", "broken", "0", damaged}},
		"in a transaction": {{"MULTI"}, {"RESTORE", "broken", "0", damaged}, {"HGETALL", "broken"}, {"EXEC"}},
		"in a script":      {{"EVAL", "redis.call('RESTORE', KEYS[1], 0, ARGV[1]) return redis.call('HGETALL', KEYS[1])", "1", "broken", damaged}},
	} {
		var last string
		for _, words := range commands {
			last = careless.Do(words...).String()
		}
		if !strings.Contains(last, "Bad data format") {
			t.Errorf("%s: got %s", way, last)
		}
		careless.Want("*[]", "HGETALL", "broken")
		neighbour.Want(`"v"`, "GET", "kept")
	}
}
