package snapshot

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// formatOne is what gateways have on disk, and what an older tenantd sends.
const formatOne = `{
	"format": 1, "version": 1767225600000,
	"clusters": [{"name": "alpha", "kind": "cluster", "addrs": ["10.0.0.1:7000"], "tls": true, "gateway": {"name": "g", "password": "1"}}],
	"tenants": [{
		"id": 42, "name": "cart", "mode": "sharded",
		"quota": {"memory_bytes": 1, "ops_per_second": 2, "bytes_per_second": 3, "connections": 4},
		"policy": {"eviction": "lru", "timeout_ms": 250, "partial_reads": "nil", "split_transactions": true, "scripts": true,
			"hot_key_cache": true, "hot_key_ops_per_second": 5, "read_from": "primary", "cluster_api": true, "notify_keyspace_events": "xE"},
		"credentials": [{"id": "c", "secret_hash": "h", "read_only": true}],
		"placement": {"epoch": 6, "home": "alpha",
			"databases": [{"cluster": "alpha", "number": 7, "read_write": {"name": "rw", "password": "2"},
				"read_only": {"name": "ro", "password": "3"}, "housekeeping": {"name": "hk", "password": "4"}}],
			"partitions": [{"cluster": "alpha", "count": 4096}]}
	}]
}`

func TestEncodingIsFormatOne(t *testing.T) {
	var s Snapshot
	if err := json.Unmarshal([]byte(formatOne), &s); err != nil || s.Format != Format {
		t.Fatalf("format %d (error %v)", s.Format, err)
	}
	var want bytes.Buffer
	if err := json.Compact(&want, []byte(formatOne)); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(s); err != nil || string(got) != want.String() {
		t.Errorf("got %s (error %v), want %s", got, err, &want)
	}
	if got := s.Tenants[0].Policy.Timeout(); got != 250*time.Millisecond {
		t.Errorf("the timeout is %v", got)
	}
	if p := s.Tenants[0].Policy; p.MaxCommand() != 250*time.Millisecond || p.ScriptMemory() != 64<<20 {
		t.Errorf("a command's limits are %v and %d bytes", p.MaxCommand(), p.ScriptMemory())
	}
}

func TestStoredNamesAndHashesNeverChange(t *testing.T) {
	for got, want := range map[string]string{
		TenantID(42).ChannelPrefix(): "t42:",
		TenantID(42).LedgerPrefix():  "lh:1:{t42}:",
		HashSecret("abc"):            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// ACL rules and wiping match these prefixes with a trailing *.
func TestNoTenantsPrefixStartsAnothers(t *testing.T) {
	short, long := TenantID(4), TenantID(42)
	if strings.HasPrefix(long.ChannelPrefix(), short.ChannelPrefix()) || strings.HasPrefix(long.LedgerPrefix(), short.LedgerPrefix()) {
		t.Error("tenant 4's patterns match tenant 42's names")
	}
}
